"""A reload or a double click on any form acts once, and gets the first submission's result."""

import base64
import copy
import pickle
import re
import zlib
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from urllib.parse import urlsplit

import pytest
import requests
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client
from django.utils import timezone

from jobs.models import Job, Pause
from tenants.members import invite
from tenants.models import CacheEntry, Invitation, Tenant, User
from tests.dashboard.accounts.conftest import PASSWORD, confirmed, sign_in, signed_in_as
from tests.dashboard.accounts.test_two_factor import code_for
from tests.support.leaks import is_readable_in
from tests.support.ports import free_port
from tests.support.threads import at_once
from tests.webhooks.verifying import signed_with

KEY = {"name": "Shop", "access": "send"}
NEW_KEY = r'id="new-key".*?<code>(\S+)</code>'
ALREADY_SENT = "This form was already sent"


def token_on(page):
    return {"csrfmiddlewaretoken": re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', page.text)[1]}


def key_on(page):
    return re.search(NEW_KEY, page.text, re.DOTALL)[1]


def twin_of(client):
    """Return a browser that has the client's cookies as they are now, and whose CSRF tokens are checked."""
    twin = Client(enforce_csrf_checks=True)
    twin.cookies = copy.deepcopy(client.cookies)
    return twin


def double_click(client, page, path=None, **fields):
    """Send a page's form twice at once, and then again as a reload. Return the three pages that this leads to."""
    form = token_on(client.get(page)) | fields
    twins = [twin_of(client), twin_of(client)]
    replies = at_once(2, lambda index: twins[index].post(path or page, form))
    replies.append(twin_of(twins[0]).post(path or page, form))

    assert len({(reply.status_code, reply.get("Location"), reply.content) for reply in replies}) == 1
    shown = [reply.client.get(reply["Location"], follow=True) if "Location" in reply else reply for reply in replies]
    assert [(one.status_code, 'class="notice error"' in one.text) for one in shown] == [(200, False)] * 3
    return shown


@pytest.mark.both_setups
class TestADoubleClick:
    def test_adds_one_endpoint(self, pages):
        double_click(pages.client, pages.url("endpoints/new/"), url="https://shop.example", eventTypes="*")

        assert pages.tenant.endpoints.count() == 1

    def test_makes_one_tenant_in_the_dashboard_and_in_the_console(self, operator):
        double_click(operator, "/tenants/", name="Globex")
        double_click(operator, "/admin/tenants/tenant/add/", name="Initech", plan="free")

        assert sorted(Tenant.objects.filter(is_platform=False).values_list("name", flat=True)) == ["Globex", "Initech"]

    def test_sends_one_invitation_whose_link_works(self, pages):
        *_, page = double_click(pages.client, pages.url("members/"), email="bob@example.com", role="member")

        assert (Invitation.objects.count(), Job.objects.count()) == (1, 1)
        assert Client().get(re.search(r"/invitations/[\w-]{20,}/", page.text)[0]).status_code == 200

    def test_rotates_once(self, pages, api, receiver, worker):
        *_, page = double_click(pages.client, pages.url("keys/secret/"), immediately="on")

        api.send_webhook(url=receiver.url)
        worker.drain()
        assert signed_with(receiver.received[0], re.search(r"whsec_[\w+/=]{20,}", page.text)[0])

    def test_creates_one_account_and_asks_for_its_code(self, clean_slate, settings):
        settings.SIGNUP_OPEN = True

        shown = double_click(Client(), "/accounts/signup/", email="bob@example.com", password1=PASSWORD)

        assert {page.request["PATH_INFO"] for page in shown} == {"/accounts/confirm-email/"}
        assert (User.objects.count(), Job.objects.count()) == (1, 1)

    def test_accepts_an_invitation(self, pages, ada):
        link = invite(pages.tenant, ada.email, "member", by=pages.user)

        shown = double_click(sign_in(ada.email).client, urlsplit(link).path)

        assert {page.request["PATH_INFO"] for page in shown} == {pages.url("")}

    def test_signs_in_with_a_password_and_then_a_code(self, ada):
        client = confirmed(sign_in(ada.email).client)
        secret = client.get("/accounts/2fa/totp/activate/").context["form"].secret
        client.post("/accounts/2fa/totp/activate/", {"code": code_for(secret)})

        *_, page = double_click(Client(), "/accounts/login/", login=ada.email, password=PASSWORD)
        shown = double_click(page.client, "/accounts/2fa/authenticate/", code=code_for(secret, 1))

        assert [signed_in_as(page) for page in shown] == [ada.email] * 3

    def test_retries_and_resumes(self, pages, api):
        job = pages.url(f"jobs/{api.send_webhook(url='https://a.example')['jobId']}/")
        Job.objects.update(state="failed")
        resume = pages.url(f"pauses/{api.post('/pauses', {}).data['id']}/resume/")

        double_click(pages.client, job, f"{job}retry/")
        shown = double_click(pages.client, pages.url("pauses/"), resume)

        assert all("Resumed." in page.text for page in shown)
        assert (Job.objects.get().status, Pause.objects.count()) == ("pending", 0)

    def test_makes_one_key_though_two_processes_get_it(self, deployment):
        deployment.migrate()
        printed, other = deployment.start().log, free_port()
        deployment.add_web(port=other)
        login = {"login": re.search(r"Email +(\S+)", printed)[1], "password": re.search(r"Password +(\S+)", printed)[1]}
        with requests.Session() as browser, ThreadPoolExecutor(6) as pool:
            page = browser.get(deployment.url)
            keys = f"{urlsplit(browser.post(page.url, token_on(page) | login).url).path}keys/"
            form = token_on(browser.get(deployment.url + keys)) | KEY
            urls = [deployment.url + keys, f"http://127.0.0.1:{other}{keys}"] * 3

            replies = list(pool.map(lambda url: requests.post(url, form, cookies=browser.cookies, timeout=30), urls))

            [key] = set(map(key_on, replies))
            assert browser.get(deployment.url + keys).text.count("Shop") == 1
        assert deployment.api(key).get("/notifications/jobs").status_code == 200


def test_other_forms_corrections_and_newer_pages_are_not_repeats(pages, api):
    token = token_on(pages.get("pauses/"))
    for campaign in "spring", "autumn":
        pause_id = api.post("/pauses", {"campaign": campaign}).data["id"]
        pages.post(f"pauses/{pause_id}/resume/", **token)
    assert not Pause.objects.exists()

    assert pages.post("keys/", **token | KEY | {"name": ""}).context["form"].errors
    first = pages.post("keys/", **token | KEY)
    second = pages.post("keys/", **token_on(first) | KEY)

    assert key_on(first) != key_on(second)


def test_a_file_is_part_of_its_form(pages, api):
    token = token_on(pages.get("suppressions/import/"))

    for name in "ada", "bob":
        file = SimpleUploadedFile("list.csv", f"email\n{name}@example.com\n".encode())
        pages.post("suppressions/import/", file=file, reason="manual", **token)

    assert len(api.get("/suppressions").data["data"]) == 2


def test_a_form_that_met_an_error_page_can_be_sent_again(pages, tenant):
    form = token_on(pages.get("keys/")) | KEY
    Tenant.objects.update(suspended=True)
    assert pages.post("keys/", **form).status_code == 403

    Tenant.objects.update(suspended=False)
    pages.post("keys/", **form)

    assert tenant.keys.count() == 1


def test_a_new_key_is_not_stored_readable_nor_shown_to_another_session_or_after_signing_out(pages, make_pages, tenant):
    form = token_on(pages.get("keys/")) | KEY
    key = key_on(pages.post("keys/", **form))
    stored = [pickle.loads(base64.b64decode(entry.value)) for entry in CacheEntry.objects.all()]
    [sealed] = [value for value in stored if isinstance(value, bytes)]
    assert not is_readable_in(sealed, key)
    with pytest.raises(zlib.error):  # Nor is it merely compressed.
        zlib.decompress(sealed)
    signed_in = twin_of(pages.client)

    shown = [make_pages("bob@example.com").post("keys/", **form)]
    pages.client.post("/accounts/logout/")
    shown += [pages.post("keys/", **form), signed_in.post(pages.url("keys/"), form)]

    assert [(ALREADY_SENT in page.text, key in page.text) for page in shown] == [(True, False)] * 3
    assert tenant.keys.count() == 1


@pytest.mark.parametrize("has_csrf_cookie", [False, True])
def test_a_sign_in_is_not_repeated_for_another_browser(ada, has_csrf_cookie):
    first, other = Client(enforce_csrf_checks=True), Client(enforce_csrf_checks=True)
    form = token_on(first.get("/accounts/login/")) | {"login": ada.email, "password": PASSWORD}
    assert signed_in_as(first.post("/accounts/login/", form, follow=True))
    if has_csrf_cookie:
        other.get("/accounts/login/")

    reply = other.post("/accounts/login/", form)

    assert (reply.status_code, dict(reply.cookies)) == (403, {})


def test_a_reload_on_another_day_does_nothing_and_says_so(pages, tenant, monkeypatch):
    form = token_on(pages.get("keys/")) | KEY
    pages.post("keys/", **form)
    CacheEntry.objects.filter(expires__lt=timezone.now() + timedelta(days=14)).delete()
    monkeypatch.setattr("dashboard.submissions.WAIT_SECONDS", 0)

    assert ALREADY_SENT in pages.post("keys/", **form).text
    assert tenant.keys.count() == 1


def test_a_strangers_form_is_soon_forgotten(clean_slate, client):
    client.post("/accounts/logout/", token_on(client.get("/accounts/login/")))

    assert CacheEntry.objects.exists()
    assert not CacheEntry.objects.filter(expires__gt=timezone.now() + timedelta(hours=1)).exists()
