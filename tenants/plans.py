"""The plans, and what each allows."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Plan:
    """What a plan allows. None means no limit."""

    name: str
    sends_per_minute: int | None = None
    reads_per_minute: int | None = None
    jobs_per_month: int | None = None
    uncounted_channels: frozenset[str] = frozenset()
    history_days: int | None = None
    chooses_priority: bool = True
    own_providers: bool = True


FREE = Plan("free", 5, 1200, 100, history_days=14, chooses_priority=False, own_providers=False)
INDIE = Plan("indie", 50, 3000, 4000, uncounted_channels=frozenset({"email"}), history_days=90)
STARTUP = Plan("startup", 200, 6000, 15000, uncounted_channels=frozenset({"email"}))
UNLIMITED = Plan("unlimited")

PLANS = {plan.name: plan for plan in (FREE, INDIE, STARTUP, UNLIMITED)}


def rank(plan: str) -> int:
    """Return a number that is higher for a plan that allows more."""
    return list(PLANS).index(plan)
