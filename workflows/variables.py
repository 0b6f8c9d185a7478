"""What a run's conditions, keys and templates see, read when its step runs."""

from collections.abc import Collection
from functools import cached_property
from uuid import UUID

from content.subscribers import SUBSCRIBER, data_of, encode_subscriber, fields_of
from notifykit.core.api.fields import Fields
from notifykit.core.api.parsing import RawJson
from notifykit.core.db.sql import load, placeholders
from recipients.models import Subscriber
from recipients.subscribers.data import read_data, write_data
from workflows.addressees import Addressees
from workflows.changes import Changes
from workflows.conditions import is_true, paths_in_condition
from workflows.models import Result, Run, StepStatus, Trigger
from workflows.outcomes import Outcome, combined, outcomes_of
from workflows.paths import ACTOR, DATA, STEP_FACTS, STEPS, Path, pruned, under, value_at
from workflows.steps import DIGEST
from workflows.triggers import hashed_key

WHOLE_ITEM: frozenset[Path] = frozenset({(DATA,), (ACTOR,)})


class Variables:
    """Reads what one batch of runs needs. Whatever one run asks for is loaded for all of them."""

    def __init__(self, changes: Changes) -> None:
        self.changes = changes
        self.stored: dict[UUID, Subscriber] = {}
        self.addressees: dict[UUID, Addressees] = {}
        self.parts: dict[tuple[UUID, frozenset[Path]], Fields] = {}
        self.words: dict[tuple[UUID, int], set[str]] = {}  # Of the steps that have failed, by version and position.
        self.outcomes: dict[UUID, Outcome] = {}

    def load_subscribers(self, ids: Collection[UUID]) -> None:
        sql = f"SELECT * FROM recipients_subscriber WHERE id IN {placeholders(ids)}"
        self.stored |= {each.id: each for each in load(Subscriber, sql, *ids)} if ids else {}

    def addressees_of(self, trigger: Trigger) -> Addressees:
        if trigger.id not in self.addressees:
            self.addressees[trigger.id] = Addressees.of(trigger)
        return self.addressees[trigger.id]

    def parts_of(self, run: Run, paths: frozenset[Path]) -> Fields:
        """Return as much of its trigger's `data` and `actor` as these paths need. An email's job stores all it gets."""
        if (key := (run.trigger_id, paths)) not in self.parts:
            trigger = self.changes.trigger_of(run)
            texts = {DATA: trigger.data or "{}", ACTOR: trigger.actor or "null"}
            self.parts[key] = {
                name: RawJson(text if () in inner else write_data(pruned(read_data(text), inner)))
                for name, text in texts.items()
                if (inner := under(name, paths))
            }
        return self.parts[key]

    def person(self, trigger: Trigger, subscriber_id: UUID) -> Subscriber | None:
        """Return one of the loaded subscribers, with a test trigger's changes, or None once they are erased."""
        addressees = self.addressees_of(trigger) if trigger.test else Addressees()
        return addressees.subscriber(trigger.tenant_id, subscriber_id, self.stored)

    def outcome_of(self, result: Result | None) -> Outcome:
        if result is None or not result.job_ids:
            return Outcome(result.status if result else StepStatus.SKIPPED, is_lost=True)
        if not self.outcomes.keys() >= set(result.job_ids):
            made = {job_id for run in self.changes.runs.values() for job_id in run.job_ids}
            self.outcomes |= outcomes_of(made - self.outcomes.keys())
        return combined([self.outcomes[job_id] for job_id in result.job_ids])


class RunVariables:
    """One run's view. `data` and `actor` are its own trigger's, even while it carries a digest."""

    def __init__(self, shared: Variables, run: Run, subscriber: Subscriber) -> None:
        self.shared, self.changes, self.run, self.subscriber = shared, shared.changes, run, subscriber

    @cached_property
    def trigger(self) -> Trigger:
        return self.changes.trigger_of(self.run)

    @property
    def items(self) -> list[Run]:
        return self.changes.digest_of(self.run)

    @property
    def is_sensitive(self) -> bool:
        """Whether any trigger that it speaks for was sent to a workflow with a sensitive step."""
        versions = {self.run.workflow, *(self.changes.trigger_of(item).workflow for item in self.items)}
        return any(version.is_sensitive for version in versions)

    def results_of(self, step_id: str) -> list[Result | None]:
        """Return an earlier step's result or, if it came before the digest that this run carries, each item's."""
        before_digest = {step["id"] for step in self.run.workflow.steps[: max(0, self.run.digest_position)]}
        return [each.result_of(step_id) for each in (self.items if step_id in before_digest else [self.run])]

    def outcome_of(self, step_id: str) -> Outcome:
        return combined([self.shared.outcome_of(result) for result in self.results_of(step_id)])

    def values(self, paths: frozenset[Path]) -> Fields:
        """Return as much of `data`, `actor`, `steps` and `digest` as these paths need."""
        values = dict(self.shared.parts_of(self.run, paths))
        if steps := under(STEPS, paths):
            earlier = (step["id"] for step in self.run.workflow.steps[: self.run.position])
            outcomes = {name: self.outcome_of(name) for name in earlier if () in steps or under(name, steps)}
            values[STEPS] = {
                name: {fact: getattr(each, fact) for fact in STEP_FACTS} for name, each in outcomes.items()
            }
        if digest := under(DIGEST, paths):
            items = [] if digest == {("count",)} else [self.shared.parts_of(item, WHOLE_ITEM) for item in self.items]
            values[DIGEST] = {"items": items, "count": len(self.items)}
        return values

    def meets(self, condition: str) -> bool:
        paths = paths_in_condition(condition)
        subscriber = encode_subscriber(self.subscriber) if under(SUBSCRIBER, paths) else ""
        return is_true(condition, write_data(self.values(paths)), subscriber, self.changes.now)

    def step_key(self) -> UUID:
        """Return what the runs that share this digest or throttle have in common. The key 7 is the key "7"."""
        run, step, value = self.run, self.run.step, None
        if "key" in step:
            values = values_of(self.trigger)
            values[SUBSCRIBER] = {**fields_of(self.subscriber), DATA: data_of(self.subscriber)}
            value = value_at(step["key"], values)
        text = value if isinstance(value, str) or value is None else write_data(value)
        return hashed_key(run.tenant_id, run.test, run.name, step["id"], run.subscriber_id, text)


def values_of(trigger: Trigger) -> Fields:
    """Return a trigger's `data` and `actor`, parsed, for following a path."""
    return {DATA: read_data(trigger.data), ACTOR: read_data(trigger.actor)}
