import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.parse import parse_qsl, urlencode

import pytest
from django.test import Client
from django.urls import get_resolver
from hypothesis import given, settings
from hypothesis import strategies as st

from content.models import Template
from tenants.bodies import read_form
from tenants.models import Member, User

KB, MB = 2**10, 2**20
FORM = "application/x-www-form-urlencoded"
ID = "00000000-0000-0000-0000-000000000007"
LARGER_CALLS = {
    "notifications/email": 20 * MB,
    "notifications/batch": 20 * MB,
    **{f"notifications/{channel}": MB for channel in ("sms", "push", "chat", "feed")},
    "notifications/webhook": 4 * MB,
    "events": 4 * MB,
    "workflows/x/trigger": 4 * MB,
    "workflows/x": MB,
    "workflows/x/cancel": MB,
    "event-types/x": MB,
    "settings": MB,
    "configuration": 20 * MB,
    "templates/x": 8 * MB,
    "layouts/x": 8 * MB,
    "templates/x/preview": 4 * MB,
    "suppressions/import": 20 * MB,
    "subscribers/batch": 20 * MB,
    "subscribers/import": 20 * MB,
    "subscribers/export": MB,
    "subscribers/x": MB,
    "topics/x": MB,
    "lists/x/members": MB,
    "campaigns/x/recipients": 20 * MB,
    "webhooks/x/x": 2 * MB,
    "payment/paystack/webhook": MB,
}
LARGER_FORMS = {
    "/(templates|layouts)/(new|preview|x/edit)/": 8 * MB,
    "/event-types/(new|edit)/": MB,
    "/(subscribers|topics)/(new|[^/]+/edit)/": MB,
}


def paths_under(patterns, prefix="/"):
    for pattern in patterns:
        part = str(pattern.pattern).strip("^$")
        part = re.sub(r"\(\?P<\w+>(\w*)[^)]*\)", lambda group: group[1] or "x", part)
        part = re.sub(r"<(\w+:)?\w+>", lambda name: {"uuid:": ID, "int:": "1"}.get(name[1], "x"), part)
        if hasattr(pattern, "url_patterns"):
            yield from paths_under(pattern.url_patterns, prefix + part)
        else:
            yield prefix + part


class Unreadable:
    def read(self, *size):
        raise AssertionError("The body was read")

    readline = read


def claim(client, path, size, content_type="application/json", **extra):
    """Posts only the headers of a request of this size."""
    environ = {"CONTENT_LENGTH": str(size), "CONTENT_TYPE": content_type, "wsgi.input": Unreadable()}
    return client.generic("POST", path, **environ, **extra)


@pytest.fixture
def browser(tenant):
    user = User.objects.create_user("owner@example.com")
    Member.objects.create(tenant=tenant, user=user, role="owner")
    client = Client()
    client.force_login(user)
    return client


def test_every_call_refuses_a_body_past_its_limit_without_reading_it(api):
    calls = {path.removeprefix("/api/v1/") for path in paths_under(get_resolver().url_patterns) if "/api/v1/" in path}
    assert calls > {"pauses", *LARGER_CALLS}

    for call in calls:
        limit = LARGER_CALLS.get(call, 128 * KB)
        reply = claim(Client(), f"/api/v1/{call}", limit + 1, HTTP_X_API_KEY=api.key)
        assert (call, reply.status_code, reply.json()["code"]) == (call, 413, "too_large")
        assert api.post(call, raw=b" " * limit).status_code != 413, call


def test_every_page_refuses_a_large_form_without_reading_it(browser):
    pages = [path for path in paths_under(get_resolver().url_patterns) if re.match("/(t|accounts|admin/l)", path)]
    assert len(pages) > 50

    for page in pages:
        limit = next((limit for form, limit in LARGER_FORMS.items() if re.search(form, page)), 128 * KB)
        reply = claim(browser, page, limit + 1, FORM)
        assert (page, reply.status_code) == (page, 413)
        assert "The request is larger than" in reply.text


