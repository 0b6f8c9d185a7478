import re
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from standardwebhooks import Webhook

from jobs.models import Job
from tests.support.waiting import wait_until


@pytest.fixture
def endpoint(api, receiver):
    return api.post("/endpoints", {"url": receiver.url, "eventTypes": ["order.*"], "consumer": "<Ada>"}).data


@pytest.fixture
def path(endpoint):
    return f"endpoints/{endpoint['id']}/"


def publish(api, **fields):
    return api.post("/events", {"type": "order.paid", "data": {}, "consumer": "<Ada>", **fields}).data["jobs"][0][
        "jobId"
    ]


def secret_in(page):
    return re.search(r"whsec_[\w+/=]{20,}", page.text)[0]


def verified(request, secret):
    return Webhook(secret).verify(request.body, dict(request.headers))


def test_a_new_endpoints_secret_is_shown_once_and_signs_its_test_event(pages, api, receiver, worker):
    page = pages.post("endpoints/new/", url=receiver.url, eventTypes="order.*,  a.b c,", status_events=["job.failed"])
    [endpoint] = api.get("/endpoints").data["data"]
    after = pages.post(f"endpoints/{endpoint['id']}/test/")
    worker.drain()

    assert endpoint["eventTypes"] == ["order.*", "a.b", "c", "job.failed"]
    assert verified(receiver.received[0], secret_in(page))["type"] == "endpoint.test"
    assert secret_in(page) not in after.text + str(dict(pages.client.session))
    assert "Completed" in pages.get(f"endpoints/{endpoint['id']}/").text


@pytest.mark.parametrize(
    ("fields", "blamed"),
    [
        ({"url": "shop.example"}, "url"),
        ({"eventTypes": ""}, "eventTypes"),
        ({"eventTypes": "order*"}, "eventTypes"),
        ({"consumer": "ada", "status_events": ["job.failed"]}, "eventTypes"),
    ],
)
def test_a_mistake_is_shown_beside_its_field(pages, api, fields, blamed):
    page = pages.post("endpoints/new/", **{"url": "https://shop.example", "eventTypes": "*", **fields})

    assert list(page.context["form"].errors) == [blamed]
    assert api.get("/endpoints").data["data"] == []


def test_saving_the_form_as_shown_keeps_the_login_and_the_status_events(pages, api, receiver, worker):
    fields = {"url": receiver.url.replace("://", "://ada:hunter2@"), "eventTypes": ["order.*", "job.failed"]}
    path = f"endpoints/{api.post('/endpoints', fields).data['id']}/"
    page = pages.get(f"{path}edit/")

    pages.post(f"{path}edit/", url=page.context["form"]["url"].value(), eventTypes="a", status_events=["job.failed"])
    pages.post(f"{path}test/")
    worker.drain()

    assert "hunter2" not in page.text
    assert re.findall(r'value="([\w.]+)"[^>]* checked', page.text) == ["job.failed"]
    assert api.get("/endpoints").data["data"][0]["eventTypes"] == ["a", "job.failed"]
    assert receiver.received[0].headers["Authorization"] == "Basic YWRhOmh1bnRlcjI="


@pytest.mark.both_setups
def test_the_list_is_searched_by_consumer(pages, api, endpoint):
    api.post("/endpoints", {"url": "https://kim.example", "eventTypes": ["*"], "consumer": "kim"})

    page = pages.get("endpoints/", consumer="ada").text

    assert "&lt;Ada&gt;" in page
    assert "kim.example" not in page
    assert "No endpoints match" in pages.get("endpoints/", consumer="\0").text


def test_switching_off_holds_events_and_switching_on_sends_them(pages, api, path, worker):
    pages.post(f"{path}switch/", to="off")
    job_id = publish(api)
    assert api.job(job_id)["waiting"]["reason"] == "destination_off"
    assert "Its endpoint is switched off" in pages.get(f"jobs/{job_id}/").text

    pages.post(f"{path}switch/", to="on")
    worker.drain()
    assert api.job(job_id)["status"] == "completed"


def test_failures_since_a_time_are_replayed(pages, api, path, receiver, worker, settings):
    settings.HOLD_HOURS = 0  # So that the first refusal is the last.
    receiver.reply_with(404, 200)
    job_id = publish(api)
    worker.drain()

    assert pages.post(f"{path}replay/", since="soon").context["replay_form"].errors
    assert "nothing to replay" in pages.post(f"{path}replay/", since="2999-01-01T00:00").text
    assert "1 event will be tried again" in pages.post(f"{path}replay/", since="2020-01-01T00:00").text
    worker.drain()
    assert api.job(job_id)["status"] == "completed"


def test_only_an_owner_rotates_or_deletes(pages, make_pages, api, path, receiver, worker):
    member = make_pages("member@example.com", role="member")
    assert [member.post(path + action).status_code for action in ("secret/", "delete/")] == [403, 403]

    secret = secret_in(pages.post(f"{path}secret/"))
    job_id = publish(api)
    worker.drain()
    assert verified(receiver.received[0], secret)["type"] == "order.paid"
    assert "also signs until" in pages.get(path).text

    assert "No endpoints yet" in pages.post(f"{path}delete/").text
    assert "Webhook to a deleted endpoint" in pages.get(f"jobs/{job_id}/").text


