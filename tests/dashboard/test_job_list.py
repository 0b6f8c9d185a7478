import re
from datetime import timedelta
from html import unescape

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from jobs.models import Content, Job

pytestmark = pytest.mark.both_setups

URL = "https://hooks.example/in"  # No worker runs while a live job to it is ready.


def listed(page):
    return re.findall(r"/jobs/([0-9a-f-]{36})/", page.text)


def test_one_box_finds_a_recipient_a_campaign_and_an_id(pages, test_api, api):
    to_ada = test_api.send_email(to="ada@example.com", cc="bob@example.com")["jobId"]
    in_spring = test_api.send_email(to="eve@example.com", campaign="spring")["jobId"]
    live = api.send_webhook(url=URL, campaign="spring")["jobId"]

    assert listed(pages.get("jobs/", q=" Bob@Example.com ", test=1)) == [to_ada]
    assert listed(pages.get("jobs/", q="spring", test=1)) == [in_spring]
    assert listed(pages.get("jobs/", q="spring")) == [live]
    assert listed(pages.get("jobs/", q="ada@example.com", campaign="spring", test=1)) == []
    assert pages.get("jobs/", q=to_ada).request["PATH_INFO"] == pages.url(f"jobs/{to_ada}/")


def test_filters_narrow_the_list_and_each_row_says_why_it_waits(pages, test_api):
    soon = timezone.now() + timedelta(hours=1)
    scheduled = test_api.send_email(sendAt=soon.isoformat())["jobId"]
    cancelled = test_api.send_webhook(url=URL)["jobId"]
    pages.post(f"jobs/{cancelled}/cancel/")

    assert listed(page := pages.get("jobs/", status="pending", test=1)) == [scheduled]
    assert "Scheduled for" in page.text
    assert listed(pages.get("jobs/", type="webhook", test=1)) == [cancelled]
    assert listed(pages.get("jobs/", since=soon.isoformat(), test=1)) == []
    assert listed(pages.get("jobs/", until=soon.isoformat(), test=1)) == [cancelled, scheduled]


def test_paging_shows_each_job_once_across_states_in_a_fixed_number_of_queries(pages, api):
    def queries():
        pages.get("jobs/", campaign="spring")
        with CaptureQueriesContext(connection) as made:
            pages.get("jobs/", campaign="spring")
        return len(made)

    ids = [api.send_webhook(url=URL, campaign="spring")["jobId"]]
    for_one = queries()
    ids += [api.send_webhook(url=URL, campaign="spring")["jobId"] for _ in range(29)]
    for job_id in ids[::3]:
        api.post(f"/notifications/jobs/{job_id}/cancel")

    first = pages.get("jobs/", campaign="spring")
    second = pages.get("jobs/", campaign="spring", before=first.context["page"].older)

    assert listed(first) + listed(second) == ids[::-1]
    assert second.context["page"].older is None
    assert queries() <= for_one + 1  # A cached tenant may have lapsed.


@pytest.mark.parametrize(
    "query", [{"since": "soon"}, {"until": "0001-01-01T00:00+14:00"}, {"status": "lost"}, {"q": "a\0"}]
)
def test_a_bad_filter_is_explained_beside_its_field(pages, query):
    assert list(pages.get("jobs/", **query).context["form"].errors) == list(query)


def test_retrying_a_search_shows_its_count_first_and_touches_nothing_else(pages, test_api, worker):
    names = ("spring", "spring", "autumn")
    ids = [test_api.send_email(to="fail@notifykit.test", campaign=name)["jobId"] for name in names]
    worker.drain()

    assert "jobs/retry/?q=spring&amp;test=1" in pages.get("jobs/", q="spring", test=1).text
    assert "Retry 2 failed jobs?" in pages.get("jobs/retry/", q="spring", test=1).text
    assert "Nothing to retry" in pages.get("jobs/retry/", q="spring").text
    assert "nothing was retried" in pages.post("jobs/retry/?test=1&since=soon").text
    assert "2 jobs will be tried again" in pages.post("jobs/retry/?q=spring&test=1").text
    assert [test_api.job(job_id)["status"] for job_id in ids] == ["pending", "pending", "failed"]


def badges(page):
    return [[badge.text for badge in row.badges] for row in page.context["rows"]]


def test_rows_say_what_became_of_the_people_and_the_filter_finds_them(pages, api, test_api, worker):
    api.post("/suppressions", {"email": "blocked@example.com"})
    bounced = test_api.send_email(to="bounce@notifykit.test")["jobId"]
    partly = test_api.send_email(to=["ada@example.com", "blocked@example.com"])["jobId"]
    test_api.send_email(to="ada@example.com")
    worker.drain()

    assert badges(pages.get("jobs/", test=1)) == [["delivered"], ["1 of 2 suppressed"], ["bounced"]]
    assert listed(pages.get("jobs/", test=1, status="bounced")) == [bounced]
    assert listed(pages.get("jobs/", test=1, status="suppressed")) == [partly]
    page = pages.get(f"jobs/{bounced}/").text
    assert 'good">Completed' not in page
    assert "data-live" in page


