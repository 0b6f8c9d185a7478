"""What sends show of a provider: whether it keeps failing, when it is held, and what its tenant must fix."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from django.db import transaction
from django.utils import timezone

from jobs import backoff, destinations, time_limit
from jobs.alerts import alert
from jobs.outcomes import Accepted, Call, Declined, Deferred, Failure, Postponed, Rejected, SenderFault, Throttled
from notifykit.core.api.fields import storable
from providers.base import BAD_KEY, POLICY_REFUSED, QUOTA_SPENT, SENDER_DEFERRED, SENDER_REFUSED
from providers.models import Provider
from recipients.erasure import Person
from tenants.notices import notify_owners

FAILURES_TO_DEMOTE = 3
DECLINES_TO_NOTIFY = 5
PROBE_EVERY = timedelta(seconds=30)
NOTIFY_AGAIN = timedelta(days=1)
MAX_PROBLEMS = 20
ACCOUNT_PROBLEMS = {BAD_KEY, QUOTA_SPENT, "bad_certificate", "blocked_address"}
SENDER_PROBLEM = "sender_refused"  # A problem's code, where the provider does not say that the domain is the cause.
# What a tenant's change of credentials puts right.
HEALTHY: dict[str, object] = {
    "failures": 0,
    "declines": 0,
    "probe_at": None,
    "held_until": None,
    "down_since": None,
    "problems": {},
}


def is_demoted(provider: Provider) -> bool:
    return provider.failures >= FAILURES_TO_DEMOTE


def seconds_held(provider: Provider) -> float:
    return max(0, (provider.held_until - timezone.now()).total_seconds()) if provider.held_until else 0


def status_of(provider: Provider) -> str:
    if provider.problems:
        return "needs_attention"
    return "failing" if is_demoted(provider) else "ok"


def healthy_first(providers: Sequence[Provider]) -> list[Provider]:
    """Move providers that keep failing to the end of the list.

    Now and then one message tries a failing provider in its usual position, to see whether it has recovered. Claiming
    that trial writes to the database.
    """
    healthy, failing = [], []
    for provider in providers:
        if is_demoted(provider) and not take_probe(provider):
            failing.append(provider)
        else:
            healthy.append(provider)
    return healthy + failing


def take_probe(provider: Provider) -> bool:
    """Return True to one caller each time that a demoted provider is due to be tried in its usual place."""
    now = timezone.now()
    if provider.probe_at and provider.probe_at > now:
        return False
    seen, provider.probe_at = provider.probe_at, now + PROBE_EVERY
    with transaction.atomic():  # On SQLite, only a transaction waits its turn to write.
        return bool(Provider.objects.filter(id=provider.id, probe_at=seen).update(probe_at=provider.probe_at))


def update_health(provider: Provider, calls: Sequence[tuple[Call, str]]) -> None:
    """Store what these calls showed. Each comes with its message's origin, and `provider` is as it was before them."""
    if is_untroubled(provider) and all(is_good_sign(call) for call, _ in calls):
        return
    # Calls made with credentials that have since been replaced say nothing of the new ones.
    unchanged = Provider.objects.filter(id=provider.id, changed_at=provider.changed_at)
    current = unchanged.select_for_update(no_key=True).first()
    if current is None:
        return
    before, now = dict(current.problems), timezone.now()
    for call, origin in calls:
        apply_call(current, call, origin, now)
    for subject, problem in current.problems.items():
        if problem != before.get(subject):
            notify_owners_once(current, subject, now)
    current.save(update_fields=[*HEALTHY, "failed_at", "notified"])


def is_untroubled(provider: Provider) -> bool:
    return not (provider.failures or provider.declines or provider.problems or provider.down_since)


def is_good_sign(call: Call) -> bool:
    outcome = call.outcome
    return isinstance(outcome, Accepted | Rejected) or (
        isinstance(outcome, Deferred) and outcome.code != SENDER_DEFERRED
    )


