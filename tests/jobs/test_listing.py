from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

import pytest

pytestmark = pytest.mark.both_setups

URL = "https://hooks.example/in"


def listed(api, **query):
    return api.get(f"/notifications/jobs?{urlencode(query)}").data


def ids(page):
    return [job["id"] for job in page["data"]]


def test_jobs_are_listed_newest_first_by_page_or_by_cursor(api):
    newest_first = [api.send_webhook(url=URL)["jobId"] for _ in range(5)][::-1]

    second = listed(api, page=2, limit=2)
    last = listed(api, cursor=second["pagination"]["nextCursor"], limit=2)

    assert ids(second) + ids(last) == newest_first[2:]
    assert second["pagination"].items() >= {"page": 2, "limit": 2, "total": 5, "totalPages": 3}.items()
    assert last["pagination"]["nextCursor"] is None
    assert not {"payload", "deliveryLogs"} & set(second["data"][0])
    assert listed(api, limit=5000)["pagination"]["limit"] == 100


def test_the_list_is_filtered(test_api, worker):
    email = test_api.send_email(to="Kim <Kim@Mail.Example>", campaign="spring")
    worker.drain()
    webhook = test_api.send_webhook(url=URL)
    tomorrow = (datetime.now(UTC) + timedelta(days=1)).isoformat()

    for query in {"type": "EMAIL"}, {"status": "Completed"}, {"campaign": "spring"}, {"recipient": "KIM@mail.example"}:
        assert ids(listed(test_api, **query)) == [email["jobId"]]
    assert ids(listed(test_api, until=webhook["createdAt"])) == [email["jobId"]]
    assert ids(listed(test_api, since=webhook["createdAt"], until=tomorrow)) == [webhook["jobId"]]
