from datetime import timedelta

import pytest

from tests.support.feeds import Reader
from tests.support.people import add_subscriber, put
from tests.support.workflows import (
    BELL,
    DIGEST_BELL,
    DIGEST_MAIL,
    GATHER,
    add_workflow,
    cancel,
    run_of,
    runs,
    step,
    trigger,
    until,
)

PAUSE = {"id": "pause", "type": "delay", "seconds": 300}


def trigger_each(api, simulation, texts, **fields):
    """Trigger once for each text, ten seconds apart. Each text is also its cancellation key."""
    ids = []
    for text in texts:
        ids.append(trigger(api, text, cancellationKey=text, **fields))
        simulation.run(seconds=10)
    return ids


@pytest.mark.both_setups
def test_a_digest_goes_once_when_it_closes_and_the_next_run_opens_another(api, simulation, bodies):
    add_workflow(api, GATHER, DIGEST_BELL)
    trigger_each(api, simulation, "abc")
    assert len({until(run, "gather") for run in runs(api)}) == 1

    simulation.run(seconds=565)
    assert bodies() == []
    simulation.run(seconds=10)
    first, *others = runs(api)
    assert (bodies(), first["status"]) == (["a;b;c;"], "completed")
    assert [(run["status"], run["digestRunId"]) for run in others] == [("digested", first["id"])] * 2

    trigger(api, "d")
    simulation.run(seconds=601)
    assert bodies() == ["a;b;c;", "d;"]


def test_each_person_key_and_workflow_has_its_own_digest(api, simulation, bodies):
    add_subscriber(api, "lin")
    for name in "flow", "other":
        add_workflow(api, GATHER | {"key": "data.thread.id"}, DIGEST_BELL, name=name)

    for text, thread in ("a", 7), ("b", 8), ("c", "7"), ("d", None), ("e", None):
        trigger(api, text, data={"thread": {"id": thread}})
    trigger(api, "f", to=["lin"], data={"thread": {"id": 7}})
    trigger(api, "g", name="other", data={"thread": {"id": 7}})
    simulation.run(seconds=601)

    assert (sorted(bodies()), bodies("lin")) == (["a;c;", "b;", "d;e;", "g;"], ["f;"])


@pytest.mark.parametrize(("cancelled", "expected"), [("a", ["b;c;"]), ("b", ["a;c;"]), ("abc", []), ("cba", [])])
def test_cancelled_items_leave_and_the_rest_go_on_time(api, simulation, bodies, cancelled, expected):
    add_workflow(api, GATHER, DIGEST_BELL)
    trigger_each(api, simulation, "abc")

    assert [cancel(api, key) for key in cancelled] == [1] * len(cancelled)
    simulation.run(seconds=565)
    assert bodies() == []
    simulation.run(seconds=10)

    assert bodies() == expected


@pytest.mark.parametrize(("cancelled", "expected"), [("a", ["b;c;"]), ("c", ["a;b;"]), ("ab", ["c;"]), ("abc", [])])
def test_items_can_be_cancelled_after_the_close_too(api, simulation, bodies, cancelled, expected):
    add_workflow(api, GATHER, PAUSE, DIGEST_BELL)
    trigger_each(api, simulation, "abc")
    simulation.run(seconds=700)

    assert [cancel(api, key) for key in cancelled] == [1] * len(cancelled)
    simulation.run(seconds=165)
    assert bodies() == []
    simulation.run(seconds=10)

    assert bodies() == expected
    assert "waiting" not in {run["status"] for run in runs(api)}


def test_a_full_digest_closes_at_once_and_a_cancelled_item_makes_room(api, simulation, bodies):
    add_workflow(api, GATHER | {"maxItems": 3}, DIGEST_BELL)
    trigger_each(api, simulation, "ab")
    cancel(api, "a")

    for text in "cdefgh":
        trigger(api, text)
    simulation.work()
    assert sorted(bodies()) == ["b;c;d;", "e;f;g;"]
    simulation.run(seconds=601)

    assert bodies()[2:] == ["h;"]


def test_a_digest_closes_when_its_items_reach_their_limit_in_bytes(api, simulation, bodies):
    add_workflow(api, GATHER, DIGEST_BELL)

    for text in "abcdef":
        trigger(api, text, data={"attached": "x" * 60_000})
    simulation.run(seconds=601)

    assert bodies() == ["a;b;c;d;e;", "f;"]


def test_with_first_at_once_only_the_later_ones_wait(api, simulation, bodies):
    add_workflow(api, GATHER | {"firstAtOnce": True}, DIGEST_BELL)

    trigger_each(api, simulation, "abc")
    assert bodies() == ["a;"]
    simulation.run(seconds=575)
    trigger_each(api, simulation, "d")
    simulation.run(seconds=601)

    assert bodies() == ["a;", "b;c;", "d;"]


