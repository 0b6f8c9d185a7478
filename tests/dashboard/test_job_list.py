import re
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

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
