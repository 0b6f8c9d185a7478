import pytest

from jobs.models import Job
from jobs.retention import purge_history
from tenants.deletion import erase
from tenants.models import Tenant
from tests.support.feeds import Reader
from tests.support.leaks import tables_with, tables_with_plain
from tests.support.people import add_list, add_subscriber, put
from tests.support.workflows import BELL, DIGEST_BELL, GATHER, MAIL, add_workflow, inbox, run_of, runs, trigger
from workflows.models import Run, StepCount, Workflow
from workflows.retention import erase_old_trigger_data, purge_runs, purge_workflow_versions

PAUSE = {"id": "pause", "type": "delay", "seconds": 60}
ZOE, ADDRESS = "zoe-7731", "zoe-7731@example.com"


def erase_zoe(api, by):
    reply = api.delete(f"/subscribers/{ZOE}") if by == "id" else api.post("/erasures", {"email": ADDRESS})
    assert reply.status_code == 200, reply


def test_nothing_of_a_trigger_is_stored_in_the_clear(api, simulation):
    throttle = {"id": "few", "type": "throttle", "count": 1, "seconds": 60, "key": "data.text"}
    add_workflow(api, throttle, GATHER | {"key": "data.text"})

    trigger(api, "s3cret", actor={"name": "s3cret"}, cancellationKey="s3cret")
    simulation.work()

    assert (tables_with_plain("s3cret"), tables_with("s3cret")) == (set(), {"workflows_trigger"})


@pytest.mark.both_setups
@pytest.mark.parametrize("by", ["id", "address"])
def test_an_erased_subscriber_gets_no_further_step_and_leaves_no_trace(api, test_api, add, receiver, simulation, by):
    add_subscriber(api, ZOE)
    add_list(api, "all", ZOE)
    add(client=api)
    add_workflow(api, {"id": "tell", "type": "event", "eventType": "a.b"}, GATHER, PAUSE, BELL)
    for _ in range(2):
        trigger(api, "about-her", to=[ZOE])
    simulation.run(seconds=601)
    trigger(test_api, "about-her", to=[{"id": ZOE, "name": ZOE}])
    simulation.work()
    pending = [trigger(api, to=[ZOE]), trigger(api, to=[{"list": "all"}]), trigger(test_api, to=[{"id": ZOE}])]

    erase_zoe(api, by)
    assert (tables_with(ZOE), tables_with("about-her")) == (set(), set())
    add_subscriber(api, ZOE)  # Somebody else, with the same id.
    simulation.run(seconds=700)

    assert [(run["status"], run["subscriber"]) for run in runs(api) + runs(test_api)] == [("cancelled", None)] * 3
    assert (Reader(api, ZOE).items(), Run.objects.filter(trigger__in=pending).count()) == ([], 0)


@pytest.mark.parametrize("by", ["id", "address"])
def test_an_erased_actor_leaves_other_peoples_digests_whole(api, simulation, bodies, by):
    line = "{{ item.actor.name }} {{ item.actor.n | default: 1 | plus: 1 }}: {{ item.data.text }};"
    body = "{% for item in digest.items %}" + line + "{% endfor %}"
    put(api, "/templates/comments", {"feed": {"body": body}})
    add_subscriber(api, ZOE, name="Zoe Quill")
    add_workflow(api, GATHER, DIGEST_BELL)
    trigger(api, "a", actor={"id": ZOE, "n": 7})
    simulation.work()
    trigger(api, f"Ask {ADDRESS}", actor={"name": "Kim"})

    erase_zoe(api, by)
    assert tables_with(ZOE) | tables_with("quill") == set()
    simulation.run(seconds=601)

    assert bodies() == ["[erased] 1: a;Kim 2: Ask [erased];"]


def test_a_test_run_to_an_erased_address_sends_nothing(api, test_api, simulation):
    add_workflow(api, PAUSE, MAIL)
    sent = trigger(test_api, to=[{"id": "stand-in", "email": ADDRESS}])
    simulation.work()

    erase_zoe(api, "address")
    simulation.run(seconds=61)

    assert (inbox(test_api), run_of(test_api, sent)["status"], tables_with(ZOE)) == ([], "cancelled", set())


def test_a_triggers_data_is_kept_until_its_last_run_has_been_finished_for_the_content_period(api, tenant, simulation):
    add_subscriber(api, "lin")
    add_workflow(api, PAUSE | {"seconds": 100 * 86400, "if": "subscriber.id == 'lin'"})
    trigger(api, "s3cret", to=["ada", "lin"])
    simulation.work()
    kept = []

    for days in 100, tenant.content_days - 0.1, 0.2:
        simulation.skip(days=days)
        simulation.work()
        list(erase_old_trigger_data())
        kept.append(bool(tables_with("s3cret")))

    assert kept == [True, True, False]


def test_a_sensitive_workflows_data_goes_with_its_last_step_but_stays_for_a_retry(api, test_api, simulation):
    add_workflow(api, PAUSE, MAIL | {"sensitive": True})
    trigger(test_api, "code-1234")
    failing = trigger(api, "code-5678")
    simulation.run(seconds=61)

    assert (tables_with("code-1234"), tables_with("code-5678")) == (set(), {"workflows_trigger"})
    assert api.post(f"/runs/{run_of(api, failing)['id']}/cancel").data["status"] == "cancelled"
    assert tables_with("code-5678") == set()


