import re
from functools import partial

import pytest

from tests.support.client import Api
from tests.support.deployment import Deployment

pytestmark = pytest.mark.only_on("embedded")


def jobs(api, query):
    return api.get(f"/notifications/jobs?{query}").data["data"]


def test_the_demo_has_traffic_reaches_nothing_else_and_leaves_nothing(tmp_path, receiver, wait_until):
    wait_until = partial(wait_until, timeout=90)  # The demo's worker starts with a backlog.
    scratch, real = tmp_path / "scratch", tmp_path / "real"
    scratch.mkdir()
    site = Deployment(tmp_path, TMPDIR=str(scratch), NOTIFYKIT_DATA_DIR=str(real))
    (tmp_path / ".env").write_text(f"DATABASE_URL=postgres://127.0.0.1:{receiver.server_port}/real\n")
    try:
        demo = site.spawn("demo", "--port", "0")
        demo.wait_for_log("The demo is running")
        printed = dict(re.findall(r"^  (\w[\w ]*?)  +(\S+)$", demo.log, re.MULTILINE))
        api = Api(printed["API key"], url=printed["Dashboard"])

        wait_until(lambda: api.get("/campaigns/back-in-stock").data["counts"]["completed"] > 20)
        wait_until(lambda: len(api.get("/suppressions").data["data"]) > 3)  # It starts with three.
        wait_until(lambda: "suppressed" in api.get("/subscribers/customer-120/jobs").content.decode())
        for channel in "sms", "push", "chat", "feed":
            wait_until(partial(jobs, api, f"type={channel}&status=completed"))
        wait_until(lambda: "replied_stop" in api.get("/suppressions?channel=sms").content.decode())
        wait_until(
            lambda: [each["type"] for each in api.get("/subscribers/customer-104/devices").data["data"]] == ["WEBPUSH"]
        )
        wait_until(lambda: "quiet_hours" in str(jobs(api, "type=sms&status=pending")))
        api.wait_for(api.send_webhook(url=receiver.url, maxAttempts=1)["jobId"], "failed")
        assert receiver.received == []
        demo.stop()
    finally:
        site.close()
    assert not real.exists()
    assert list(scratch.iterdir()) == []
