import pytest

from jobs.alerts import alert_failures
from jobs.models import Alert, Job
from tenants.models import Tenant, User
from tests.support.receiver import Reply

LIST = "/admin/jobs/deadletter/"


@pytest.fixture
def operator(client, clean_slate):
    client.force_login(User.objects.create_superuser("ops@example.com"))
    return client


def test_the_operator_sees_a_failed_job_with_its_content_as_text(api, operator, receiver, worker):
    receiver.reply_with(Reply(400, body="<script>no</script>"))
    job_id = api.send_webhook(url=f"{receiver.url}/hunter2", payload={"note": "<b>"}, headers={"X-Token": "hunter2"})[
        "jobId"
    ]
    worker.drain()

    page = operator.get(f"{LIST}{job_id}/change/").text

    assert "&lt;b&gt;" in page
    assert "&lt;script&gt;no" in page
    assert "hunter2" not in page
    assert job_id in operator.get(LIST, {"channel": "webhook", "q": job_id}).text
    assert job_id not in operator.get(LIST, {"channel": "email", "q": "127"}).text
    assert operator.post(f"{LIST}{job_id}/delete/", {"post": "yes"}).status_code == 403


def test_the_operator_retries_some_and_dismisses_others(api, operator, receiver, worker):
    receiver.reply_with(400, 400, 400, 400, 200)
    first, second, dismissed, left = (api.send_webhook(url=receiver.url)["jobId"] for _ in range(4))
    worker.drain()

    operator.post(LIST, {"action": "retry", "_selected_action": [first, second]})
    operator.post(LIST, {"action": "dismiss", "_selected_action": [dismissed]})
    worker.drain()

    assert [api.job(job_id)["status"] for job_id in (first, second, dismissed)] == ["completed", "completed", "failed"]
    assert [str(job.id) for job in operator.get(LIST).context["cl"].result_list] == [left]


@pytest.mark.both_setups
def test_a_burst_of_failures_is_one_slack_message_in_plain_text(api, receiver, slack, worker, wait_until):
    Tenant.objects.update(name="<!channel> & Co")
    receiver.reply_with(404)
    for _ in range(12):
        api.send_webhook(url=receiver.url)
    worker.start()

    wait_until(lambda: slack.received and not Alert.objects.exists())

    [message] = [request.json() for request in slack.received]
    assert message["text"].startswith("12 times: Failed webhook for &lt;!channel&gt; &amp; Co")
    assert message["mrkdwn"] is False


def test_an_alert_is_kept_while_slack_refuses_it(api, receiver, slack, worker):
    slack.reply_with(500)
    receiver.reply_with(404)
    api.send_webhook(url=receiver.url)
    worker.start()
    slack.wait_for(1)
    worker.stop()

    assert Alert.objects.count() == 1


def test_a_suppressed_recipient_is_no_alert(tenant, slack):
    alert_failures([Job(tenant=tenant, channel="email", error_code=code) for code in ("suppressed", "rejected")])

    assert [alert.subject for alert in Alert.objects.all()] == ["Failed email for Acme (rejected)"]
