import pytest

from tenants.keys import clear_caches
from tenants.models import Tenant
from tests.support.feeds import Reader
from tests.support.people import add_list, add_subscriber, add_topic, choose, put
from tests.support.workflows import (
    BELL,
    DIGEST_BELL,
    GATHER,
    MAIL,
    add_workflow,
    cancel,
    inbox,
    run_of,
    runs,
    statuses,
    step,
    trigger,
)
from workflows import runner, sandbox


@pytest.fixture
def crowd(api, monkeypatch):
    """Twelve people in the list `all`, of whom a batch takes five."""
    monkeypatch.setattr(runner, "BATCH_RUNS", 5)
    names = [f"user-{number:02}" for number in range(12)]
    api.post("/subscribers/batch", {"subscribers": [{"id": name} for name in names]})
    add_list(api, "all", *names)
    return names


def people_of(api, trigger_id, status=""):
    return sorted(run["subscriber"] for run in runs(api, f"trigger={trigger_id}&status={status}"))


@pytest.mark.both_setups
def test_each_person_gets_one_run_and_the_actor_is_left_out_of_lists_only(api, crowd, simulation):
    add_workflow(api, BELL)
    add_list(api, "some", "ada", *crowd[3:8])

    to_lists = trigger(api, to=[{"list": "all"}, crowd[1], {"list": "some"}, crowd[1]], actor=crowd[4])
    to_actor = trigger(api, to=[{"list": "some"}, "ada"], actor={"id": "ada"})
    assert api.get(f"/triggers/{to_lists}").data["status"] == "pending"
    simulation.work()

    assert people_of(api, to_lists) == ["ada", *crowd[:4], *crowd[5:]]
    assert people_of(api, to_actor) == ["ada", *crowd[3:8]]
    report = api.get(f"/triggers/{to_lists}").data
    assert (report["status"], report["counts"]["completed"], sum(report["counts"].values())) == ("completed", 12, 12)


def test_a_list_is_its_members_at_the_trigger(api, crowd, simulation):
    add_workflow(api, BELL)
    sent = trigger(api, to=[{"list": "all"}])

    api.post("/lists/all/members", {"subscribers": ["ada"]})
    api.delete("/lists/all/members", {"subscribers": [crowd[0]]})
    simulation.work()

    assert people_of(api, sent) == crowd[1:]


def test_a_list_that_is_deleted_before_its_fan_out_fails_the_trigger(api, crowd, simulation):
    add_workflow(api, BELL)
    sent = trigger(api, to=[{"list": "all"}, "ada"])

    api.delete("/lists/all")
    add_list(api, "all", crowd[0])
    simulation.work()

    report = api.get(f"/triggers/{sent}").data
    assert (report["status"], report["errorCode"], people_of(api, sent)) == ("failed", "no_list", ["ada"])
    assert "The list all was deleted" in report["errorMessage"]


def test_a_list_is_a_low_campaign_and_a_single_trigger_is_not(api, crowd, simulation):
    add_workflow(api, BELL)
    trigger(api, to=[{"list": "all"}])
    single = trigger(api)
    simulation.work()

    jobs = api.get("/notifications/jobs?limit=100").data["data"]
    own = run_of(api, single)["id"]
    assert {(job["priority"], job["campaign"], job["runId"] == own) for job in jobs} == {
        (10, "workflow:flow", False),
        (5, None, True),
    }


@pytest.mark.parametrize(
    ("fields", "status", "field", "cause"),
    [
        ({"to": ["ada", "nobody"]}, 400, "to.1", "no subscriber nobody"),
        ({"to": [{"id": "new"}, {"list": "none"}]}, 400, "to.1.list", "no list called none"),
        ({"to": [{"id": "new", "email": "x"}]}, 400, "to.0.email", "@"),
        ({"to": [{"email": "ada@example.com"}]}, 400, "to.0.id", "is required"),
        ({"to": [7]}, 400, "to.0", "an id as a string"),
        ({"to": "ada"}, 400, "to", "must be a list"),
        ({"to": []}, 400, "to", "must not be empty"),
        ({"to": ["ada"] * 1001}, 413, "to", "at most 1,000"),
        ({"to": [{"list": f"list-{number}"} for number in range(11)]}, 400, "to", "at most 10 lists"),
        ({"data": [1]}, 400, "data", "JSON object"),
        ({"data": {"a": "\0"}}, 400, "data", "U+0000"),
        ({"data": {"a": "x" * 65536}}, 413, "data", "64 KB"),
        ({"to": ["a/b"]}, 400, "to.0", "must not contain /"),
        ({"actor": 7}, 400, "actor", "an id as a string, or an object"),
        ({"actor": {"id": 7}}, 400, "actor.id", "must be a string"),
    ],
)
def test_a_bad_trigger_is_refused_whole(api, simulation, fields, status, field, cause):
    add_workflow(api, BELL)

    reply = api.post("/workflows/flow/trigger", {"to": ["ada"]} | fields)
    simulation.work()

    [problem] = reply.body["details"]
    assert (reply.status_code, problem["field"], cause in problem["message"]) == (status, field, True), problem
    assert (runs(api), api.get("/subscribers/new").status_code) == ([], 404)


