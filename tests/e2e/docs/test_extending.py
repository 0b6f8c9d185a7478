"""The manual's recipes, saved as an app of their own and run in a real server."""

import json
import sys
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import pytest
import urllib3

from notifykit_client import NotifyKit
from tests.e2e.docs.manual import ROOT, blocks_in
from tests.support.receiver import Reply

pytestmark = pytest.mark.only_on("embedded")

NUMBER = "+12025550123"
CALL = {"to": NUMBER, "speech": "Your code is 1234"}
EMAIL = {"from": "shop@shop.example", "to": "ada@example.com", "subject": "Hi", "html": "Hello"}
# The step that the manual leaves to the reader, and the registrations.
GATEWAY = """
class Gateway(Acme):
    channel, type, label = "voice", "GATEWAY", "Gateway"

    def send(self, credentials, call, ids):
        return self.post_message(credentials, call, "/calls", {"to": call.to, "speech": call.speech})
"""
REGISTER = """
        from providers import base
        from voice.acme import Acme, Gateway

        base.register(Acme(), Gateway())
"""
# Prints a page as the tenant's owner sees it.
SHOW_PAGES = """
from django.test import Client
from tenants.models import Member, User
user = User.objects.create_user("owner@shop.example")
Member.objects.create(tenant_id="{tenant}", user=user, role="owner")
client = Client(HTTP_HOST="localhost")
client.force_login(user)
for path in {paths!r}:
    print(client.get("/t/{tenant}/" + path).text)
"""


def respond(request):
    key = request.headers["Authorization"].removeprefix("Bearer ")
    if key == "wrong":
        return Reply(401, body='{"message": "Unknown key"}')
    return 503 if key == "down" and request.method == "POST" else Reply(200, body='{"id": "message-1"}')


@pytest.fixture
def server(deployment, receiver, tmp_path):
    acme, channel, apps = blocks_in("docs/extending.md", "python")
    settings = "from notifykit.settings import *\nINSTALLED_APPS += ['voice']"
    files = {"__init__": "", "acme": acme + GATEWAY, "channel": channel, "apps": apps + REGISTER, "settings": settings}
    (tmp_path / "voice").mkdir()
    for name, code in files.items():
        (tmp_path / "voice" / f"{name}.py").write_text(code)
    receiver.respond = respond
    deployment.program = [sys.executable, "-m", "django"]  # `notifykit` would insist on its own settings.
    urls = {"NOTIFYKIT_ACME_URL": receiver.url, "NOTIFYKIT_GATEWAY_URL": receiver.url}
    return deployment.up(PYTHONPATH=f"{tmp_path}:{ROOT}", DJANGO_SETTINGS_MODULE="voice.settings", **urls)


def add(api, provider_type, key, **fields):
    return api.post("/providers", {"type": provider_type, "apiKey": key, **fields})


def send(api, channel, fields, status="completed"):
    return api.wait_for(api.post(f"/notifications/{channel}", fields).data["jobId"], status)


def preferences_url(api, server):
    return server.url + urlsplit(api.post("/subscribers/ada/token", {}).data["preferencesUrl"]).path


def tried(job):
    return [(log["providerName"], log["statusCode"]) for log in job["deliveryLogs"]]


