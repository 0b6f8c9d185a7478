"""Workflows, triggers and runs."""

from dataclasses import fields
from datetime import UTC, datetime
from decimal import Decimal
from typing import get_args, get_type_hints

import pytest

from notifykit_client import ApiError, Attachment, Feed, NotifyKit, Spool, Step, Trigger, Webhook
from notifykit_client.resources.runs import Run, RunStep, TriggerReport
from notifykit_client.resources.workflows import Workflow
from notifykit_client.wire import camel
from workflows import serializers
from workflows.steps import SCHEMAS

pytestmark = pytest.mark.only_on("embedded")

BELL = {"id": "bell", "type": "feed", "template": "comment"}
LATER = {"id": "later", "type": "delay", "seconds": 3600}


@pytest.fixture(scope="module")
def tenant(server):
    return server.create_tenant("Workflows")


@pytest.fixture(scope="module")
def client(server, tenant):
    client = NotifyKit(server.url, tenant.key)
    client.templates.save("comment", subject="A comment", text="{{ data.text }}", feed={"title": "{{ data.text }}"})
    items = "{% for item in digest.items %}{{ item.actor.name }}: {{ item.data.text }};{% endfor %}"
    client.templates.save("comments", feed={"title": items})
    client.workflows.save("ring", [BELL])
    return client


@pytest.fixture
def name(request):
    """A name for the test's own workflow, list and subscriber."""
    return request.node.originalname[:100]


@pytest.fixture
def person(client, name):
    return client.subscribers.save(name, email=f"{len(name)}@example.com").id


@pytest.fixture
def titles(client, person, wait_until):
    def titles(count):
        wait_until(lambda: client.subscribers.unread(person) >= count)
        return sorted(item.title for item in client.subscribers.feed(person))

    return titles


@pytest.fixture
def runs_of(client, wait_until):
    def runs_of(receipt, status):
        """Return a trigger's runs, once it has this status and each has begun its first step."""

        def settled():
            if client.triggers.get(receipt.trigger_id).status != status:
                return None
            runs = list(client.runs.list(trigger=receipt.trigger_id))
            return all(run.steps[0].status != "pending" for run in runs) and runs

        return wait_until(settled, describe=lambda: list(client.runs.list(trigger=receipt.trigger_id)))

    return runs_of


def test_the_types_have_the_apis_fields():
    steps = {get_args(get_type_hints(kind)["type"])[0]: get_type_hints(kind) for kind in get_args(Step)}
    replies = {
        Workflow: serializers.WorkflowSerializer,
        TriggerReport: serializers.TriggerSerializer,
        Run: serializers.RunSerializer,
        RunStep: serializers.RunStepSerializer,
    }

    assert {kind: set(map(camel, hints)) for kind, hints in steps.items()} == {
        kind: {"type", *schema().fields} for kind, schema in SCHEMAS.items()
    }
    for kind, serializer in replies.items():
        assert {camel(field.name) for field in fields(kind)} == set(serializer().fields)


def test_a_workflow_comes_back_as_it_was_saved(client, name):
    client.topics.save("comments", name="Comments")
    terms = Attachment("terms.txt", b"\xffTerms", "text/plain")
    steps = [
        BELL | {"expires_in": 60, "data": {"threadId": 7, "in_reply": None}},
        {"id": "seen", "type": "wait", "step": "bell", "for": "read", "seconds": 30, "cancel_unsent": True},
        {"id": "gather", "type": "digest", "at": "09:00", "days": ["mon"], "max_items": 5, "first_at_once": True},
        {"id": "mail", "type": "email", "template": "comment", "if": "steps.bell.read == false"}
        | {"from": "news@shop.example", "metadata": {"shopId": "7"}, "attachments": [terms]},
    ]

    saved = client.workflows.save(name, steps, topic="comments", description="Replies")

    assert (saved.steps, saved.topic, saved.description, saved.updated_at.tzinfo) == (steps, "comments", "Replies", UTC)
    assert client.workflows.get(name) == saved
    assert saved in client.workflows.list()
    assert client.workflows.save(name, saved.steps, topic="comments", description="Replies").version == 1
    assert client.workflows.save(name, saved.steps[:1]).version == 2
    with pytest.raises(ApiError, match=r"steps\.0\.template.*missing"):
        client.workflows.save(name, [BELL | {"template": "missing"}])


def test_triggers_gather_in_a_digest_that_can_be_closed_early(client, name, person, runs_of, titles):
    gather = {"id": "gather", "type": "digest", "seconds": 3600}
    client.workflows.save(name, [gather, BELL | {"template": "comments"}])
    receipts, runs = [], []
    for text in "One", "Two":
        receipts.append(client.trigger(Trigger(name, person, actor={"name": "Kim"}, data={"text": text})))
        runs += runs_of(receipts[-1], "waiting")
    assert runs[0].steps[0].until > datetime.now(UTC)

    assert client.runs.continue_(runs[0].id).id == runs[0].id

    assert titles(1) == ["Kim: One;Kim: Two;"]
    [carrier] = runs_of(receipts[0], "completed")
    assert client.jobs.get(carrier.steps[1].job_id).run_id == carrier.id
    assert client.runs.get(runs[1].id).digest_run_id == carrier.id
    assert client.triggers.get(receipts[1].trigger_id).counts["digested"] == 1
    assert [run.id for run in client.runs.list(workflow=name, subscriber=person, status="digested")] == [runs[1].id]


