"""Importing, exporting, erasing and mailing subscribers, and their tokens and jobs."""

import pytest
import urllib3

from notifykit_client import ApiError, NotifyKit
from notifykit_client.resources.subscribers import ImportOptions
from notifykit_client.wire import camel
from recipients.subscribers.importing import ImportSubscribersFields

pytestmark = pytest.mark.only_on("embedded")

FILE = "Kunde,Büro\nada,ada@example.com\nkim,kim@example.com\nbad,nobody\n".encode("cp1252")
COLUMNS = {"id_column": "Kunde", "email_column": "Büro", "encoding": "windows-1252"}


@pytest.fixture
def account(server):
    return server.create_tenant().tenant


def test_a_file_is_imported_into_a_list_and_exported(live):
    live.lists.save("news")
    live.subscribers.save("eve", email="eve@example.com")

    trial = live.subscribers.import_csv(FILE, dry_run=True, skip_invalid=True, **COLUMNS)
    assert (trial.invalid, trial.errors[0].row, len(list(live.subscribers.list()))) == (1, 4, 1)
    imported = live.subscribers.import_csv(FILE, list="news", skip_invalid=True, **COLUMNS)

    assert (imported.created, imported.updated) == (2, 0)
    members = live.subscribers.export_csv(list="news")
    assert (b"kim@example.com" in members, b"eve@example.com" in members) == (True, False)
    assert live.operations.wait(live.subscribers.start_import(live.subscribers.export_csv()).id)["created"] == 0


def test_deleting_erases_a_subscriber(live):
    live.subscribers.save_many({"id": name, "email": f"{name}@example.com"} for name in ("ada", "kim"))

    assert live.subscribers.delete("ada").jobs == 0
    live.operations.wait(live.subscribers.start_delete("kim").id)

    assert list(live.subscribers.list()) == []
    with pytest.raises(ApiError) as refusal:
        live.subscribers.get("ada")
    assert refusal.value.status == 404


def test_a_token_reads_its_subscribers_preferences(server, live):
    live.subscribers.save("ada", email="ada@example.com")
    live.subscribers.change_preferences("ada", channels={"sms": False})

    made = live.subscribers.token("ada", expires_in=600)

    reply = urllib3.request(
        "GET", f"{server.url}/api/v1/me/preferences", headers={"Authorization": f"Bearer {made.token}"}
    )
    assert reply.json()["data"]["channels"] == {"sms": False}
    assert made.preferences_url.startswith("http")
    assert made.token not in repr(made)


def test_a_campaign_to_a_list_shows_among_a_subscribers_jobs(smtp, make_deployment, campaign):
    server = make_deployment().up(NOTIFYKIT_URL="https://notify.example")  # For the unsubscribe link.
    live = NotifyKit(server.url, server.create_tenant().key)
    live.providers.add("SMTP", host=smtp.host, port=smtp.port, security="none")
    live.account.set_only_deliver_to([])
    live.templates.save("news", subject="News", text="Hello")
    live.topics.save("news")
    live.lists.save("readers")
    live.subscribers.save("ada", email="ada@example.com")
    live.lists.add_members("readers", ["ada"])
    options = {"template": "news", "topic": "news", "locale": "de", "from_": "news@shop.example"}

    assert live.campaigns.send_to_list(campaign, "readers", **options).queued == 1
    again = live.operations.wait(live.campaigns.start_send_to_list(campaign, "readers", **options).id)

    assert (again["queued"], again["alreadyMailed"]) == (0, 1)
    assert [job.campaign for job in live.subscribers.jobs("ada")] == [campaign]


def test_an_import_has_every_option_of_the_api():
    assert set(map(camel, ImportOptions.__annotations__)) == set(ImportSubscribersFields().fields)
