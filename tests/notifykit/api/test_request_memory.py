import gc
import hashlib
import json
import re
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobs.api.sending import BatchRequest
from jobs.idempotency import RequestKey
from notifykit.core.api.parsing import PIECE_BYTES, read_json
from tests.support.dates import LATER

pytestmark = pytest.mark.both_setups

MB = 2**20
EMAIL, BATCH = "/notifications/email", "/notifications/batch"
MAIL = {"to": "ada@example.com", "subject": "Hi", "text": "x"}
embedded = pytest.mark.only_on("embedded")


def compact(document):
    return json.dumps(document, ensure_ascii=False, separators=(",", ":")).encode()


def batch_of(count, **fields):
    return {"notifications": [{"type": "email", **MAIL, **fields}] * count}


def traced(api, path, body):
    """Returns the reply, the most bytes that were in use, and those that stay without a garbage collection."""
    api.post(path, raw=b"{}")  # The first request imports and caches things.
    gc.disable()
    tracemalloc.start()
    try:
        reply = api.post(path, raw=body, headers={"Idempotency-Key": "once"})
        kept, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.enable()
    return reply, peak, kept


SHAPES = {
    "an attachment": (EMAIL, lambda: MAIL | {"attachments": [{"filename": "🚚", "content": "AAAA" * 500_000}]}, 202),
    "tiny numbers": (EMAIL, lambda: MAIL | {"to": [1.0] * 500_000}, 413),
    "many keys": (EMAIL, lambda: MAIL | {"headers": dict.fromkeys(range(200_000), 1)}, 413),
    "a long name": (EMAIL, lambda: {"🚚" + "x" * 2 * MB: 1}, 413),
    "wide characters": (BATCH, lambda: batch_of(100, text="x" * 20_000 + "🚚"), 202),
    "nested lists": (BATCH, lambda: batch_of(300, to=[[[]]] * 300), 400),
    "many lists": (BATCH, lambda: batch_of(100, **dict.fromkeys("abcdefghi", [[[]]] * 300)), 413),
    "bad items": (BATCH, lambda: batch_of(100, attachments=[dict.fromkeys("abcdefghi", 1)] * 99), 400),
}


@embedded
@pytest.mark.parametrize("shape", SHAPES)
def test_a_request_costs_a_few_times_its_size(test_api, shape):
    path, document, status = SHAPES[shape]
    body = compact(document())

    reply, peak, _ = traced(test_api, path, body)

    assert reply.status_code == status, reply
    assert peak < 6 * len(body) + MB  # The test client makes one of the copies.
    assert len(reply.content) < 20_000


@embedded
@pytest.mark.parametrize(("path", "to"), [(EMAIL, "ada@example.com"), (EMAIL, "ada"), (BATCH, "ada")])
def test_a_request_is_freed_without_a_garbage_collection(test_api, monkeypatch, path, to):
    monkeypatch.setattr("tenants.bodies.RELEASE_EVERY_BYTES", 2**40)
    fields = {"to": to, "text": "x" * MB}

    *_, kept = traced(test_api, path, compact(MAIL | fields if path == EMAIL else batch_of(1, **fields)))

    assert kept < 1.5 * MB  # The test client keeps its own copy.


def test_large_content_is_stored_whole(test_api):
    text = "Grüße 🚚\\\t" * 200_000

    job_id = test_api.send_email(text=text)["jobId"]

    assert test_api.job(job_id)["payload"]["text"] == text


def resident_bytes(pid):
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    own = int(re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024
    return own + sum(map(resident_bytes, children))


@pytest.mark.skipif(not Path("/proc/self").exists(), reason="It reads /proc")
def test_a_server_gives_memory_back_after_large_emails(deployment, wait_until):
    api = deployment.up().create_tenant()
    webhook = {"type": "webhook", "url": "https://hooks.example/", "payload": ["x" * 200_000], "sendAt": LATER}
    api.get("/usage")
    before = resident_bytes(deployment.server.pid)

    for count in range(40, 45):
        assert api.post(BATCH, {"notifications": [webhook] * count}).status_code == 202
        assert api.post(EMAIL, MAIL | {"to": "ada", "text": "x" * 9 * MB}).status_code == 400

    wait_until(lambda: resident_bytes(deployment.server.pid) < before + 25 * MB)


@embedded
def test_an_email_with_the_most_of_everything_fits(test_api):
    file = {"filename": "a", "content": "", "contentType": "text/plain", "contentId": "a"}
    people = [f'"Lund, [A]" <a{n}@example.com>' for n in range(50)]
    addresses = dict.fromkeys(("to", "cc", "bcc", "replyTo"), people)
    headers = {f"X-{n}": "a,b,c,d,e,f,g" for n in range(50)}

    assert test_api.post(BATCH, batch_of(2, attachments=[file] * 100, headers=headers, **addresses)).status_code == 202


@embedded
def test_details_and_quoted_text_are_capped(test_api):
    many = test_api.post(BATCH, batch_of(1000, to="ada")).body
    name = "x" * 60_000
    twice = test_api.post(EMAIL, raw=f'{{"{name}":1,"{name}":1}}')

    assert [one["field"] for one in many["details"]] == [f"notifications.{index}.to" for index in range(100)]
    assert many["error"].endswith("; and over 90 more")
    assert "is given twice" in twice.body["error"]
    assert len(twice.content) < 1000


PIECES = st.lists(st.sampled_from(["x", "é", "東", "🚚", "\n", '"', "\\", "\\u", "x" * 63]), min_size=1, max_size=6)


@embedded
@settings(derandomize=True, database=None, deadline=None, max_examples=15)
@given(PIECES, st.booleans())
def test_a_long_string_is_read_and_hashed_as_if_in_one_piece(pieces, escape):
    text = "".join(pieces) * (PIECE_BYTES // len("".join(pieces)) + 1)
    item = {"text": text, "attachments": [{"content": text, "n": 1.5}], "to": [], "headers": {}}

    for document in item, {"notifications": [item, 1, {}]}, {"notifications": []}:
        parsed = read_json(json.dumps(document, ensure_ascii=escape).encode(), BatchRequest.layout())
        whole = json.dumps(["/path", document], separators=(",", ":"))
        assert RequestKey.of("key", "/path", parsed).request_hash == hashlib.sha256(whole.encode()).hexdigest()