def test_continuing_any_item_closes_its_digest(api, simulation, bodies):
    add_workflow(api, GATHER, DIGEST_BELL)
    trigger_each(api, simulation, "ab")
    path = f"/runs/{runs(api)[1]['id']}/continue"

    assert api.post(path).status_code == 200
    trigger(api, "c")
    simulation.work()

    assert (bodies(), api.post(path).status_code) == (["a;b;"], 409)


@pytest.mark.parametrize(("cancelled", "title"), [("", "Comments"), ("a", "New")])
def test_an_open_digest_spans_an_edit_and_keeps_its_oldest_runs_version(api, simulation, cancelled, title):
    put(api, "/templates/new", {"feed": {"title": "New", "body": "{{ digest.count }}"}})
    add_workflow(api, GATHER, DIGEST_BELL)
    trigger_each(api, simulation, "a")
    add_workflow(api, PAUSE | {"seconds": 1}, GATHER | {"seconds": 5000}, DIGEST_BELL | {"template": "new"})
    trigger_each(api, simulation, "bc")

    for key in cancelled:
        cancel(api, key)
    simulation.run(seconds=575)

    assert Reader(api).titles() == [title]
    assert [run["version"] for run in runs(api)] == [1, 2, 2]


def test_runs_that_wait_through_an_edit_end_on_their_own_versions(api, simulation):
    put(api, "/templates/new", {"feed": {"title": "New"}})
    add_workflow(api, PAUSE, BELL)
    trigger_each(api, simulation, ["waiting"])
    trigger(api, "not fanned out")

    add_workflow(api, BELL | {"template": "new"})
    trigger(api)
    simulation.run(seconds=301)

    assert Reader(api).titles()[::-1] == ["New", "waiting", "not fanned out"]


def test_items_pass_singly_into_a_later_digest(api, simulation, bodies):
    by_thread = {"id": "again", "type": "digest", "seconds": 3600, "key": "data.thread"}
    add_workflow(api, GATHER, by_thread, DIGEST_BELL)
    for text, thread in ("a", 1), ("b", 2), ("c", 1):
        trigger(api, text, data={"thread": thread}, cancellationKey=text)
    simulation.run(seconds=700)
    trigger(api, "d", data={"thread": 1})

    assert cancel(api, "a") == 1
    simulation.run(seconds=3600)

    assert sorted(bodies()) == ["b;", "c;d;"]


@pytest.mark.parametrize(("read", "mails"), [("", 1), ("a", 1), ("bc", 1), ("abc", 0)])
def test_the_digest_is_mailed_unless_every_item_was_read(api, simulation, smtp, read, mails):
    api.post("/providers", smtp.provider)
    add_workflow(api, BELL, GATHER, DIGEST_MAIL | {"from": "shop@shop.example", "if": "steps.bell.read == false"})
    first, *_ = trigger_each(api, simulation, "abc")
    reader = Reader(api)

    for item in reader.items():
        if item["title"] in read:
            reader.post(f"/me/feed/{item['id']}/read")
    simulation.run(seconds=600)

    assert [mail.message["Subject"] for mail in smtp.received] == ["3 comments"] * mails
    assert step(run_of(api, first), "mail")["status"] == ("completed" if mails else "skipped")


def test_a_wait_after_a_digest_ends_when_its_last_item_is_read(api, simulation):
    seen = {"id": "seen", "type": "wait", "step": "bell", "for": "read", "seconds": 3600}
    add_workflow(api, BELL, GATHER, seen)
    first, _ = trigger_each(api, simulation, "ab")
    simulation.run(seconds=600)
    reader, states = Reader(api), []

    for item in reader.items()[::-1]:
        reader.post(f"/me/feed/{item['id']}/read")
        simulation.work()
        states.append(run_of(api, first)["status"])

    assert states == ["waiting", "completed"]


def test_a_skipped_digest_leaves_a_digest_of_one(api, simulation, bodies):
    add_workflow(api, GATHER | {"if": "data.urgent != true"}, DIGEST_BELL)

    trigger(api, "a")
    trigger(api, "b", data={"urgent": True})
    simulation.work()

    assert bodies() == ["b;"]


def test_a_digest_that_fails_keeps_its_items_for_a_retry(api, simulation, bodies):
    add_workflow(api, GATHER, DIGEST_BELL)
    saved = api.get("/templates/comments").data["feed"]
    api.delete("/templates/comments")
    first, _ = trigger_each(api, simulation, "ab")
    simulation.run(seconds=600)
    assert run_of(api, first)["errorCode"] == "no_template"

    put(api, "/templates/comments", {"feed": saved})
    api.post("/workflows/flow/retry")
    simulation.work()

    assert bodies() == ["a;b;"]