def test_the_manuals_provider_and_channel_work_with_no_other_change(server, receiver, wait_until):
    api = server.create_tenant()
    test_api = server.api(api.tenant["testApiKey"])

    # Each channel fails over among its own providers, and no others.
    assert add(api, "ACME", "wrong").body["code"] == "provider_refused"
    add(api, "GATEWAY", "down")
    assert api.post("/notifications/email", EMAIL).body["code"] == "no_provider"
    add(api, "ACME", "down")
    add(api, "GATEWAY", "good", name="calls")
    add(api, "ACME", "good", name="mail")
    email, call = send(api, "email", EMAIL), send(api, "voice", CALL)
    assert (tried(email), tried(call)) == ([("ACME", 503), ("mail", 200)], [("GATEWAY", 503), ("calls", 200)])
    assert (call["payload"], receiver.received[-1].json()) == (CALL, CALL)
    assert api.post("/notifications/email", EMAIL | {"provider": "calls"}).status_code == 400
    assert api.put("/providers/order", {"order": ["mail", "calls"]}).status_code == 400
    assert api.put("/providers/order", {"order": ["calls", "gateway"]}).status_code == 200
    assert [each["name"] for each in api.get("/providers?channel=voice").data["data"]] == ["calls", "GATEWAY"]
    assert "takes these credentials" in server.run("provider", "check", "acme", PROVIDER_KEY="good").stdout
    assert b"In Acme, open Settings" in api.get("/openapi.json").content

    # Validation, batches, the test inbox and the pages.
    assert api.post("/notifications/voice", {**CALL, "to": "12"}).body["details"][0]["field"] == "to"
    [simulated] = test_api.post("/notifications/batch", {"notifications": [{"type": "voice", **CALL}]}).data["jobs"]
    test_api.wait_for(simulated["jobId"])
    assert [message["payload"] for message in test_api.get("/inbox").data["data"]] == [CALL]
    paths = [f"jobs/{call['id']}/", "inbox/", "providers/", "providers/add/ACME/"]
    pages = server.run("shell", "-c", SHOW_PAGES.format(tenant=api.tenant["id"], paths=paths))
    for text in f"<dd>{CALL['speech']}</dd>", f">{NUMBER}</td>", "calls (Gateway)", "In Acme, open Settings":
        assert text in pages.stdout, pages.stderr

    # Search, suppressions and erasure read an address as the channel does.
    spaced = {"channel": "voice", "address": "+1 202 555 0123"}
    assert [job["id"] for job in api.get("/notifications/jobs?recipient=%2B1+202+555+0123").data["data"]] == [
        call["id"]
    ]
    assert api.post("/suppressions", spaced).data["address"] == NUMBER
    assert api.get("/suppressions").data["data"] == []
    assert send(api, "voice", CALL, "failed")["errorCode"] == "suppressed"
    assert api.post("/erasures", spaced).data["jobs"] == 3
    assert api.job(call["id"])["payload"] is None
    assert [each["address"] for each in api.get("/suppressions?channel=voice").data["data"]] == [None]
    assert send(api, "voice", CALL, "failed")["errorCode"] == "suppressed"
    assert api.delete(f"/suppressions/{NUMBER}?channel=voice").status_code == 200

    # Templates, preferences and quiet hours.
    api.put("/templates/code", {"voice": {"speech": "Hello, {{ subscriber.name }}"}})
    templates = NotifyKit(server.url, api.key).templates
    templates.save(templates.get("code"), sms={"text": "Hello"})  # The client keeps parts that it does not know.
    api.put("/topics/codes", {"name": "Codes"})
    api.put("/subscribers/ada", {"name": "Ada", "phone": "+12025550125"})
    to_ada = {"subscriber": "ada", "template": "code", "topic": "codes"}
    assert send(api, "voice", to_ada)["payload"] == {"to": "+12025550125", "speech": "Hello, Ada"}
    api.patch("/subscribers/ada/preferences", {"topics": {"codes": {"voice": False}}})
    assert send(api, "voice", to_ada, "failed")["errorCode"] == "suppressed"
    assert "Phone calls" in urllib3.request("GET", preferences_url(api, server)).data.decode()
    reference = json.loads(api.get("/openapi.json").content)["components"]["schemas"]
    assert "voice" in reference["PreferenceRequest"]["properties"]["channels"]["propertyNames"]["enum"]
    now, hour = datetime.now(UTC), timedelta(hours=1)
    quiet = {"from": f"{now - hour:%H:%M}", "to": f"{now + hour:%H:%M}"}
    api.patch("/subscribers/ada/preferences", {"topics": {"codes": None}, "quietHours": quiet})
    held = api.post("/notifications/voice", to_ada).data["jobId"]
    wait_until(lambda: (api.job(held)["waiting"] or {}).get("reason") == "quiet_hours")

    # A channel that says nothing about `onlyDeliverTo` reaches nobody while that is on.
    api.patch("/settings", {"onlyDeliverTo": ["shop.example"]})
    assert send(api, "voice", CALL | {"to": "+12025550124"})["recipients"][0]["status"] == "captured"
    assert "+12025550124" not in str(receiver.received[-1].body)

    assert api.post("/pauses", {"channel": "voice"}).status_code == 201
    assert api.job(api.post("/notifications/voice", CALL).data["jobId"])["waiting"]["reason"] == "paused"
