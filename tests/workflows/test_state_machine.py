"""Triggers, cancels, edits and reads through the API, in any order, beside a model of what each run must do."""

from collections import Counter
from datetime import datetime, timedelta
from itertools import count

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from jobs.channels import Caller
from tests.support.feeds import Reader
from tests.support.people import add_subscriber, put
from tests.support.workflows import ITEMS, add_workflow, cancel, runs, statuses, trigger
from tests.workflows.model import Model
from workflows.reports import counts_by_step

# Every duration is a multiple of 20 seconds, and each action has a tick of its own within those 20. The throttles and
# the second digest are out of step with the rest. So no two things whose order matters fall due together.
TICK = 0.05
MAX_RUNS = 30  # So that their messages fit on a page.
ANY = st.integers(0, 20)
PAUSE = {"id": "pause", "type": "delay", "seconds": 160}


def optional(strategy):
    return strategy | st.none()


def digests(step_id, *seconds):
    always = {"id": st.just(step_id), "type": st.just("digest"), "seconds": st.sampled_from(seconds)}
    options = {"key": st.just("data.thread"), "maxItems": st.integers(2, 4), "firstAtOnce": st.just(True)}
    return st.fixed_dictionaries(always, optional=options)


def throttles(step_id, *counts):
    return st.sampled_from([{"id": step_id, "type": "throttle", "count": each, "seconds": 420} for each in counts])


def feed(step_id, **fields):
    return {"id": step_id, "type": "feed", "template": step_id} | fields


def wait_for(step_id):
    return {"id": "seen", "type": "wait", "step": step_id, "for": "read", "seconds": 80}


WORKFLOWS = st.tuples(
    st.none() | throttles("limit", 3, 5),
    st.just(feed("bell")),
    digests("first", 320, 480),
    st.sampled_from([[feed("summary"), wait_for("summary")], [wait_for("bell")], [feed("summary")], []]),
    optional(st.just(PAUSE)),
    optional(throttles("cap", 2, 1)),
    optional(digests("second", 200, 520)),
    st.sampled_from([feed("last", **{"if": "steps.bell.read == false"}), feed("last")]),
).map(lambda parts: [step for part in parts if part for step in (part if isinstance(part, list) else [part])])
TRIGGERS = st.tuples(st.sampled_from([[0], [0], [0], [1], [0, 1]]), st.integers(1, 2), st.sampled_from("abcdef"))


class Workflows(RuleBasedStateMachine):
    examples = count()

    def __init__(self, api, simulation):
        super().__init__()
        self.api, self.simulation, self.start = api, simulation, simulation.time
        self.name, self.model = f"flow-{next(self.examples)}", Model()
        self.people = [add_subscriber(api, f"{name}-{self.name}")["id"] for name in ("ada", "lin")]
        self.feeds, self.run_ids = {}, {}

    def teardown(self):
        self.api.delete(f"/workflows/{self.name}?cancelRuns=true")

    def seconds_until(self, moment):
        return moment - (self.simulation.time - self.start).total_seconds()

    def tick(self):
        self.model.pass_time(TICK)
        self.simulation.skip(seconds=self.seconds_until(self.model.now))

    def pick(self, index, wanted):
        """Return one of the runs that are `wanted`, or any run if none is."""
        found = list(filter(wanted, self.model.runs)) or self.model.runs
        return found[index % len(found)]

    @initialize(steps=WORKFLOWS, triggers=st.lists(TRIGGERS, min_size=3, max_size=5))
    def begin(self, steps, triggers):
        self.edit(steps)
        self.trigger(triggers)

    @rule(steps=WORKFLOWS)
    def edit(self, steps):
        self.model.edit(steps, add_workflow(self.api, *steps, name=self.name)["version"])

    @precondition(lambda self: len(self.model.runs) < MAX_RUNS)
    @rule(triggers=st.lists(TRIGGERS, min_size=1, max_size=3))
    def trigger(self, triggers):
        for people, thread, key in triggers:
            self.tick()
            for run in self.accept(people, thread, key):
                self.model.advance(run)
            self.simulation.work()

    def accept(self, people, thread, key):
        text, to = str(len(self.model.runs)), [self.people[each] for each in people]
        trigger_id = trigger(self.api, text, to=to, name=self.name, data={"thread": thread}, cancellationKey=key)
        return [self.model.add_run(trigger_id, person, text, thread, key) for person in to]

    @rule(key=st.sampled_from("abcdef"), only=st.sampled_from([None, 0, 1]), unmade=st.booleans())
    def cancel_by_key(self, key, only, unmade):
        """With `unmade`, there is also a trigger that no worker has seen yet."""
        self.tick()
        new = self.accept([0, 1], 1, key) if unmade and len(self.model.runs) < MAX_RUNS else []
        people = self.people if only is None else [self.people[only]]
        theirs = [run for run in self.model.runs if run.key == key and run.person in people and not run.finished]
        assert cancel(self.api, key, name=self.name, **{} if only is None else {"subscribers": people}) == len(theirs)
        self.model.cancel(theirs)
        for run in new:
            if run not in theirs:
                self.model.advance(run)
        self.simulation.work()

    @rule(index=ANY, carrier=st.booleans())
    def cancel_one(self, index, carrier):
        self.tick()
        run = self.pick(index, lambda run: not run.finished and (len(run.items) > 1 or not carrier))
        assert self.api.post(f"/runs/{self.run_ids[run]}/cancel").status_code == (409 if run.finished else 200)
        self.model.cancel([] if run.finished else [run])
        self.simulation.work()

    @rule(index=ANY)
    def continue_one(self, index):
        self.tick()
        run = self.pick(index, lambda run: run.status == "waiting")
        can = run.status == "waiting"
        assert self.api.post(f"/runs/{self.run_ids[run]}/continue").status_code == (200 if can else 409)
        if can:
            self.model.end_wait(run)
        self.simulation.work()

    @rule(index=ANY, everything=st.booleans())
    def read(self, index, everything):
        """Read the newest message of a run, or all those of the runs that it speaks for."""
        run = self.pick(index, lambda run: run.status == "waiting")
        messages = [each for item in (run.items if everything else [run]) for each in item.messages.values()]
        for message in messages if everything else messages[-1:]:
            if not message.read:
                self.read_message(self.model.messages.index(message))

    def read_message(self, index):
        self.tick()
        message = self.model.messages[index]
        item_id = self.feeds[message.person][message.title, message.body]
        assert Reader(self.api, message.person).post(f"/me/feed/{item_id}/read").status_code == 200
        self.model.read(message)
        self.simulation.work()

    @rule(seconds=st.sampled_from([340, 60, 100, 180, 500]))
    def let_time_pass(self, seconds):
        self.model.pass_time(seconds + TICK)
        self.simulation.run(seconds=self.seconds_until(self.model.now))

    @invariant()
    def check(self):
        self.each_person_has_each_message_once()
        self.each_run_is_where_the_model_says()
        self.the_counts_by_step_agree_with_the_runs()

    def each_person_has_each_message_once(self):
        for person in self.people:
            items = Reader(self.api, person).items("limit=100")
            expected = [(each.title, each.body) for each in self.model.messages if each.person == person]
            assert sorted((item["title"], item["body"]) for item in items) == sorted(expected)
            self.feeds[person] = {(item["title"], item["body"]): item["id"] for item in items}

    def each_run_is_where_the_model_says(self):
        shown = {(run["triggerId"], run["subscriber"]): run for run in runs(self.api, f"workflow={self.name}")}
        assert len(shown) == len(self.model.runs)
        self.run_ids = {run: shown[run.trigger_id, run.person]["id"] for run in self.model.runs}
        for run in self.model.runs:
            actual = shown[run.trigger_id, run.person]
            assert (actual["status"], actual["version"]) == (run.status, run.version), run
            assert actual.get("digestRunId") == self.run_ids.get(run.carrier), run
            taken = {name: status for name, status in statuses(actual).items() if name in run.taken}
            assert taken == {name: run.taken[name].replace("queued", "completed") for name in taken}, run
            waits = [datetime.fromisoformat(each["until"]) for each in actual["steps"] if each["status"] == "waiting"]
            expected = [run.until] if run.status == "waiting" else []
            assert [(each - self.start) / timedelta(seconds=1) for each in waits] == pytest.approx(expected, abs=TICK)

    def the_counts_by_step_agree_with_the_runs(self):
        counts = counts_by_step(Caller(self.api.tenant, test=False), self.name)
        flat = {(name, status): number for name, each in counts.items() for status, number in each.items()}
        assert flat == Counter(pair for run in self.model.runs for pair in run.taken.items())