def test_a_repeated_idempotency_key_gets_the_first_trigger(api, simulation):
    add_workflow(api, BELL)

    def send(text):
        body = {"to": [{"id": "ada"}], "data": {"text": text}}
        return api.post("/workflows/flow/trigger", body, headers={"Idempotency-Key": "comment-1"})

    first, again, other = send("a"), send("a"), send("b")
    simulation.work()

    assert (again.status_code, again.data, again.headers["Idempotent-Replayed"]) == (202, first.data, "true")
    assert (other.status_code, len(runs(api))) == (409, 1)


def test_a_full_key_saves_objects_as_by_patch(api):
    add_workflow(api, BELL)

    raw = '{"to":[{"id":"ada","email":"new@example.com","data":{"due":10.50}},{"id":"lin","name":"Lin"}]}'
    assert api.post("/workflows/flow/trigger", raw=raw).status_code == 202

    ada = api.get("/subscribers/ada")
    assert (ada.data["email"], ada.data["name"], b'{"due":10.50}' in ada.content) == ("new@example.com", "Ada", True)
    assert api.get("/subscribers/lin").data["name"] == "Lin"


def test_a_send_key_only_makes_missing_subscribers(api, make_api, tenant):
    add_workflow(api, BELL)
    sender = make_api(tenant=tenant, scope="send")

    trigger(sender, to=[{"id": "ada", "email": "ADA@example.com", "name": "Eve"}, {"id": "lin", "name": "Lin"}])
    for address in {"email": "eve@example.com"}, {"phone": "+447400123456"}, {"chatUrl": "http://127.0.0.1:9/room"}:
        reply = sender.post("/workflows/flow/trigger", {"to": [{"id": "kim"}, {"id": "ada"} | address]})
        assert (reply.status_code, reply.body["details"][0]["field"]) == (403, f"to.1.{next(iter(address))}")

    people = {each["id"]: (each["name"], each["email"]) for each in api.get("/subscribers").data["data"]}
    assert people == {"ada": ("Ada", "ada@example.com"), "lin": ("Lin", None)}


@pytest.mark.both_setups
def test_a_test_keys_objects_apply_to_its_run_alone(api, test_api, simulation):
    add_topic(api)
    add_workflow(api, BELL, MAIL, topic="comments")

    trigger(test_api, to=[{"id": "ada", "email": "other@example.com"}, {"id": "lin", "email": "lin@example.com"}])
    simulation.work()

    assert sorted(mail["to"] for mail in inbox(test_api)) == ["Ada <other@example.com>", "lin@example.com"]
    assert [statuses(run) for run in runs(test_api, "subscriber=lin")] == [{"bell": "completed", "mail": "completed"}]
    assert [each["email"] for each in api.get("/subscribers").data["data"]] == ["ada@example.com"]
    assert Reader(api).items() == []


def test_a_test_run_obeys_the_subscribers_preferences(api, test_api, simulation):
    add_topic(api)
    add_workflow(api, MAIL, topic="comments")
    choose(api, channels={"email": False})

    sent = trigger(test_api, to=[{"id": "ada", "name": "Other"}])
    simulation.work()

    assert "turned off email" in step(run_of(test_api, sent), "mail")["reason"]


def test_a_search_by_trigger_or_subscriber_finds_only_the_callers_runs(api, test_api, make_api, simulation):
    stranger = make_api()
    add_subscriber(stranger)
    add_workflow(api, BELL)
    sent = trigger(api)
    simulation.work()

    for query in f"trigger={sent}", "subscriber=ada", f"trigger={sent}&subscriber=ada":
        assert [len(runs(client, query)) for client in (api, test_api, stranger)] == [1, 0, 0]


def test_live_and_test_runs_stay_apart_and_each_kind_of_key_has_its_own(api, make_api, tenant, simulation, bodies):
    add_workflow(api, GATHER, DIGEST_BELL)
    sender, tester = make_api(tenant=tenant, scope="send"), make_api(tenant=tenant, test=True)
    live, test = trigger(sender, "live", cancellationKey="k"), trigger(tester, "test", cancellationKey="k")
    trigger(tester, "kept")
    simulation.work()

    for client, others in (sender, test), (tester, live), (make_api(), live):
        run_id = run_of(tester if others == test else sender, others)["id"]
        replies = (
            client.get(f"/triggers/{others}"),
            client.get(f"/runs/{run_id}"),
            client.post(f"/runs/{run_id}/cancel"),
        )
        assert [reply.status_code for reply in replies] == [404] * 3
    assert cancel(tester, "k") == 1
    simulation.run(seconds=601)

    assert (bodies(), [item["body"] for item in inbox(tester, "feed")]) == (["live;"], ["kept;"])


