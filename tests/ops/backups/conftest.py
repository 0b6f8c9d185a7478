import re

import pytest
from django.core.management import CommandError, call_command
from dotenv import dotenv_values

from notifykit import environment
from tests.support.dkim import is_signed_with, start_signing
from tests.support.migrated import sqlite_folder
from tests.support.people import add_list, add_subscriber, add_topic, choose
from tests.support.servers import servers_are_installed
from tests.webhooks.verifying import signed_with

TOKEN = "Bearer 5ecret-header"


class WaitingJobs:
    """A webhook and a signed email that were accepted, and that their tenant's own pause holds."""

    def __init__(self, deployment, receiver, smtp, nameserver):
        self.key, self.secret = (re.search(rf"{name} +(\S+)", deployment.logs)[1] for name in ("API key", "secret"))
        self.api = api = deployment.api(self.key)
        self.receiver, self.smtp = receiver, smtp
        assert api.post("/providers", smtp.provider).status_code == 201
        self.dkim_key = start_signing(api, nameserver, "example.com")
        self.subscriber = add_subscriber(api, "kim", data={"city": "東京"})
        add_topic(api)
        add_list(api, "all", "kim")
        self.preferences = choose(api, "kim", topics={"comments": {"email": False}})
        self.device = api.post("/subscribers/kim/devices", {"token": "kims-phone"}).data
        self.settings = api.patch("/settings", {"smsCountries": ["JP"], "feedRetentionDays": 7}).data
        api.wait_for(api.post("/notifications/feed", {"subscriber": "kim", "title": "東京"}).data["jobId"])
        self.pause = api.post("/pauses", {}).data["id"]
        self.webhook = api.send_webhook(url=receiver.url, headers={"Authorization": TOKEN}, payload={"to": "東京"})
        self.email = api.send_email(subject="Your receipt", metadata={"shop": "東京"}, **{"from": "shop@example.com"})

    def resume_on(self, deployment):
        api = deployment.api(self.key)
        assert api.delete(f"/pauses/{self.pause}").status_code in (200, 204)
        return api

    def check_delivered_by(self, api):
        api.wait_for(self.webhook["jobId"])
        api.wait_for(self.email["jobId"])
        [request] = self.receiver.received
        assert signed_with(request, self.secret)
        assert (request.headers["Authorization"], request.json()) == (TOKEN, {"to": "東京"})
        assert [sent.message["Subject"] for sent in self.smtp.received] == ["Your receipt"]
        assert is_signed_with(self.smtp.received[0].raw, self.dkim_key)
        assert api.get("/lists/all/members").data["data"] == [self.subscriber]
        assert api.get("/subscribers/kim/preferences").data == self.preferences
        assert len(api.get("/subscribers/kim/preferences/changes").data["data"]) == 1
        assert api.get("/subscribers/kim/devices").data["data"] == [self.device]
        assert api.get("/settings").data == self.settings
        feed = api.get("/subscribers/kim/feed").data
        assert ([item["title"] for item in feed["data"]], feed["unread"]) == (["東京"], 1)
        assert api.get("/topics/comments").status_code == 200
        [found] = api.get("/notifications/jobs?metadata.shop=%E6%9D%B1%E4%BA%AC").data["data"]
        assert (found["id"], found["metadata"]) == (self.email["jobId"], {"shop": "東京"})


@pytest.fixture
def installed(deployment):
    deployment.migrate()
    return deployment


@pytest.fixture
def target(request):
    if not servers_are_installed():
        pytest.skip("PostgreSQL is not installed.")
    return request.getfixturevalue("postgres_server").create_database()


@pytest.fixture
def command_error(settings, django_db_blocker):
    """Return a function that runs a command in this process, which is quicker, and returns its error message."""
    keys = dotenv_values(sqlite_folder() / "keys.env")
    settings.SECRET_KEY = keys["NOTIFYKIT_SECRET_KEY"]
    settings.ENCRYPTION_KEYS = environment.encryption_keys(keys["NOTIFYKIT_ENCRYPTION_KEYS"])

    def command_error(deployment, *arguments):
        settings.DATA_DIR, settings.KEYS_FILE = deployment.data_dir, deployment.data_dir / "keys.env"
        with django_db_blocker.unblock(), pytest.raises(CommandError) as error:
            call_command(*arguments)
        return str(error.value)

    return command_error


def error_output(result):
    assert result.returncode == 1, result.stdout
    assert "Traceback" not in result.stderr
    return result.stderr