def test_a_trigger_names_ids_new_people_and_lists_whose_runs_can_be_cancelled(client, name, person, runs_of):
    client.workflows.save(name, [LATER, BELL])
    client.lists.save(name)
    client.subscribers.save_many([{"id": "lin", "name": "Lin"}, {"id": "kim"}, {"id": "noor"}])
    client.lists.add_members(name, ["kim", "noor"])
    to = [person, {"id": "lin", "time_zone": "Europe/Zurich", "name": None}, {"list": name}]

    receipt = client.trigger(Trigger(name, to, actor="kim", cancellation_key="comment-7"))

    runs = {run.subscriber: run.id for run in runs_of(receipt, "waiting")}
    assert set(runs) == {person, "lin", "noor"}
    assert (client.subscribers.get("lin").time_zone, client.subscribers.get("lin").name) == ("Europe/Zurich", None)
    assert client.workflows.cancel(name, "comment-7", subscribers=[]) == 0
    assert client.workflows.cancel(name, "comment-7", subscribers=["lin"]) == 1
    assert client.runs.cancel(runs["noor"]).status == "cancelled"
    assert client.workflows.cancel(name, "comment-7") == 1
    assert client.triggers.get(receipt.trigger_id).status == "cancelled"


@pytest.mark.parametrize(("cancel_runs", "count", "status"), [(False, 0, "waiting"), (True, 1, "cancelled")])
def test_deleting_a_workflow_cancels_its_runs_only_if_asked(client, name, person, runs_of, cancel_runs, count, status):
    name += status
    client.workflows.save(name, [LATER, BELL])
    [run] = runs_of(client.trigger(Trigger(name, person)), "waiting")

    assert client.workflows.delete(name, cancel_runs=cancel_runs) == count

    assert client.runs.get(run.id).status == status
    with pytest.raises(ApiError, match="404"):
        client.workflows.get(name)


def test_failed_runs_are_retried_alone_by_trigger_and_by_workflow(client, name, person, runs_of, titles):
    client.templates.save(name, feed={"title": "{{ data.missing }}"})
    client.workflows.save(name, [BELL | {"template": name}])
    receipts = [client.trigger(Trigger(name, person, data={"text": text})) for text in "abc"]
    runs = [run for receipt in receipts for run in runs_of(receipt, "failed")]
    assert (runs[0].error_code, runs[0].steps[0].status) == ("missing_variable", "failed")
    client.templates.save(name, feed={"title": "{{ data.text }}"})

    assert client.runs.retry(runs[0].id).error_code is None
    assert client.triggers.retry_failed(receipts[1].trigger_id) == 1
    assert client.workflows.retry_failed(name) == 1

    assert titles(3) == ["a", "b", "c"]


def test_a_lost_reply_and_a_bad_gateway_make_one_trigger(proxy, tenant, client, person, runs_of):
    proxy.respond = lambda request: [None, 502, proxy.forward(request)][len(proxy.received) - 1]

    receipt = NotifyKit(proxy.url, tenant.key).trigger(Trigger("ring", person, data={"text": "Hi"}))

    assert len(proxy.received) == 3
    assert [run.id for run in runs_of(receipt, "completed")] == [run.id for run in client.runs.list(subscriber=person)]


def test_the_callers_key_covers_repeats_and_refuses_other_content(client, person):
    first, again = (client.trigger(Trigger("ring", person, data={"text": "Hi"}, idempotency_key="請求")) for _ in "12")

    assert (first.duplicate, again.duplicate, again.trigger_id) == (False, True, first.trigger_id)
    with pytest.raises(ApiError, match="409 idempotency_conflict"):
        client.trigger(Trigger("ring", person, data={"text": "Changed"}, idempotency_key="請求"))


def test_numbers_keep_their_digits(client, person, titles, receiver):
    for number in Decimal("10.50"), 9007199254740993:
        client.trigger(Trigger("ring", person, data={"text": number}))
    client.send(Webhook(url=receiver.url, payload=[Decimal("-0.10"), Decimal("1E+3"), "10.50"]))

    assert titles(2) == ["10.50", "9007199254740993"]
    assert receiver.wait_for()[0].body == b'[-0.10,1E+3,"10.50"]'
    with pytest.raises(ValueError, match="NaN"):
        client.trigger(Trigger("ring", person, data={"text": Decimal("NaN")}))


def test_a_spool_holds_a_trigger_through_an_outage_and_starts_it_once(proxy, tenant, client, person, runs_of, tmp_path):
    spool = Spool(NotifyKit(proxy.url, tenant.key), tmp_path / "spool", background=False)
    proxy.respond = lambda request: [502, proxy.forward(request)][len(proxy.received) - 1]
    trigger = Trigger("ring", person, data={"text": "Hi"}, idempotency_key="spooled")
    spool.trigger(trigger)

    assert (spool.flush(0), spool.waiting()) == (False, 1)
    assert (spool.flush(), spool.refused()) == (True, [])
    receipt = client.trigger(trigger)
    assert receipt.duplicate
    assert [run.id for run in runs_of(receipt, "completed")] == [run.id for run in client.runs.list(subscriber=person)]


def test_a_refused_trigger_holds_up_nothing_in_a_spool(server, client, name, person, titles, tmp_path):
    spool = Spool(NotifyKit(server.url, client.keys.create(name).key), tmp_path / "spool", background=False)
    spool.trigger(Trigger(name, person, data={"text": "Retried"}))
    spool.trigger(Trigger("ring", {"id": person, "email": "other@example.com"}))
    spool.trigger(Trigger("ring", "nobody"))
    spool.send(Feed(subscriber=person, title="Behind them"))

    assert spool.flush(0)

    unknown, *others = spool.refused()
    assert (unknown.path, unknown.error.status) == (f"workflows/{name}/trigger", 404)
    assert [entry.error.code for entry in others] == ["insufficient_scope", "no_subscriber"]
    client.workflows.save(name, [BELL])
    spool.retry(unknown.id)
    assert spool.flush(0)
    assert titles(2) == ["Behind them", "Retried"]