def test_templates_see_the_subscriber_the_data_and_the_actor(api, test_api, simulation):
    text = "{{ subscriber.name }}|{{ data.total }}|{{ actor.name }}|{{ actor.role | default: '-' }}|{{ data.note }}"
    put(api, "/templates/comment", {"subject": "Hi", "text": text, "html": "<p>{{ data.note }}</p>"})
    add_subscriber(api, "kim", name="Kim")
    add_workflow(api, MAIL)

    for actor in '"kim"', '{"id":"kim","role":"admin"}', '{"name":"A robot"}':
        raw = f'{{"to":["ada"],"actor":{actor},"data":{{"total":10.50,"note":"<b>{{{{ now }}}} 東京"}}}}'
        assert test_api.post("/workflows/flow/trigger", raw=raw).status_code == 202
    simulation.work()

    mails = inbox(test_api)
    assert [mail["text"].removesuffix("|<b>{{ now }} 東京") for mail in mails] == [
        "Ada|10.50|Kim|-",
        "Ada|10.50|Kim|admin",
        "Ada|10.50|A robot|-",
    ]
    assert mails[0]["body"] == "<p>&lt;b&gt;{{ now }} 東京</p>"


def test_a_render_error_fails_one_run_which_goes_on_from_there_once_it_is_retried(api, simulation):
    put(api, "/templates/second", {"feed": {"title": "{{ data.title }}"}})
    add_workflow(api, BELL, BELL | {"id": "second", "template": "second"}, BELL | {"id": "third"})
    bad, good = trigger(api, "bad"), trigger(api, "good", data={"title": "Title"})
    simulation.work()

    run = run_of(api, bad)
    assert (run["status"], run["errorCode"], run_of(api, good)["status"]) == ("failed", "missing_variable", "completed")
    assert statuses(run) == {"bell": "completed", "second": "failed", "third": "pending"}
    assert "data.title" in step(run, "second")["reason"]
    assert api.get(f"/triggers/{bad}").data["status"] == "failed"

    put(api, "/templates/second", {"feed": {"title": "Fixed"}})
    assert api.post(f"/runs/{run['id']}/retry").data["status"] == "waiting"
    simulation.work()

    assert sorted(Reader(api).titles()) == ["Fixed", "Title", "bad", "bad", "good", "good"]
    assert api.post(f"/runs/{run['id']}/retry").status_code == 409


@pytest.mark.both_setups
@pytest.mark.parametrize("retry", ["/triggers/{}/retry", "/workflows/flow/retry"])
def test_a_quota_fails_only_the_runs_that_do_not_fit_and_they_can_be_retried(api, tenant, crowd, simulation, retry):
    def set_quota(jobs):
        Tenant.objects.filter(id=tenant.id).update(jobs_per_month=jobs)
        clear_caches()

    add_workflow(api, BELL)
    set_quota(7)
    sent = trigger(api, to=[{"list": "all"}])
    simulation.work()

    assert [run["errorCode"] for run in runs(api, "status=failed")] == ["quota_exceeded"] * 5
    set_quota(12)
    assert api.post(retry.format(sent)).data == {"count": 5}
    simulation.work()
    assert [Reader(api, name).titles() for name in crowd] == [["Hi"]] * 12


def test_costly_templates_fail_no_run_for_its_neighbours_work(api, simulation):
    names = [f"user-{number}" for number in range(20)]
    put(api, "/templates/comment", {"feed": {"title": "{% for n in (1..30000) %}{% endfor %}Hi"}})
    add_workflow(api, BELL)

    sent = trigger(api, to=[{"id": name} for name in names])
    simulation.work()

    assert api.get(f"/triggers/{sent}").data["counts"]["completed"] == 20


@pytest.mark.both_setups
@pytest.mark.parametrize("batches", [0, 1, 3])
def test_cancelling_binds_the_runs_that_are_not_made_yet(api, crowd, simulation, batches):
    add_workflow(api, {"id": "pause", "type": "delay", "seconds": 60}, BELL)
    some = trigger(api, "some", to=[{"list": "all"}], cancellationKey="some")
    for _ in range(batches):
        list(runner.take_round())
    assert [cancel(api, "some", subscribers=[crowd[0], crowd[11], "ada"]) for _ in range(2)] == [2, 0]
    simulation.work()
    everyone = trigger(api, "all", to=[{"list": "all"}], cancellationKey="all")
    for _ in range(batches):
        list(runner.take_round())
    assert [cancel(api, "all") for _ in range(2)] == [12, 0]

    simulation.run(seconds=61)

    assert people_of(api, some, "cancelled") == [crowd[0], crowd[11]]
    assert (people_of(api, everyone, "cancelled"), api.get(f"/triggers/{everyone}").data["status"]) == (
        crowd,
        "cancelled",
    )
    assert [Reader(api, name).titles() for name in crowd] == [[], *[["some"]] * 10, []]