def test_a_throttle_lets_a_count_pass_in_any_period_for_each_key(api, simulation):
    add_workflow(api, {"id": "few", "type": "throttle", "count": 2, "seconds": 100, "key": "data.alert"}, BELL)

    for text, alert, pause in ("a", 1, 60), ("b", 1, 0), ("c", 1, 0), ("d", 2, 50), ("e", 1, 0), ("f", 1, 0):
        trigger(api, text, data={"alert": alert})
        simulation.work()
        simulation.time += timedelta(seconds=pause)

    assert Reader(api).titles()[::-1] == list("abde")
    reasons = [step(run, "few")["reason"] for run in runs(api, "status=throttled")]
    assert reasons == ["2 runs have passed in the last 100 seconds"] * 2


@pytest.mark.parametrize("after", [[], [PAUSE]])
@pytest.mark.parametrize(("cancelled", "expected"), [("abc", []), ("cab", []), ("ac", ["a;b;c;"])])
def test_a_digest_that_has_not_left_is_stopped_with_its_last_item(api, simulation, bodies, after, cancelled, expected):
    add_workflow(api, GATHER, DIGEST_BELL, *after)
    pause = api.post("/pauses", {"channel": "feed"}).data
    trigger_each(api, simulation, "abc")
    simulation.run(seconds=600)

    counts = [cancel(api, key) for key in cancelled]
    api.delete(f"/pauses/{pause['id']}")
    simulation.work()

    assert (bodies(), counts) == (expected, ([1, 1, 1] if after else [0, 0, 1])[: len(cancelled)])
    assert ({run["status"] for run in runs(api)} == {"cancelled"}) == (not expected)


def test_a_digest_that_is_too_long_for_a_short_message_is_cut(api, simulation, bodies):
    add_workflow(api, GATHER, DIGEST_BELL)

    for letter in "abc":
        trigger(api, letter * 900)
    simulation.run(seconds=601)

    [body] = bodies()
    assert (len(body), body[-3:]) == (2000, "cc…")


def test_an_item_that_does_not_render_is_named_and_every_items_trigger_can_retry(api, simulation, bodies):
    add_workflow(api, GATHER, DIGEST_BELL)
    first, bad, last = trigger(api, "a"), trigger(api, None, cancellationKey="bad"), trigger(api, "c")
    simulation.run(seconds=601)

    assert f"in the item of the run {run_of(api, bad)['id']}" in run_of(api, first)["errorMessage"]
    assert api.get(f"/triggers/{last}").data["status"] == "failed"
    cancel(api, "bad")
    assert api.post(f"/triggers/{last}/retry").data == {"count": 1}
    simulation.work()

    assert (bodies(), api.get(f"/triggers/{last}").data["status"]) == (["a;c;"], "completed")


def test_an_item_that_was_sent_to_a_sensitive_version_makes_its_digest_sensitive(api, simulation):
    add_workflow(api, GATHER, DIGEST_BELL)
    first = trigger(api, "a")
    add_workflow(api, GATHER, DIGEST_BELL | {"sensitive": True})
    trigger(api, "s3cret")

    simulation.run(seconds=601)

    assert api.job(step(run_of(api, first), "summary")["jobId"])["sensitive"]


def test_a_cancellation_takes_large_digests_a_few_at_a_time_and_misses_none(api, simulation, bodies, monkeypatch):
    monkeypatch.setattr("workflows.changes.BATCH_ITEMS", 3)
    add_workflow(api, GATHER, DIGEST_BELL)
    people = [{"id": f"user-{number}"} for number in range(5)]
    for text in "ab":
        trigger(api, text, to=people, cancellationKey=text)
    simulation.work()

    assert cancel(api, "a") == 5
    simulation.run(seconds=601)

    assert [bodies(person["id"]) for person in people] == [["b;"]] * 5


def test_cancelling_one_item_of_a_digest_that_has_been_made_says_what_it_stopped(api, simulation):
    add_workflow(api, BELL, GATHER, DIGEST_BELL)
    api.post("/pauses", {"channel": "feed"})
    _, item = trigger_each(api, simulation, "ab")
    simulation.run(seconds=600)

    reply = api.post(f"/runs/{run_of(api, item)['id']}/cancel")

    assert (reply.status_code, reply.body["error"].startswith("Its own unsent messages are cancelled")) == (409, True)
    assert (run_of(api, item)["status"], step(run_of(api, item), "bell")["status"]) == ("digested", "cancelled")