@pytest.mark.parametrize(
    ("page", "content_type"), [("templates/new/", FORM), ("campaigns/upload/", "multipart/form-data; boundary=x")]
)
def test_a_large_form_is_not_read_before_signing_in(tenant, page, content_type):
    stranger = Client(enforce_csrf_checks=True)
    stranger.cookies["notifykit_csrf"] = "a" * 32

    assert "/login/" in claim(stranger, f"/t/{tenant.id}/{page}", MB, content_type)["Location"]


def test_the_largest_template_fits_however_it_is_escaped(api, browser, tenant):
    parts = {"subject": "a + b", "html": "🚚" * 250_000, "text": "🚚" * 250_000}

    assert api.put("/templates/api", parts).status_code == 200
    browser.post(f"/t/{tenant.id}/templates/new/", urlencode({"name": "form", **parts}), content_type=FORM)

    assert list(Template.objects.values(*parts)) == [parts, parts]


def test_the_largest_email_and_an_indented_payload_fit(test_api):
    test_api.send_email(attachments=[{"filename": "a", "content": "AAAA" * (10 * MB // 3)}], text="x")
    body = json.dumps({"url": "https://hooks.example/", "payload": [[1] * 130_000]}, indent=4)

    assert test_api.post("/notifications/webhook", raw=body).status_code == 202


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.sampled_from([*"a=&+%4é", "%41", "%C3%A9", "%ff", "%2B", "x" * 20, "%41" * 4095]), max_size=8))
def test_a_large_form_is_read_as_the_standard_library_reads_it(tokens):
    body = "".join(tokens)

    pairs = [(name, value) for name, values in read_form(body.encode()).lists() for value in values]

    assert sorted(pairs) == sorted(parse_qsl(body, keep_blank_values=True))


class SlowBody:
    def __init__(self):
        self.reading, self.go_on = threading.Event(), threading.Event()

    def read(self, size):
        self.reading.set()
        assert self.go_on.wait(60)
        return b"{}"

    readline = read


@contextmanager
def in_progress(api, size):
    body = SlowBody()
    environ = {"CONTENT_LENGTH": str(size), "CONTENT_TYPE": "application/json", "wsgi.input": body}
    with ThreadPoolExecutor(1) as pool:
        reply = pool.submit(Client().generic, "POST", "/api/v1/notifications/email", HTTP_X_API_KEY=api.key, **environ)
        assert body.reading.wait(20)
        try:
            yield
        finally:
            body.go_on.set()
    assert reply.result().status_code == 400


def send_large(api, size=2 * MB):
    return api.post("/notifications/email", {"to": "ada@example.com", "subject": "Hi", "text": "x" * size})


def test_a_tenants_large_requests_turn_away_only_its_own_large_ones(make_api):
    busy, other = make_api(test=True, plan="free"), make_api(test=True)

    with in_progress(busy, 19 * MB):
        refusals = [send_large(busy) for _ in range(5)]
        assert send_large(busy, 100 * KB).status_code == 202
        assert send_large(other).status_code == 202

    assert {(one.status_code, one.body["code"], one.headers["Retry-After"]) for one in refusals} == {
        (429, "too_many_large_requests", "2")
    }
    assert send_large(busy).status_code == 202  # The refusals used none of the plan's five requests.


def test_large_requests_are_bounded_in_total(make_api):
    first, second, third, last = (make_api(test=True) for _ in range(4))

    with in_progress(first, 20 * MB), in_progress(second, 20 * MB), in_progress(third, 20 * MB):
        assert send_large(last, 5 * MB).status_code == 429
        assert send_large(last, 100 * KB).status_code == 202

    assert send_large(last, 5 * MB).status_code == 202


def test_large_test_requests_leave_room_for_live_ones_and_both_for_other_tenants(api, test_api, make_api):
    other = make_api(test=True)

    with in_progress(test_api, 20 * MB):
        assert send_large(test_api).status_code == 429
        with in_progress(api, 20 * MB), in_progress(other, 20 * MB):
            assert send_large(api).status_code == 429
