import sys

import pytest

from tests.e2e.docs.manual import ROOT, blocks_in

pytestmark = pytest.mark.only_on("embedded")


def test_the_manuals_sms_channel_works_as_an_app_of_its_own(deployment, receiver, tmp_path):
    channel, apps = blocks_in("docs/extending.md", "python")
    (tmp_path / "sms").mkdir()
    settings = f"from notifykit.settings import *\nINSTALLED_APPS += ['sms']\nSMS_URL = {receiver.url!r}"
    for name, code in {"__init__": "", "channel": channel, "apps": apps, "settings": settings}.items():
        (tmp_path / "sms" / f"{name}.py").write_text(code)
    deployment.program = [sys.executable, "-m", "django"]  # `notifykit` would insist on its own settings.
    deployment.up(PYTHONPATH=f"{tmp_path}:{ROOT}", DJANGO_SETTINGS_MODULE="sms.settings")
    api, sms = deployment.create_tenant(), {"to": "+15555550100", "text": "Your code is 1234"}
    test_api = deployment.api(api.tenant["testApiKey"])
    receiver.reply_with(503, 200)

    job = api.wait_for(api.post("/notifications/sms", sms).data["jobId"])
    [rehearsed] = test_api.post("/notifications/batch", {"notifications": [{"type": "sms", **sms}]}).data["jobs"]
    test_api.wait_for(rehearsed["jobId"])

    assert (job["type"], job["payload"], [log["statusCode"] for log in job["deliveryLogs"]]) == ("sms", sms, [503, 200])
    assert [request.json() for request in receiver.received] == [sms, sms]
    assert [message["payload"] for message in test_api.get("/inbox").data["data"]] == [sms]
    assert api.post("/notifications/sms", {"to": sms["to"]}).body["details"][0]["field"] == "text"
    assert api.post("/pauses", {"channel": "sms"}).status_code == 201
    assert api.job(api.post("/notifications/sms", sms).data["jobId"])["waiting"]["reason"] == "paused"
