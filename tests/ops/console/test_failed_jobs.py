from datetime import timedelta
from uuid import uuid4

import pytest
from django.core.mail import send_mail
from django.utils import timezone

from jobs.models import Job
from jobs.monitoring.waiting import REASONS
from jobs.outcomes import QUIET_HOURS, UNKNOWN_OUTCOME
from ops.console.failed_jobs import WAITS
from tests.support.pages import form_on

pytestmark = pytest.mark.both_setups

LIST = "/admin/jobs/deadletter/"


def listed(operator, **query):
    return [job.id for job in operator.get(LIST, query).context["cl"].result_list]


def test_dismissed_jobs_have_a_list_of_their_own(operator, act, add_jobs, logged):
    dismissed, left = add_jobs(2, state="failed")

    act(LIST, "dismiss", dismissed.id)

    assert (listed(operator), listed(operator, dismissed="yes")) == ([left.id], [dismissed.id])
    assert operator.get(f"{LIST}{dismissed.id}/change/").status_code == 200
    assert logged() == [("Failed jobs", f"Dismissed 1 of {dismissed.id}")]


def test_selecting_all_reaches_past_a_capped_count_but_not_past_the_filter(
    operator, act, add_jobs, logged, monkeypatch
):
    monkeypatch.setattr("jobs.admin.filters.MAX_COUNT", 60)
    first, *_ = add_jobs(70, state="failed", error_code="timeout")
    [other] = add_jobs(state="failed", error_code="rejected")
    assert "Select all 60+ failed jobs" in operator.get(LIST).text

    act(f"{LIST}?error_code=timeout", "dismiss", first.id, select_across="1")

    assert listed(operator) == [other.id]
    assert logged() == [("Failed jobs", "Dismissed 70 of all with error_code=timeout")]


def test_a_job_that_must_not_be_sent_twice_is_retried_only_alone(operator, act, api, receiver):
    plain, risky = (api.send_webhook(url=receiver.url)["jobId"] for _ in range(2))
    Job.objects.update(state="failed")
    Job.objects.filter(id=risky).update(error_code=UNKNOWN_OUTCOME)

    assert "Left 1." in act(LIST, "retry", plain, risky).text
    assert [api.job(job_id)["status"] for job_id in (plain, risky)] == ["pending", "failed"]

    act(LIST, "retry", risky)
    assert api.job(risky)["status"] == "pending"


def test_an_emails_destination_is_given_in_words(operator, add_jobs):
    add_jobs(state="failed", channel="email", destination="providers")

    assert "Any of its providers" in operator.get(LIST).text


def test_the_list_narrows_to_one_tenant(operator, make_tenant, add_jobs):
    add_jobs(state="failed")
    [job] = add_jobs(state="failed", tenant=make_tenant("Globex"))

    assert listed(operator, tenant=job.tenant_id) == [job.id]


@pytest.mark.parametrize("query", [{"tenant": "nobody"}, {"p": "999"}, {"error_code": "none"}, {"q": "'"}])
def test_a_mistyped_address_still_shows_a_list(operator, query):
    assert operator.get(LIST, query, follow=True).status_code == 200


def test_the_platforms_failed_mail_is_not_shown(operator):
    send_mail("Sign in", "Your code is OPENSESAME", None, ["ada@example.com"])
    Job.objects.update(state="failed")
    job = Job.objects.get()

    page = operator.get(f"{LIST}{job.id}/change/").text

    assert "never shown" in page
    assert "OPENSESAME" not in page


def test_a_jobs_page_has_words_for_every_wait(operator, api, receiver):
    job_id = api.send_webhook(url=receiver.url)["jobId"]
    Job.objects.update(state="scheduled", error_code=QUIET_HOURS, due_at=timezone.now() + timedelta(hours=1))

    assert "quiet hours, until" in operator.get(f"{LIST}{job_id}/change/").text
    assert set(WAITS) == set(REASONS)


def test_a_job_is_retried_from_its_page_and_followed_to_its_end(operator, api, receiver, worker, logged):
    job_id = api.send_webhook(url=receiver.url, payload={"word": "OPENSESAME"})["jobId"]
    Job.objects.update(state="failed")
    page, retry = operator.get(f"{LIST}{job_id}/change/"), f"{LIST}{job_id}/retry/"
    assert "OPENSESAME" in page.text

    page = operator.post(retry, form_on(page, retry), follow=True)

    assert "Waiting for a worker" in page.text
    assert retry not in page.text
    worker.drain()
    page = operator.get(LIST, {"q": f" {job_id} "}, follow=True)
    assert ">Completed<" in page.text
    assert "OPENSESAME" not in page.text
    assert logged() == [(job_id, "Retried")]
    assert "No job has this id" in operator.get(LIST, {"q": uuid4()}).text
