import json
import sqlite3
from contextlib import closing
from datetime import datetime
from uuid import UUID

import pytest
from django.db import connection

from jobs.models import Job
from notifykit import environment
from tests.dashboard.accounts.conftest import sign_in
from tests.dashboard.accounts.test_two_factor import code_for
from tests.e2e.upgrades import snapshots
from tests.support.client import Api
from tests.webhooks.verifying import signed_with

FOLDERS = sorted(file.parent for file in snapshots.HERE.glob("*/database.sql"))
GROW_WITH_THE_SCHEMA = ("django_migrations", "django_content_type", "auth_permission")


@pytest.fixture(params=FOLDERS, ids=lambda folder: folder.name)
def facts(request, clean_slate, deployment, production, settings, clock):
    """Loads and migrates a version's database, and has this process use it, on the day that it was made."""
    facts = json.loads((request.param / "facts.json").read_text(encoding="utf-8"))
    if changed := dict(facts["migrations"].items() - snapshots.migration_digests().items()):
        pytest.fail(
            f"{', '.join(sorted(changed))} changed. If {request.param.name} is not released yet, regenerate with "
            f"`{snapshots.REGENERATE}`. If it is, undo the change and add a migration.",
            pytrace=False,
        )
    deployment.data_dir.mkdir()
    name = str(deployment.data_dir / "notifykit.sqlite3")
    with closing(sqlite3.connect(name)) as database:
        database.executescript((request.param / "database.sql").read_text(encoding="utf-8"))
    migrated = deployment.run("migrate", DATABASE_URL=None, **facts["keys"])
    assert migrated.returncode == 0, migrated.stderr
    if production:
        moved = deployment.run("move-to-postgresql", **facts["keys"])
        assert moved.returncode == 0, moved.stderr
        name = deployment.env["DATABASE_URL"].rpartition("/")[2]

    settings.SECRET_KEY = facts["keys"]["NOTIFYKIT_SECRET_KEY"]
    settings.ENCRYPTION_KEYS = environment.encryption_keys(facts["keys"]["NOTIFYKIT_ENCRYPTION_KEYS"])
    clock.ahead = datetime.fromisoformat(facts["madeAt"]) - clock.real()
    usual = connection.settings_dict["NAME"]
    use_database(name)
    yield facts
    use_database(usual)


def use_database(name):
    connection.close()
    connection.settings_dict["NAME"] = name  # Every thread's connection reads this one dictionary.


def known_part(now, then):
    """Leaves out the fields that later versions have added."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: known_part(now[key], then[key]) for key in now.keys() & then.keys()}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(known_part, now, then))
    return now


def test_an_earlier_database_opens_with_everything_in_it_and_delivers(facts, far_side, worker, settings):
    api, rows = Api(facts["apiKey"]), snapshots.row_counts()
    kept = {table: count for table, count in facts["rows"].items() if table not in GROW_WITH_THE_SCHEMA}
    assert known_part(rows, kept) == kept
    for path, then in facts["replies"].items():
        assert known_part(api.get(path).data, then) == then, path
    assert snapshots.reencrypt_everything(settings) == facts["secrets"]

    client = sign_in(snapshots.EMAIL, snapshots.PASSWORD).client
    assert client.get("/admin/").status_code == 302
    client.post("/accounts/2fa/authenticate/", {"code": code_for(facts["totpSecret"], 1)})
    assert "Okafor &amp; Lund" in client.get("/admin/tenants/tenant/").text

    worker.start()
    for job_id in facts["readyJobs"]:
        api.wait_for(job_id)
    worker.stop()
    request, event = sorted(far_side.receiver.received, key=lambda request: "type" in request.json())
    assert signed_with(event, facts["endpointSecret"])
    assert signed_with(request, facts["signingSecret"])
    assert (request.headers["Authorization"], request.json()) == (snapshots.TOKEN, {"to": "東京"})
    assert sorted(sent.message["Subject"] for sent in far_side.smtp.received) == ["Hi Cy", "Your receipt"]

    assert "You are unsubscribed" in client.post(facts["unsubscribeLink"]).text


def test_stored_jobs_get_the_retry_rule_and_the_recipients_that_they_would_have_now(facts):
    api = Api(facts["apiKey"])
    jobs = [api.get(path).data for path in facts["replies"] if path.startswith("notifications/jobs/")]
    rules = dict(Job.objects.values_list("id", "retry_rule"))

    for job in jobs:
        rule = (
            "time"
            if job["destination"].startswith("endpoint:")
            else "own_faults"
            if job["maxAttempts"] == 3
            else "every_try"
        )
        assert rules[UUID(job["id"])] == rule
        statuses = {recipient["address"]: recipient["status"] for recipient in job["recipients"]}
        for event in job["events"]:
            if event["type"] in ("delivered", "bounced"):
                assert statuses[event["recipient"]] == event["type"]
    assert set(Job.objects.filter(tenant__is_platform=True).values_list("retry_rule", flat=True)) == {"own_faults"}
    assert {recipient["status"] for job in jobs for recipient in job["recipients"]} >= {"pending", "sent", "bounced"}