def test_the_box_finds_a_url_a_host_and_an_endpoint(pages, api, make_api):
    endpoint = api.post("/endpoints", {"url": f"{URL}?token=1", "eventTypes": ["*"], "consumer": "kim"}).data
    event = api.post("/events", {"type": "paid", "data": {}, "consumer": "kim"}).data["jobs"][0]["jobId"]
    direct, beside = (api.send_webhook(url=url)["jobId"] for url in (f"{URL}?order=7", "https://hooks.example/out"))
    api.send_webhook(url="https://other.example/in")
    make_api().send_webhook(url=URL)

    for text in "hooks.example", "HTTPS://Hooks.Example:443":
        assert listed(pages.get("jobs/", q=text)) == [beside, direct, event]
    assert listed(pages.get("jobs/", q=URL, status="pending")) == [direct, event]
    for text in "kim", endpoint["id"], endpoint["destination"]:
        assert listed(pages.get("jobs/", q=text)) == [event]
    for text in "https://", "nowhere.example", "a:b", "[::":
        assert "No jobs match" in pages.get("jobs/", q=text).text


def test_subjects_are_listed_without_reading_a_large_body_and_only_for_those_who_may_see_them(
    pages, make_pages, test_api
):
    test_api.send_email(subject="<Grüße>", body="x" * 100_000)
    Job.objects.filter(id=test_api.send_email(subject="Code 1234")["jobId"]).update(sensitive=True)

    with CaptureQueriesContext(connection) as made:
        page = pages.get("jobs/", test=1).text

    assert "&lt;Grüße&gt;" in page
    assert "Code 1234" not in page
    assert [query["sql"] for query in made if '"jobs_content"."body"' in query["sql"]] == []
    assert "Grüße" not in make_pages("member@example.com", role="member").get("jobs/", test=1).text


def test_an_email_that_was_stored_before_subjects_were_kept_apart_has_its_subject_listed(pages, test_api):
    test_api.send_email(subject="From before")
    Content.objects.update(private=b"")

    assert "From before" in pages.get("jobs/", test=1).text


def test_the_way_back_from_a_job_keeps_the_search_even_after_a_button(pages, api):
    api.send_webhook(url=URL, campaign="spring")

    def link(page, pattern):
        return unescape(re.search(pattern, page.text)[1])

    job = pages.get(link(pages.get("jobs/", q="spring", type="webhook"), r'href="([^"]*/jobs/[0-9a-f-]{36}/[^"]*)"'))
    cancelled = pages.post(link(job, r'action="([^"]*/cancel/[^"]*)"'))

    assert link(cancelled, r'href="([^"]*)">← Jobs') == pages.url("jobs/?q=spring&type=webhook")


def test_a_bulk_retry_takes_only_the_jobs_that_its_page_counted(pages, api):
    def fail(job_id):
        Job.objects.filter(id=job_id).update(state="failed", finished_at=timezone.now())
        return job_id

    kept, deleted = (api.post("/endpoints", {"url": URL, "eventTypes": ["*"]}).data["id"] for _ in range(2))
    counted, orphan = (fail(api.post(f"/endpoints/{id}/test").data["jobId"]) for id in (kept, deleted))
    api.delete(f"/endpoints/{deleted}")
    api.post(f"/notifications/jobs/{fail(api.send_webhook(url=URL)['jobId'])}/dismiss")

    page = pages.get("jobs/retry/").text
    fail(api.send_webhook(url=URL)["jobId"])
    pages.post("jobs/retry/", failedBy=re.search(r'name="failedBy" value="([^"]+)"', page)[1])

    assert "Retry 1 job<" in page
    assert "This leaves out 2" in page
    assert listed(pages.get("jobs/", status="pending")) == [counted]
    assert "it cannot be retried" in pages.get(f"jobs/{orphan}/").text


def test_an_address_is_listed_as_people_write_it(pages, test_api):
    test_api.send_email(to="anna@bücher.example")

    assert ">anna@bücher.example</a>" in pages.get("jobs/", test=1).text


def test_a_bulk_retry_in_the_api_still_takes_a_dismissed_job(api):
    job_id = api.send_webhook(url=URL, campaign="spring")["jobId"]
    Job.objects.filter(id=job_id).update(state="failed", finished_at=timezone.now())
    api.post(f"/notifications/jobs/{job_id}/dismiss")

    assert api.post("/notifications/jobs/retry", {"campaign": "spring"}).data == {"count": 1}
    assert api.job(job_id)["status"] == "pending"