@pytest.fixture
def machine(api, simulation):
    """Return a function that starts an example."""
    for name, body in ("bell", "{{ data.text }};"), ("summary", ITEMS), ("last", ITEMS):
        put(api, f"/templates/{name}", {"feed": {"title": name, "body": body}})
    return lambda: Workflows(api, simulation)


def test_runs_do_only_what_the_model_says(machine):
    run_state_machine_as_test(seed(1)(machine), settings=QUICK)


FIRST = {"id": "first", "type": "digest", "seconds": 320}
SECOND = {"id": "second", "type": "digest", "seconds": 200, "key": "data.thread"}
CLOSE = ("let_time_pass", 340)
# Examples that a short run seldom meets: the steps between `bell` and `last`, and what follows three triggers.
RARE = {
    "a digest passes from run to run during a delay": (
        [FIRST, PAUSE, SECOND],
        [CLOSE, ("cancel_one", 0, True), ("cancel_one", 0, True), CLOSE, CLOSE],
    ),
    "the carrier goes on at once from a second digest": ([FIRST, SECOND | {"firstAtOnce": True}], [CLOSE, CLOSE]),
    "a read ends the wait of a run that took over": (
        [FIRST, feed("summary"), wait_for("summary")],
        [CLOSE, ("cancel_one", 0, True), ("read_message", 3)],
    ),
    "the only unread item is cancelled": (
        [FIRST, wait_for("bell")],
        [CLOSE, ("read_message", 0), ("read_message", 1), ("cancel_one", 2, False)],
    ),
    "the only unread item carried the digest": (
        [FIRST, wait_for("bell")],
        [CLOSE, ("read_message", 1), ("read_message", 2), ("cancel_one", 0, True)],
    ),
    "a carrier and its heir are cancelled together": (
        [FIRST, wait_for("bell")],
        [CLOSE, ("cancel_by_key", "a", None, False), CLOSE],
    ),
}


@pytest.mark.parametrize(("steps", "actions"), RARE.values(), ids=RARE)
def test_runs_follow_the_model_in_rare_cases(machine, steps, actions):
    state = machine()
    state.begin([feed("bell"), *steps, feed("last")], [([0], 1, "a"), ([0], 2, "a"), ([0], 2, "b")])
    state.check()
    for name, *arguments in actions:
        getattr(state, name)(*arguments)
        state.check()


QUICK = settings(
    database=None,
    deadline=None,
    phases=[Phase.generate],  # Shrinking a failure would take many minutes.
    max_examples=6,
    stateful_step_count=15,
    suppress_health_check=list(HealthCheck),
)
