import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobs.models import Job
from notifykit.core.api.parsing import Layout, read_json
from notifykit.core.errors import Refusal
from webhooks.schema import WebhookRequest

pytestmark = pytest.mark.both_setups

SEND = "/notifications/webhook"
URL = "https://hooks.example/in"


def with_payload(payload):
    return f'{{"url":"{URL}","payload":{payload}}}'


BAD_BODIES = {
    "cut off": ('{"url": "https://hooks.example/in", "payload": {"a": 1', 400, "not valid JSON"),
    "trailing comma": (f'{{"url":"{URL}",}}', 400, "not valid JSON"),
    "two documents": (with_payload("{}") * 2, 400, "Extra data"),
    "not UTF-8": (with_payload('["é"]').encode("latin-1"), 400, "UTF-8"),
    "NaN": (with_payload("[NaN]"), 400, "NaN"),
    "numbers with no comma": (with_payload("[1 2]"), 400, "not valid JSON"),
    "an array": ("[]", 400, "Expected a JSON object"),
    "null": ("null", 400, "Expected a JSON object"),
    "empty": ("", 400, "url: is required"),
    "a field twice": (f'{{"url":"{URL}","url":"{URL}"}}', 400, "url: is given twice"),
    "a string for a payload": (with_payload('"text"'), 400, "payload: must be a JSON object or array"),
    "65 levels": (with_payload("[" * 65 + "]" * 65), 400, "64 levels"),
    "endless levels": ("[" * 1_000_000, 400, "64 levels"),
    "a string left open": (with_payload('["' + '\\"' * 100_000), 400, "not valid JSON"),
    "a large payload": (with_payload(json.dumps(["x" * (256 * 1024 - 3)])), 413, "payload: is larger than 256 KB"),
    "large in bytes only": (with_payload('["' + "東" * 100_000 + '"]'), 413, "256 KB"),
    "a million arrays": (with_payload("[" + "[]," * 1_000_000 + "[]]"), 413, "256 KB"),
    "a large request": (with_payload("{}") + " " * 4 * 2**20, 413, "4 MB"),
    "a huge number": (f'{{"url":"{URL}","maxAttempts":{"9" * 5000}}}', 400, "digits"),
}


@pytest.mark.parametrize("case", BAD_BODIES)
def test_a_bad_body_is_refused_with_its_cause(api, case):
    body, status, cause = BAD_BODIES[case]

    reply = api.post(SEND, raw=body)

    assert (reply.status_code, reply.body["success"]) == (status, False)
    assert cause in reply.body["error"]
    assert not Job.objects.exists()


@pytest.mark.parametrize("payload", ["[" * 64 + "]" * 64, json.dumps(["x" * (256 * 1024 - 4)], indent=8)], ids=len)
def test_a_payload_right_at_a_limit_is_accepted(api, payload):
    assert api.post(SEND, raw=with_payload(payload)).status_code == 202


def test_each_bad_field_is_named(api):
    fields = {
        "priority": True,
        "maxAttempts": "3",
        "atMostOnce": 1,
        "idempotencyKey": 7,
        "orderingKey": "a\x00",
        "campaign": "\ud800",
        "sendAt": "2027-01-05T10:00:00",
        "expiresAt": "0001-01-01T00:00:00+05:00",
    }

    reply = api.post(SEND, {"url": URL, "payload": {}, **fields})

    assert (reply.status_code, reply.body["code"]) == (400, "invalid_request")
    details = {detail["field"]: detail["message"] for detail in reply.body["details"]}
    assert set(details) == set(fields)
    assert "offset" in details["sendAt"]


def test_an_unknown_field_is_refused_with_the_nearest_known_one(api):
    reply = api.post(SEND, {"url": URL, "payload": {}, "send_at": "2027-01-05T10:00:00Z"})

    assert reply.body["error"] == "send_at: is not a known field; did you mean sendAt?"


@pytest.mark.parametrize(
    "content_type", ["text/plain", "application/x-www-form-urlencoded", "multipart/form-data", None]
)
def test_a_wrong_content_type_is_named(api, content_type):
    reply = api.post(SEND, raw=with_payload("{}"), headers={"Content-Type": content_type})

    assert (reply.status_code, reply.body["code"]) == (400, "wrong_content_type")


def test_a_byte_order_mark_a_charset_and_nulls_change_nothing(api):
    body = "\ufeff" + json.dumps({"url": URL, "payload": {}, "priority": None, "headers": None})

    reply = api.post(SEND, raw=body, headers={"Content-Type": "Application/JSON; charset=utf-8", "Accept": "text/html"})

    assert api.job(reply.data["jobId"])["priority"] == 5


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("GET", SEND, 405),
        ("GET", "/nothing", 404),
        ("POST", f"{SEND}/", 404),
        ("GET", "/notifications/jobs/not-an-id", 404),
        ("GET", "/notifications/jobs?page=0", 400),
        ("GET", "/notifications/jobs?page=99999999999999999999999", 400),
        ("GET", "/notifications/jobs?status=lost", 400),
        ("GET", "/notifications/jobs?recipient=%00", 400),
        ("GET", "/notifications/jobs?cursor=1", 400),
        ("GET", "/notifications/jobs?" + "a=1&" * 2000, 400),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_wrong_call_is_answered_in_the_envelope(api, method, path, status):
    reply = api.request(method, path)

    assert (reply.status_code, set(reply.body)) == (status, {"success", "error", "code", "details", "timestamp"})


DOCUMENTS = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(' \n"\\{]é'),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(' "a'), inner),
    max_leaves=10,
)


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(DOCUMENTS, max_size=3), st.sampled_from([None, 2, "\t"]), st.booleans())
def test_a_payload_loses_its_blanks_and_nothing_else(payload, indent, escape):
    body = json.dumps({"payload": payload}, indent=indent, ensure_ascii=escape)

    raw = read_json(body.encode(), WebhookRequest.layout())["payload"]

    assert raw.text == json.dumps(payload, separators=(",", ":"), ensure_ascii=escape)


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from([*'{}[],:"\\ 1', '"payload":', '"notifications":', '"a"', '{"a":', "{}"]), max_size=8))
def test_nothing_is_read_that_the_standard_library_would_refuse(tokens):
    body = "{" + "".join(tokens) + "}"
    try:
        read_json(body.encode(), Layout(raw={"payload": 100}, batches={"notifications": Layout()}))
    except Refusal:
        return
    assert isinstance(json.loads(body), dict)
