"""`GET` and `POST /configuration`."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection, connections
from django.test.utils import CaptureQueriesContext

from configuration import applying
from content import library
from content.models import Layout, Template
from tenants.lifecycle import rename_tenant
from tenants.models import Tenant
from tests.support.people import add_subscriber, put
from tests.support.workflows import BELL, COMMENT, MAIL, add_workflow, trigger
from workflows.runner import take_round

KINDS = ("layouts", "templates", "topics", "eventTypes", "workflows")
PUBLISH = {"id": "tell", "type": "event", "eventType": "order.paid", "metadata": {"zone": "eu", "a-long-key": "1"}}
SHOP = {
    "workflows": {"paid": {"topic": "orders", "steps": [{"id": "mail", "type": "email", "template": "paid"}, PUBLISH]}},
    "eventTypes": {"order.paid": {"description": "Paid.", "example": {"z": 1, "a": 2}}},
    "topics": {"orders": {"name": "Orders", "default": "on", "required": False, "locales": {"de": {"name": "Käufe"}}}},
    "templates": {"paid": {"subject": "Paid", "html": "<p>{{ data.total }}</p>", "layout": "shop"}},
    "layouts": {"shop": {"html": "<main>{{ content }}</main>"}},
}


def entries(**kinds):
    """Return a request from definitions by kind and name, in which None deletes."""
    return {
        kind: [{"name": name, "definition": body, "delete": body is None} for name, body in items.items()]
        for kind, items in kinds.items()
    }


def apply(api, **kinds):
    reply = api.post("/configuration", entries(**kinds))
    assert reply.status_code == 200, reply
    return reply.data


def problems(api, **kinds):
    """Return the problems of a request, having checked that a dry run has the same ones and that nothing changed."""
    before = api.get("/configuration").data
    dry, real = (api.post("/configuration", entries(**kinds) | {"dryRun": dry_run}) for dry_run in (True, False))
    assert (real.status_code, real.body["details"]) == (400, dry.body["details"])
    assert api.get("/configuration").data == before
    found = {}
    for problem in real.body["details"]:
        found.setdefault(problem["field"], problem["message"])
    return found


def stored(api, part="definition"):
    page = api.get("/configuration").data
    return {kind: {item["name"]: item[part] for item in page[kind] if item["name"] != "default"} for kind in KINDS}


@pytest.mark.both_setups
def test_items_that_name_each_other_are_made_together_and_a_repeat_changes_nothing(api):
    api.patch("/settings", {"strictEventTypes": True})
    put(api, "/event-types/other", {})

    first = apply(api, **SHOP)
    saved = [api.get(path).data for path in ("/templates/paid", "/workflows/paid", "/topics/orders")]
    second = apply(api, **SHOP)

    assert stored(api) == SHOP | {"eventTypes": SHOP["eventTypes"] | {"other": {}}}
    assert {first[kind][0]["action"] for kind in KINDS} == {"create"}
    assert second == {kind: [first[kind][0] | {"action": "keep"}] for kind in KINDS}
    assert [api.get(path).data for path in ("/templates/paid", "/workflows/paid", "/topics/orders")] == saved
    assert all(first[kind][0]["revision"] in stored(api, "revision")[kind].values() for kind in KINDS)


def test_a_dry_run_replies_as_the_real_call_does_and_neither_writes_nor_locks(api):
    api.get("/configuration")  # A key's first use is written down.
    with CaptureQueriesContext(connection) as queries:
        dry = api.post("/configuration", entries(**SHOP) | {"dryRun": True})
    statements = [query["sql"] for query in queries]

    assert statements
    assert not [sql for sql in statements if sql.startswith(("BEGIN", "INSERT", "UPDATE")) or "KEY UPDATE" in sql]
    assert dry.data == apply(api, **SHOP)


@pytest.mark.both_setups
def test_the_statements_under_the_lock_are_as_few_for_twenty_changes_as_for_one(api):
    def statements(count, text):
        bodies = {
            "layouts": {"html": f"{text} {{{{ content }}}}"},
            "templates": {"subject": text, "text": "Hello"},
            "topics": {"name": text},
            "eventTypes": {"description": text},
            "workflows": {"description": text, "steps": [PUBLISH]},
        }
        with CaptureQueriesContext(connection) as queries:
            apply(api, **{kind: {f"n{count}-{n}": text and bodies[kind] for n in range(count)} for kind in KINDS})
        run = [query["sql"] for query in queries]
        return len(run) - run.index(next(sql for sql in run if sql.startswith("BEGIN")))

    statements(2, "The tenant's first")
    for text in "Made", "Changed", None:
        assert statements(1, text) == statements(20, text)


@pytest.mark.both_setups
def test_a_change_keeps_samples_earlier_versions_and_version_numbers_of_each_item(api):
    tenant = Tenant.objects.get()
    library.save(Template(tenant=tenant, name="a", subject="First", text="Hi"), sample='{"name": "Ada"}')
    for number in range(library.VERSIONS_LISTED + 1):
        names = ["a", "b"] if number < 3 else ["a"]
        workflows = {name: {"description": str(number), "steps": [PUBLISH]} for name in names}
        apply(api, templates={name: {"subject": str(number), "text": "Hi"} for name in names}, workflows=workflows)

    a, b = library.current_templates(tenant)
    assert (a.sample, b.sample) == ('{"name": "Ada"}', "")
    assert [each.subject for each in library.earlier_versions(a)] == [str(number) for number in range(19, -1, -1)]
    assert [each.subject for each in library.earlier_versions(b)] == ["1", "0"]
    assert [api.get(f"/workflows/{name}").data["version"] for name in "ab"] == [21, 3]


def test_a_new_versions_sample_is_under_the_newest_key(api, settings):
    """A rotation that runs meanwhile cannot see the new version."""
    tenant, newest = Tenant.objects.get(), os.urandom(32)
    library.save(Template(tenant=tenant, name="a", subject="First", text="Hi"), sample='{"name": "Ada"}')
    settings.ENCRYPTION_KEYS = [newest, *settings.ENCRYPTION_KEYS]

    apply(api, templates={"a": {"subject": "Second", "text": "Hi"}})

    settings.ENCRYPTION_KEYS = [newest]
    assert library.find_template(tenant, "a").sample == '{"name": "Ada"}'


def test_raw_json_keeps_its_digits_and_order(api):
    put(api, "/templates/comment", COMMENT)
    raw = '{"z":10.50,"a":9007199254740993}'
    step = f'{{"data":{raw},"id":"bell","type":"feed","template":"comment"}}'
    body = f"""{{"eventTypes": [{{"definition": {{"example": {raw}}}, "name": "a"}}],
                 "workflows": [{{"name": "a", "definition": {{"steps": [{step}]}}}}]}}"""

    assert api.post("/configuration", raw=body).status_code == 200
    assert api.get("/configuration").content.count(raw.encode()) == 2


def test_every_problem_is_reported_once_and_nothing_is_saved(api):
    found = problems(
        api,
        layouts={"bare": {"html": "No content"}, "fine": {"html": "{{ content }}"}},
        templates={
            "comment": {"subject": "{{ a", "text": "Hi", "layout": "bare", "locales": {"de": {"text": "{% if %}"}}},
            "lost": {"subject": "Hi", "text": "Hi", "layout": "nowhere"},
            "a b": {"sms": {"text": "Hi"}},
        },
        topics={"news": {"defualt": "on"}, "tips ": {}},
        eventTypes={"endpoint.test": {}},
        workflows={"blameless": {"topic": "news", "steps": [MAIL]}, "bad": {"steps": [MAIL | {"template": "none"}]}},
    )

    assert list(found) == [
        "layouts.0.definition.html",
        "templates.0.definition.subject",
        "templates.0.definition.locales.de.text",
        "templates.1.definition.layout",
        "templates.2.name",
        "topics.0.definition.defualt",
        "topics.1.name",
        "eventTypes.0.name",
        "workflows.1.definition.steps.0.template",
    ]


@pytest.mark.parametrize(
    ("change", "field", "message"),
    [
        ({"layouts": {"shop": None}}, "layouts.0", "cannot be deleted while the template paid uses it"),
        ({"templates": {"paid": None}}, "templates.0", "step mail of the workflow paid: the template paid would be"),
        ({"templates": {"paid": {"sms": {"text": "Paid"}}}}, "templates.0", "paid has no email part"),
        ({"layouts": {"shop": {"html": "{{ content }}{{ shop }}"}}}, "layouts.0", "shop does not name something"),
        ({"topics": {"orders": None}}, "topics.0", "the topic orders would be deleted"),
        ({"eventTypes": {"order.paid": None, "other": {}}}, "eventTypes.0", "order.paid would not be in the catalogue"),
    ],
)
def test_a_change_that_would_break_something_saved_is_refused(api, change, field, message):
    api.patch("/settings", {"strictEventTypes": True})
    apply(api, **SHOP)

    found = problems(api, **change)

    assert list(found) == [field]
    assert message in found[field]


def test_items_are_deleted_together_with_those_that_use_them(api):
    apply(api, **SHOP)

    apply(api, **{kind: dict.fromkeys(items) for kind, items in SHOP.items()})

    assert stored(api) == {kind: {} for kind in KINDS}


def test_a_workflow_that_is_broken_already_stops_nothing(api):
    apply(api, **SHOP)
    api.delete("/topics/orders")

    assert apply(api, templates={"paid": {"subject": "New", "text": "New"}})["templates"][0]["action"] == "update"


def test_a_template_stays_while_a_waiting_run_has_yet_to_send_it(api):
    apply(api, templates={"comment": COMMENT, "first": COMMENT})
    add_subscriber(api, "ada")
    add_workflow(api, BELL | {"template": "first"}, {"id": "later", "type": "delay", "seconds": 3600}, MAIL)
    trigger(api)
    list(take_round())
    list(take_round())

    found = problems(api, templates={"first": None, "comment": None}, workflows={"flow": None})

    assert list(found) == ["templates.1"]
    assert "in runs that are still waiting" in found["templates.1"]


@pytest.mark.parametrize("entry", [{"definition": {"name": "Mine"}}, {"delete": True}, {}])
def test_an_entry_whose_revision_has_passed_stops_them_all(api, entry):
    revision = apply(api, topics={"news": {}})["topics"][0]["revision"]
    put(api, "/topics/news", {"name": "Theirs"})

    body = entries(templates={"comment": COMMENT}) | {"topics": [{"name": "news", "revision": revision} | entry]}
    reply = api.post("/configuration", body)

    assert (reply.status_code, reply.body["details"][0]["field"]) == (409, "topics.0")
    assert (stored(api)["templates"], stored(api)["topics"]["news"]["name"]) == ({}, "Theirs")


@pytest.mark.both_setups
def test_a_save_during_the_checks_is_not_held_up_and_is_not_overwritten(api, monkeypatch):
    checked, saved, check = threading.Event(), threading.Event(), applying.check_changes

    def check_and_pause(*arguments):
        check(*arguments)
        checked.set()
        assert saved.wait(20)

    def post():
        try:
            return api.post("/configuration", entries(topics={"news": {"name": "Mine"}}))
        finally:
            connections.close_all()

    monkeypatch.setattr(applying, "check_changes", check_and_pause)
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(post)
        assert checked.wait(20)
        put(api, "/topics/news", {"name": "Theirs"})
        saved.set()

    assert (reply.result().status_code, api.get("/topics/news").data["name"]) == (409, "Theirs")


def test_applied_revisions_tell_an_edit_made_in_another_way(api):
    kept = {"name": "kept"}
    put(api, "/topics/kept", {})
    made = api.post("/configuration", {"topics": [{"name": "news", "definition": {}}, kept]}).data["topics"]
    put(api, "/topics/news", {"name": "Edited"})
    api.delete("/topics/kept")

    assert api.get("/configuration").data["applied"]["topics"] == {each["name"]: each["revision"] for each in made}


def test_the_starter_layout_is_known_after_a_rename_and_not_after_an_edit_of_its_header(api):
    tenant = Tenant.objects.get(id=api.get("/configuration").data["tenant"]["id"])
    old_name, layout = tenant.name, api.get("/layouts/default").data
    rename_tenant(tenant, "Shop staging")
    assert api.get("/configuration").data["starterLayout"] == "default"

    put(api, "/layouts/default", {"html": layout["html"].replace(f">{old_name}<", ">Ours<"), "text": layout["text"]})
    assert api.get("/configuration").data["starterLayout"] is None

    Layout.objects.exclude(retired_at=None).delete()  # As the purge does.
    Layout.objects.update(created_at=tenant.created_at + timedelta(hours=1))
    assert api.get("/configuration").data["starterLayout"] is None


@pytest.mark.both_setups
def test_a_large_configuration_comes_in_pages(api):
    names = [f"{letter}{number}" for letter in "aB_" for number in range(4)]
    apply(api, templates={name: {"subject": "Hi", "text": "x" * 250_000} for name in names}, topics={"news": {}})

    first = api.get("/configuration").data
    second = api.get(f"/configuration?after={first['next']}").data

    assert sorted(item["name"] for item in first["templates"] + second["templates"]) == sorted(names)
    assert (len(first["topics"]), len(second["topics"]), second["layouts"], second["next"]) == (0, 1, [], None)


def test_limits_hold_in_a_dry_run_too(api):
    many = entries(eventTypes={f"type{number}": {} for number in range(501)}) | {"dryRun": True}
    costly = {"subject": "Hi", "text": "{{" + "a" * 249_000 + "}}", "html": "{{" + "a" * 249_000 + "}}"}

    assert "at most 200" in problems(api, topics={f"topic{number}": {} for number in range(201)})["topics"]
    assert "At most 500 items" in api.post("/configuration", many).body["error"]
    assert api.post("/configuration", entries(templates=dict.fromkeys("abcde", costly))).body["code"] == "over_budget"


def test_malformed_entries_are_named(api):
    topics = [{"name": "a"}, {"name": "a"}, {"name": "b", "delete": True, "definition": {}}, 7, {"name": ""}]

    details = api.post("/configuration", {"topics": topics}).body["details"]

    assert [each["field"] for each in details] == ["topics.1.name", "topics.2.delete", "topics.3", "topics.4.name"]


def test_it_needs_a_full_key_and_sees_one_tenant(api, make_api, test_api):
    apply(api, **SHOP)

    for other in test_api, make_api(tenant=api.tenant, scope="send"):
        assert (other.get("/configuration").status_code, other.post("/configuration", {}).status_code) == (403, 403)
    assert stored(make_api()) == {kind: {} for kind in KINDS}