def test_cancelling_a_run_cancels_its_message_that_has_not_left(api, simulation):
    add_workflow(api, BELL, GATHER)
    api.post("/pauses", {"channel": "feed"})
    sent = trigger(api, cancellationKey="k")
    simulation.work()

    assert cancel(api, "k") == 1

    assert api.job(step(run_of(api, sent), "bell")["jobId"])["status"] == "cancelled"


def test_a_trigger_and_a_cancellation_take_many_people(api, test_api):
    add_workflow(api, BELL)
    names = [f"{number}-{'x' * 130}" for number in range(1000)]
    people = [{"id": name, "name": "Ada Lovelace", "timeZone": "Europe/London"} for name in names]

    trigger(test_api, to=people, cancellationKey="k")
    too_large = test_api.post("/workflows/flow/trigger", {"to": [each | {"name": "y" * 200} for each in people]})

    assert (cancel(test_api, "k", subscribers=names[:990]), cancel(test_api, "k")) == (990, 10)
    assert (too_large.status_code, "256 KB of objects" in too_large.body["error"]) == (413, True)


def test_cancelling_stops_the_message_of_a_run_that_has_completed(api, simulation):
    add_workflow(api, BELL)
    gone = trigger(api, "gone", cancellationKey="k")
    simulation.work()
    pause = api.post("/pauses", {"channel": "feed"}).data
    held = trigger(api, "held", cancellationKey="k")
    simulation.work()

    assert [cancel(api, "k") for _ in range(2)] == [1, 0]
    api.delete(f"/pauses/{pause['id']}")
    simulation.work()

    assert [run_of(api, each)["status"] for each in (gone, held)] == ["completed", "cancelled"]
    assert Reader(api).titles() == ["gone"]


def test_cancelling_for_an_unknown_subscriber_or_workflow_is_an_error(api):
    add_workflow(api, BELL)
    body = {"cancellationKey": "k", "subscribers": ["ada", "ghost"]}

    replies = [api.post(f"/workflows/{name}/cancel", body) for name in ("flow", "other")]

    assert [(each.status_code, each.body["code"]) for each in replies] == [(400, "no_subscriber"), (404, "no_workflow")]


def test_a_test_object_may_add_more_data_than_a_subscriber_could_store(api, test_api, simulation):
    put(api, "/templates/comment", {"feed": {"title": "{{ subscriber.data.a.size }} {{ subscriber.data.b.size }}"}})
    add_subscriber(api, data={"a": "x" * 20_000})
    add_workflow(api, BELL)

    trigger(test_api, to=[{"id": "ada", "data": {"b": "y" * 20_001}}])
    simulation.work()

    assert [item["title"] for item in inbox(test_api, "feed")] == ["20000 20001"]


@pytest.mark.both_setups
def test_finished_test_triggers_make_room_and_waiting_ones_fill_it(api, test_api, crowd, simulation, monkeypatch):
    monkeypatch.setattr(sandbox, "MAX_BYTES", 15 * sandbox.RUN_BYTES)
    add_workflow(api, {"id": "pause", "type": "delay", "seconds": 60})
    first = trigger(test_api, to=[{"list": "all"}])
    simulation.work()

    refused = test_api.post("/workflows/flow/trigger", {"to": crowd[:3]})
    trigger(api, to=[{"list": "all"}])
    simulation.run(seconds=61)
    trigger(test_api, to=crowd[:3])

    assert (refused.status_code, refused.body["code"]) == (403, "test_storage_full")
    assert (test_api.get(f"/triggers/{first}").status_code, len(runs(api))) == (404, 12)


def test_a_live_run_goes_before_a_fan_outs_backlog_and_before_test_triggers(api, test_api, crowd, simulation):
    add_workflow(api, {"id": "pause", "type": "delay", "seconds": 60}, BELL)
    ids = []
    for to in [{"list": "all"}], ["ada"], [{"list": "all"}]:
        ids.append(trigger(api, to=to))
        simulation.run(seconds=1)
    simulation.skip(seconds=61)
    for _ in range(6):
        trigger(test_api)
    new = trigger(api)

    list(runner.take_round())

    assert [run_of(api, each)["status"] for each in (ids[1], new)] == ["completed", "waiting"]
    assert [api.get(f"/triggers/{each}").data["status"] for each in (ids[0], ids[2])] == ["waiting"] * 2