def test_pages_name_an_endpoint_by_its_host(pages, api, test_api, endpoint, receiver, worker, wait_until):
    receiver.reply_with(410)
    simulated = publish(test_api)
    worker.drain()
    worker.start()
    job_id = publish(api, orderingKey="order-7")
    wait_until(lambda: not api.get(f"/endpoints/{endpoint['id']}").data["enabled"])

    for path in "", "jobs/", f"jobs/{job_id}/", "inbox/", f"inbox/{simulated}/", "endpoints/":
        page = pages.get(path).text
        assert receiver.url.split("/")[2] in page, path
        assert endpoint["destination"] not in page, path
    assert "<dd>order-7</dd>" in pages.get(f"jobs/{job_id}/").text
    assert "answered 410" in pages.get("endpoints/").text


@pytest.mark.both_setups
def test_more_endpoints_and_events_take_no_more_queries(pages, api, path):
    def queries():
        with CaptureQueriesContext(connection) as made:
            assert [pages.get(url).status_code for url in ("endpoints/", path, "jobs/")] == [200] * 3
        return len(made)

    publish(api)
    before = queries()
    for _ in range(4):
        api.post("/endpoints", {"url": "https://shop.example", "eventTypes": ["*"], "consumer": "<Ada>"})
        publish(api)

    assert queries() <= before + 1  # A cached tenant may have lapsed.


@pytest.mark.both_setups
def test_an_endpoint_is_failing_from_a_failed_delivery_to_the_next_that_succeeds(
    pages, api, endpoint, path, receiver, worker, add_jobs
):
    api.post("/endpoints", {"url": "https://kim.example", "eventTypes": ["*"], "consumer": "kim"})
    failure = {"state": "failed", "finished_at": timezone.now(), "error_message": "It ran out of time"}
    add_jobs(20, destination=endpoint["destination"], **failure)

    assert [health.state for health in pages.get("endpoints/").context["healths"]] == ["active", "failing"]
    page = pages.get(path).text
    assert "Its latest delivery failed" in page
    assert "will be tried again" not in page

    publish(api)
    worker.drain()
    assert pages.get(path).context["health"].state == "active"


def test_its_page_pauses_and_resumes_it_and_deleting_it_ends_the_pause(pages, api, path):
    assert "A pause is holding its events" in pages.post(f"{path}pause/").text
    assert "once the pause is lifted" in pages.post(f"{path}test/").text
    job_id = publish(api)
    assert api.job(job_id)["waiting"]["reason"] == "paused"

    pages.post(f"{path}resume/")
    assert api.job(job_id)["waiting"]["reason"] == "turn"

    pages.post(f"{path}pause/")
    pages.post(f"{path}delete/")
    assert api.get("/pauses").data["data"] == []


def test_a_form_that_was_opened_before_a_change_replaces_it_only_after_showing_it(pages, api, endpoint, path):
    def save(page):
        version = re.search(r'name="version" value="(\w+)"', page.text)[1]
        return pages.post(f"{path}edit/", url=endpoint["url"], eventTypes="mine", version=version)

    opened = pages.get(f"{path}edit/")
    api.patch(f"/endpoints/{endpoint['id']}", {"url": "https://newer.example/in"})

    refused = save(opened)
    assert "It now goes to https://newer.example/in" in refused.text
    assert 'value="mine"' in refused.text
    assert api.get(f"/endpoints/{endpoint['id']}").data["url"] == "https://newer.example/in"

    save(refused)
    assert api.get(f"/endpoints/{endpoint['id']}").data["eventTypes"] == ["mine"]


def test_a_member_who_may_not_see_content_cannot_send_it_elsewhere(make_pages, path):
    member, fields = make_pages("member@example.com", role="member"), {"url": "https://kim.example", "eventTypes": "*"}

    assert [member.post(form, **fields).status_code for form in ("endpoints/new/", f"{path}edit/")] == [403, 403]


def test_an_endpoint_is_failing_while_its_latest_try_waits_to_be_repeated(pages, api, path, receiver, worker):
    def refuse_once():
        api.post(f"/notifications/jobs/{refused}/send-now")
        receiver.reply_with(500)
        tries = len(api.job(refused)["deliveryLogs"])
        worker.start()
        wait_until(lambda: len(api.job(refused)["deliveryLogs"]) > tries)
        worker.stop()
        Job.objects.filter(id=refused).update(state="backoff", due_at=timezone.now() + timedelta(hours=1))

    refused = publish(api)
    refuse_once()
    Job.objects.filter(id=refused).update(awaits_recovery=False)
    receiver.reply_with(200)
    publish(api)
    worker.drain()
    assert pages.get(path).context["health"].state == "active"

    refuse_once()
    assert "Events are not getting through, and will be tried again" in pages.get(path).text
