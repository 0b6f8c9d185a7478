import pytest

from tests.support.people import add_topic, put
from tests.support.workflows import BELL, GATHER, MAIL, add_workflow, run_of, runs, trigger

DELAY = {"id": "pause", "type": "delay", "seconds": 60}
WAIT = {"id": "seen", "type": "wait", "step": "bell", "for": "read", "seconds": 60}


def test_a_workflow_comes_back_as_it_was_given_and_only_a_change_makes_a_version(api):
    add_topic(api)
    body = '{"topic":"comments","steps":[{"id":"bell","type":"feed","template":"comment","data":{"z":10.50,"a":1}}]}'

    versions = [api.put("/workflows/flow", raw=text).data["version"] for text in (body, body, body.replace("z", "y"))]

    assert versions == [1, 1, 2]
    assert (
        b'[{"id":"bell","type":"feed","template":"comment","data":{"y":10.50,"a":1}}]' in api.get("/workflows").content
    )
    assert api.get("/workflows/flow").data["topic"] == "comments"


def test_days_and_times_are_read_as_people_write_them(api):
    saved = add_workflow(api, {"id": "morning", "type": "Delay", "at": "9:00", "days": ["Monday", "FRI"]})

    assert saved["steps"] == [{"id": "morning", "type": "delay", "at": "09:00", "days": ["mon", "fri"]}]


BAD_STEPS = [
    (MAIL | {"template": "nowhere"}, "template", "no template called nowhere"),
    (MAIL | {"type": "sms", "template": "comments"}, "template", "comments has no sms part"),
    (MAIL | {"template": "short"}, "template", "short has no email part"),
    (MAIL | {"template": None}, "template", "is required"),
    (MAIL | {"topic": "gossip"}, "topic", "no topic called gossip"),
    (MAIL | {"provider": "nope"}, "provider", "must be one of"),
    (MAIL | {"template": "direct"}, "template", "name does not name something"),
    (MAIL | {"type": "sms", "template": "direct"}, "template", "subscriber.nmae does not name a field"),
    (MAIL | {"if": "steps.bell.status == 'delivered'"}, "if", "never delivered"),
    (MAIL | {"type": "fax"}, "type", "fax is not a type of step"),
    (MAIL | {"id": "bell"}, "id", "also called bell"),
    (MAIL | {"id": "a.b"}, "id", "ASCII letters"),
    (MAIL | {"to": "ada@example.com"}, "to", "comes from the trigger's subscriber"),
    (MAIL | {"sendAt": "2030-01-01T00:00:00Z"}, "sendAt", "put a delay before it"),
    (MAIL | {"from": "not an address"}, "from", "@"),
    (MAIL | {"if": "steps.bel.read == false"}, "if", "steps.bel.read does not name an earlier step. Did you mean bell"),
    (MAIL | {"if": "steps.mail.read"}, "if", "steps.mail.read does not name an earlier step"),
    (MAIL | {"if": "steps.bell.seen"}, "if", "steps.bell.seen does not name a fact"),
    (MAIL | {"if": "payload.total > 1"}, "if", "payload.total does not name"),
    (MAIL | {"if": "subscriber.chatUrl"}, "if", "subscriber.chatUrl does not name a field"),
    (MAIL | {"if": "digest.count > 1"}, "if", "needs a digest step before it"),
    (MAIL | {"if": "data.a ="}, "if", "line 1"),
    (MAIL | {"if": "data.a data.b"}, "if", "line 1"),
    (MAIL | {"if": "true %}{% else"}, "if", "the condition alone"),
    (DELAY | {"seconds": None}, "seconds", "is required, unless at or until"),
    (DELAY | {"seconds": 366 * 86400}, "seconds", "at most 31536000"),
    (DELAY | {"at": "09:00"}, "at", "cannot be given with seconds"),
    (DELAY | {"days": ["mon"]}, "days", "needs at too"),
    (DELAY | {"seconds": None, "at": "24:00"}, "at", "00:00 to 23:59"),
    (DELAY | {"seconds": None, "at": "09:00", "days": [1]}, "days.0", "must be one of mon"),
    (DELAY | {"seconds": None, "until": "subscriber.data.due"}, "until", "subscriber.data.due does not name"),
    (GATHER | {"key": "threadId"}, "key", "threadId is not a path"),
    (GATHER | {"key": "payload.threadId"}, "key", "payload.threadId does not name"),
    (GATHER | {"maxItems": 1001}, "maxItems", "at most 1000"),
    (WAIT | {"step": "push"}, "step", "no earlier step called push"),
    (WAIT | {"step": "rest"}, "step", "sends nothing"),
    (WAIT | {"step": "text"}, "for", "nothing reports"),
    ({"id": "tell", "type": "event", "eventType": "job.failed"}, "eventType", "status event"),
    ("mail", "", "must be an object"),
]


