"""What a run's conditions, keys and templates see, read when its step runs."""

from collections.abc import Collection
from functools import cached_property
from uuid import UUID

from content.subscribers import SUBSCRIBER, data_of, encode_subscriber, fields_of
from notifykit.core.api.fields import Fields
from notifykit.core.api.parsing import RawJson
from recipients.models import Subscriber
from recipients.subscribers.data import read_data, write_data
from workflows.audience import Audience
from workflows.changes import Changes
from workflows.conditions import ACTOR, DATA, STEP_FACTS, STEPS, is_true, roots_in, value_at
from workflows.models import Result, Run, StepStatus, Trigger
from workflows.outcomes import Outcome, combined, outcomes_of
from workflows.steps import DIGEST
from workflows.triggers import hashed_key


class Variables:
    """Reads what one batch of runs needs. Whatever one run asks for is loaded for all of them."""

    def __init__(self, changes: Changes) -> None:
        self.changes = changes
        self.stored: dict[UUID, Subscriber] = {}
        self.audiences: dict[UUID, Audience] = {}
        self.items: dict[UUID, Fields] = {}
        self.outcomes: dict[UUID, Outcome] = {}

    def load_subscribers(self, ids: Collection[UUID]) -> None:
        self.stored |= Subscriber.objects.in_bulk(ids)

    def audience_of(self, trigger: Trigger) -> Audience:
        if trigger.id not in self.audiences:
            self.audiences[trigger.id] = Audience.of(trigger)
        return self.audiences[trigger.id]

    def item_of(self, run: Run) -> Fields:
        """Return the `data` and `actor` of a run's trigger."""
        if run.trigger_id not in self.items:
            trigger = self.changes.trigger_of(run)
            self.items[trigger.id] = {DATA: RawJson(trigger.data or "{}"), ACTOR: RawJson(trigger.actor or "null")}
        return self.items[run.trigger_id]

    def person(self, trigger: Trigger, subscriber_id: UUID) -> Subscriber | None:
        """Return one of the loaded subscribers, with a test trigger's changes, or None once they are erased."""
        audience = self.audience_of(trigger) if trigger.test else Audience()
        return audience.subscriber(trigger.tenant_id, subscriber_id, self.stored)

    def outcome_of(self, result: Result | None) -> Outcome:
        if result is None or not result.job_ids:
            return Outcome(result.status if result else StepStatus.SKIPPED, is_lost=True)
        if not self.outcomes.keys() >= set(result.job_ids):
            made = {
                job_id for run in self.changes.runs.values() for each in run.all_results() for job_id in each.job_ids
            }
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

    def results_of(self, step_id: str) -> list[Result | None]:
        """Return an earlier step's result or, if it came before the digest that this run carries, each item's."""
        run = self.run
        earlier = run.workflow.steps[: run.position]
        later = earlier[[step["id"] for step in earlier].index(step_id) :]
        gathered = (run.result_of(step["id"]) for step in later[1:] if step["type"] == DIGEST)
        is_before_digest = any(result and result.status != StepStatus.SKIPPED for result in gathered)
        return [each.result_of(step_id) for each in (self.items if is_before_digest else [run])]

    def outcome_of(self, step_id: str) -> Outcome:
        return combined([self.shared.outcome_of(result) for result in self.results_of(step_id)])

    def values(self, names: Collection[str]) -> Fields:
        """Return those of `data`, `actor`, `steps` and `digest` that are among `names`."""
        values = {name: value for name, value in self.shared.item_of(self.run).items() if name in names}
        if STEPS in names:
            outcomes = {
                step["id"]: self.outcome_of(step["id"]) for step in self.run.workflow.steps[: self.run.position]
            }
            values[STEPS] = {
                name: {fact: getattr(each, fact) for fact in STEP_FACTS} for name, each in outcomes.items()
            }
        if DIGEST in names:
            items = list(map(self.shared.item_of, self.items))
            values[DIGEST] = {"items": items, "count": len(items)}
        return values

    def meets(self, condition: str) -> bool:
        roots = roots_in(condition)
        subscriber = encode_subscriber(self.subscriber) if SUBSCRIBER in roots else ""
        return is_true(condition, write_data(self.values(roots)), subscriber, self.changes.now)

    def step_key(self) -> UUID:
        """Return what the runs that share this digest or throttle have in common. The key 7 is the key "7"."""
        run, step, value = self.run, self.run.step, None
        if "key" in step:
            values = {DATA: read_data(self.trigger.data), ACTOR: read_data(self.trigger.actor)}
            values[SUBSCRIBER] = {**fields_of(self.subscriber), DATA: data_of(self.subscriber)}
            value = value_at(step["key"], values)
        text = value if isinstance(value, str) or value is None else write_data(value)
        return hashed_key(run.tenant_id, run.test, run.name, step["id"], run.subscriber_id, text)