def apply_call(provider: Provider, call: Call, origin: str, now: datetime) -> None:
    outcome = call.outcome
    if isinstance(outcome, Accepted):
        provider.failures, provider.declines, provider.down_since = 0, 0, None
        for subject in "account", origin:
            provider.problems.pop(subject, None)
    elif isinstance(outcome, SenderFault) or outcome.code == SENDER_DEFERRED:
        code = SENDER_REFUSED if outcome.code == SENDER_REFUSED else SENDER_PROBLEM
        note_problem(provider, origin, replace(outcome, code=code), now)
    elif isinstance(outcome, Declined):
        provider.declines = min(provider.declines + 1, DECLINES_TO_NOTIFY)
        if provider.declines == DECLINES_TO_NOTIFY:  # It is no longer likely to be the messages.
            note_problem(provider, origin, replace(outcome, code=POLICY_REFUSED), now)
    elif not isinstance(outcome, Rejected | Deferred | Postponed):
        note_trouble(provider, outcome, call.at, now)


def note_trouble(provider: Provider, failure: Failure, at: datetime, now: datetime) -> None:
    if isinstance(failure, Throttled):
        until = at + (backoff.as_asked(failure.after) if failure.after else backoff.scaled(backoff.SLOW_DOWN))
        provider.held_until = max(until, provider.held_until or until)
    else:
        provider.failures = min(provider.failures + 1, FAILURES_TO_DEMOTE)
        provider.probe_at = now + PROBE_EVERY
    if failure.code in ACCOUNT_PROBLEMS:  # Owners hear of these at once, and of the rest after an hour.
        note_problem(provider, "account", failure, now)
    else:
        provider.down_since, provider.failed_at = provider.down_since or now, now


def note_problem(provider: Provider, subject: str, failure: Failure, now: datetime) -> None:
    has_room = subject == "account" or len(provider.problems) < MAX_PROBLEMS
    if has_room and provider.problems.get(subject, {}).get("code") != failure.code:
        message = storable(failure.reason, 500)
        provider.problems[subject] = {"code": failure.code, "message": message, "since": now.isoformat()}


def notify_owners_once(provider: Provider, subject: str, now: datetime) -> None:
    """Tell owners and the operator of a problem, but at most once a day if it comes and goes."""
    times = {news: datetime.fromisoformat(at) for news, at in provider.notified.items()}
    provider.notified = {news: at.isoformat() for news, at in times.items() if now - at < NOTIFY_AGAIN}
    problem = provider.problems[subject]
    if (news := f"{subject} {problem['code']}") in provider.notified:
        return
    provider.notified[news] = now.isoformat()
    alert(f"{provider.label} cannot send for {provider.tenant} ({problem['code']}): {problem['message']}")
    context = {
        "provider": provider,
        "problem": problem,
        "is_sender": subject != "account",
        "limit": time_limit.limit_in_words(),
    }
    notify_owners(provider.tenant, "providers/problem_email.txt", context)


@transaction.atomic
def report_provider_outages() -> None:
    """Tell owners and the operator of each provider that has been down for an hour, and again when it recovers."""
    down, recovered = destinations.take_outage_changes(Provider.objects.defer("credentials"))
    for provider in recovered:
        alert(f"All clear: {provider.label} is taking {provider.channel} from {provider.tenant} again.")
        notify_owners(provider.tenant, "providers/recovered_email.txt", {"provider": provider})
    for provider in down:
        alert(f"{provider.label} has been down for an hour for {provider.tenant}.")
        context = {"provider": provider, "since": provider.down_since, "limit": time_limit.limit_in_words()}
        notify_owners(provider.tenant, "providers/down_email.txt", context)


@transaction.atomic
def erase_from_problems(person: Person) -> None:
    for provider in person.tenant.providers.order_by("id").select_for_update(no_key=True):
        for problem in provider.problems.values():
            problem["message"] = person.removed_from(problem["message"])
        provider.save(update_fields=["problems"])