@pytest.mark.parametrize(("read", "titles"), [("never", 2), ("before", 1), ("after", 1)])
def test_a_step_still_knows_what_became_of_a_job_that_has_been_purged(api, tenant, simulation, read, titles):
    Tenant.objects.filter(id=tenant.id).update(plan="free")
    reminder = BELL | {"id": "again", "if": "steps.bell.delivered and steps.bell.read == false"}
    add_workflow(api, BELL, PAUSE | {"seconds": 20 * 86400}, reminder)
    trigger(api)
    simulation.work()

    for moment in "before", "after":
        if read == moment:
            Reader(api).post("/me/feed/read-all")
        simulation.skip(days=9 if moment == "after" else 15)
        list(purge_history())
        assert not Job.objects.exists()
    simulation.work()

    assert len(Reader(api).titles()) == titles


@pytest.mark.both_setups
def test_history_ends_for_finished_runs_only(api, tenant, simulation):
    Tenant.objects.filter(id=tenant.id).update(plan="free")
    add_workflow(api, PAUSE | {"seconds": 100 * 86400, "if": "data.text == 'long'"})
    short, long = trigger(api), trigger(api, "long")
    simulation.work()

    simulation.skip(days=15)
    list(purge_runs())

    assert [run["triggerId"] for run in runs(api)] == [long]
    assert (api.get(f"/triggers/{short}").status_code, api.get(f"/triggers/{long}").status_code) == (404, 200)


@pytest.mark.both_setups
def test_a_deleted_tenant_leaves_no_row(api, tenant, simulation):
    add_workflow(api, BELL, {"id": "few", "type": "throttle", "count": 5, "seconds": 60}, GATHER)
    trigger(api)
    simulation.work()
    trigger(api)

    list(erase(Tenant.objects.filter(id=tenant.id)))

    assert tables_with(tenant.id.hex) | tables_with(str(tenant.id)) == set()


def test_an_email_stores_only_what_its_template_reads(api, test_api, simulation):
    put(api, "/templates/notice", {"subject": "{{ actor.name }}", "text": "{{ data.user.city }} {{ data.tags.size }}"})
    add_subscriber(api, ZOE, name="Zoe", data={"salary": "s3cret"})
    add_workflow(api, BELL | {"sensitive": True}, MAIL | {"template": "notice"})

    trigger(test_api, "s3cret", actor=ZOE, data={"user": {"city": "Oslo", "code": "s3cret"}, "tags": {"a": 1}})
    simulation.work()

    [mail] = inbox(test_api)
    assert (mail["subject"], mail["text"], tables_with("s3cret")) == ("Zoe", "Oslo 1", {"recipients_subscriber"})


@pytest.mark.parametrize(
    ("source", "sensitive", "for_full_key"),
    [
        ("{{ data.text | plus: 1 }}", False, '"s3cret" is not a number'),
        ("{{ data.text | plus: 1 }}", True, "template: it cannot be used with this trigger's values"),
        ("{{ data.prices[data.text] }}", False, "data.prices.…: is missing"),
        ("{{ data[data.text] }}", True, "data.…: is missing"),
    ],
)
def test_an_error_quotes_no_value_to_a_send_key_or_if_sensitive(
    api, make_api, tenant, simulation, source, sensitive, for_full_key
):
    put(api, "/templates/comment", {"feed": {"title": source}})
    add_workflow(api, BELL | {"sensitive": sensitive})
    sender = make_api(tenant=tenant, scope="send")

    sent = trigger(sender, "s3cret", data={"prices": {}})
    simulation.work()

    assert for_full_key in run_of(api, sent)["errorMessage"]
    assert "s3cret" not in str(run_of(sender, sent))
    assert bool(tables_with_plain("s3cret")) == ("s3cret" in for_full_key)


def test_failed_test_runs_and_unused_versions_are_purged(api, test_api, simulation):
    add_workflow(api, PAUSE | {"seconds": 100 * 86400})
    trigger(api)
    add_workflow(api, PAUSE)
    add_workflow(api, BELL)
    add_workflow(api, BELL, name="deleted")
    trigger(test_api, None, name="deleted")
    simulation.work()
    api.delete("/workflows/deleted")

    for _ in range(2):
        simulation.skip(days=15)
        list(purge_runs())
        list(purge_workflow_versions())

    assert (runs(test_api), sorted(Workflow.objects.values_list("name", "version"))) == ([], [("flow", 1), ("flow", 3)])
    assert set(StepCount.objects.values_list("name", flat=True)) == {"flow"}


def test_a_sensitive_run_still_says_what_its_set_up_lacks(api, smtp, simulation):
    api.post("/providers", smtp.provider)
    add_workflow(api, MAIL | {"sensitive": True})

    sent = trigger(api)
    simulation.work()

    assert run_of(api, sent)["errorMessage"].startswith("from: is required until you verify a domain")