def test_a_bad_step_is_refused_with_its_place_and_cause(api):
    put(api, "/templates/short", {"sms": {"text": "Hi"}})
    put(api, "/templates/direct", {"subject": "Hi", "text": "{{ name }}", "sms": {"text": "{{ subscriber.nmae }}"}})
    earlier = [BELL, DELAY | {"id": "rest"}, {"id": "text", "type": "sms", "template": "short"}]

    for bad, field, cause in BAD_STEPS:
        reply = api.put("/workflows/flow", {"steps": [*earlier, bad]})

        assert reply.status_code == 400, bad
        [problem] = reply.body["details"]
        assert (problem["field"], cause in problem["message"]) == (f"steps.3.{field}".strip("."), True), problem
    assert api.get("/workflows/flow").status_code == 404


def test_a_template_may_read_other_variables_where_it_can_do_without_them(api):
    text = "{% assign a = data.a %}{{ a }}{{ name | default: 'you' }}{% if vip %}{{ vip }}{% endif %}{{ today }}"
    put(api, "/templates/comment", {"subject": "Hi", "text": text, "layout": "default", "sms": {"text": "{{ code }}"}})

    assert add_workflow(api, MAIL)["version"] == 1


def test_a_step_is_not_blamed_for_naming_a_bad_one(api):
    reply = api.put("/workflows/flow", {"steps": [BELL | {"template": "nowhere"}, WAIT]})

    assert [problem["field"] for problem in reply.body["details"]] == ["steps.0.template"]


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ({"steps": []}, 400, "must not be empty"),
        ({"steps": [DELAY | {"id": f"s{number}"} for number in range(51)]}, 400, "at most 50 steps"),
        ({"steps": [BELL], "topic": "gossip"}, 400, "no topic called gossip"),
        ({"steps": [BELL | {"id": f"s{n}", "data": {"a": "x" * 16000}} for n in range(5)]}, 413, "64 KB"),
    ],
)
def test_a_workflow_past_a_limit_is_refused(api, body, status, cause):
    reply = api.put("/workflows/flow", body)

    assert (reply.status_code, cause in reply.body["error"]) == (status, True), reply


def test_a_deleted_workflow_takes_no_trigger_but_its_runs_go_on_unless_they_are_cancelled(api, simulation):
    for name in "kept", "stopped":
        add_workflow(api, DELAY, BELL, name=name)
    kept, stopped = trigger(api, name="kept"), trigger(api, name="stopped")
    simulation.work()
    trigger(api, name="stopped")

    assert api.delete("/workflows/kept").data["cancelled"] == 0
    assert api.delete("/workflows/stopped?cancelRuns=true").data["cancelled"] == 2
    simulation.run(seconds=61)

    assert api.post("/workflows/kept/trigger", {"to": ["ada"]}).status_code == 404
    assert (run_of(api, kept)["status"], run_of(api, stopped)["status"]) == ("completed", "cancelled")
    assert [run["status"] for run in runs(api, "workflow=stopped")] == ["cancelled"] * 2
    assert add_workflow(api, BELL, name="kept")["version"] == 2


def test_only_a_full_key_reads_or_changes_workflows(api, make_api, tenant):
    add_workflow(api, BELL)

    for client in make_api(tenant=tenant, scope="send"), make_api(tenant=tenant, test=True):
        replies = client.get("/workflows"), client.put("/workflows/flow", {}), client.delete("/workflows/flow")
        assert [reply.status_code for reply in replies] == [403] * 3
