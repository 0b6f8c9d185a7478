"""A tenant's `onlyDeliverTo`: the addresses, numbers, domains and hosts that its live jobs may reach.

`jobs.engine.sending` enforces it as each job is about to be sent, and captures the rest in the test inbox. A job that
is expected to be captured waits in a window apart from its destination's, so that trouble there does not hold it.
"""

import re
from collections.abc import Collection, Generator, Mapping, Sequence
from uuid import UUID

from django.db import transaction
from django.db.models import F, Q, QuerySet, Value
from django.db.models.functions import Concat
from django.utils import timezone

from jobs import chores
from jobs.channels import CHANNELS, Allowlist, Caller
from jobs.engine.transitions import lock_and_reload
from jobs.models import INBOX_WINDOW, PENDING, Job, State
from jobs.recipients import owed_by_job
from jobs.search import jobs_of
from jobs.tickets import wake_workers
from notifykit.core.db.batches import batches_of_ids
from notifykit.core.errors import Forbidden
from notifykit.core.net.guard import BadUrl, parse_url
from tenants.keys import clear_caches
from tenants.lifecycle import read_tenant
from tenants.models import Tenant

REROUTING = "reroute_waiting_jobs"  # The name of the chore.
MAX_ENTRIES = 200
MAX_ENTRY_LENGTH = 2000  # As it is typed, which may be as a URL.
LIKE_A_PHONE_NUMBER = re.compile(r"\+[0-9 ().-]+|\(?[0-9]+[ ()-][0-9 ()-]+")
WRITTEN_PORT = re.compile(r"[^/]*//[^/?]*:[0-9]+(?:[/?]|\Z)")


def normalize_entry(text: str) -> str:
    """Return an address, a name or `name:port` in its one spelling.

    Raise a `ValueError` whose text completes a sentence that starts with the entry's place in the list.
    """
    if len(text) > MAX_ENTRY_LENGTH:
        raise ValueError(f"must be at most {MAX_ENTRY_LENGTH:,} characters")
    text = re.sub(r"(?i)\Amailto:", "", text.strip())
    if re.match(r"(\w+://|@)?[*.]", text):
        raise ValueError("cannot be a wildcard. Give a domain alone for everyone at it, and list each subdomain")
    for channel in CHANNELS.values():
        if "://" not in text and (address := channel.address_in(text)):
            return address
    if LIKE_A_PHONE_NUMBER.fullmatch(text):  # Or 202-555-0123 would be taken for a host.
        raise ValueError("must be one whole phone number with its country code, as in +44 7400 123456")
    if re.search(r"\s|\A[^/]*[,;]|[,;]\w+://", text):
        raise ValueError("must be one valid address, domain or host. Give each of several as an entry of its own")
    if "://" not in text and "@" in text[1:].partition("/")[0]:
        raise ValueError("is not a valid address. For everyone at a domain, give the domain alone")
    return normalize_host(text.removeprefix("@"))


def normalize_host(text: str) -> str:
    if re.fullmatch(r"[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*", text):
        text = f"[{text}]"
    if re.fullmatch(r"[0-9]*|[0-9.]+/[0-9]+", text):  # Either would be read as one IP address.
        raise ValueError("must be an address, a domain or one host, and not a number or a network")
    try:
        target = parse_url(text if "://" in text else f"https://{text}")
    except BadUrl as error:
        raise ValueError(str(error)) from None
    host = target.origin.bracketed_host.removesuffix(".")
    return f"{host}:{target.origin.port}" if WRITTEN_PORT.match(target.url) else host


@transaction.atomic
def set_allowlist(tenant: Tenant, entries: Sequence[str] | None) -> None:
    """Store normalized entries, or None to deliver to anyone. A worker then reroutes the jobs that are waiting."""
    if tenant.is_platform:
        raise Forbidden("cannot be set for the platform, whose mail must reach every user", field="onlyDeliverTo")
    stored = Tenant.objects.filter(id=tenant.id)
    if entries is None:
        stored.update(allowlist=None, rerouted_up_to=None)
    else:
        stored.update(allowlist=list(dict.fromkeys(entries)), rerouted_up_to=UUID(int=0))
        chores.wake(REROUTING)
    transaction.on_commit(clear_caches)


def allowlist_of(tenant: Tenant | None) -> Allowlist | None:
    return None if tenant is None or tenant.allowlist is None else frozenset(tenant.allowlist)


def targets_of(jobs: Collection[Job], owed: Mapping[UUID, Collection[str]]) -> dict[Job, frozenset[str]]:
    """Return where each job is yet to go: the recipients that it owes or, if it has none at all, its destination."""
    return {job: frozenset(owed.get(job.id, [job.destination])) for job in jobs}


def unlisted(targets: Mapping[Job, frozenset[str]], allowlist: Allowlist) -> dict[Job, frozenset[str]]:
    """Return those of each job's targets that it must not reach."""
    listed = {}
    for tenant_id, channel in {(job.tenant_id, job.channel) for job in targets}:  # They are all one tenant's.
        of_channel = {target for job in targets if job.channel == channel for target in targets[job]}
        listed[channel] = CHANNELS[channel].listed_among(tenant_id, of_channel, allowlist)
    return {job: targets[job] - listed[job.channel] for job in targets}


def wholly_unlisted(targets: Mapping[Job, frozenset[str]], allowlist: Allowlist) -> list[Job]:
    return [job for job, kept in unlisted(targets, allowlist).items() if kept and kept == targets[job]]


def route_new_jobs(recipients: Mapping[Job, Collection[str]], allowlist: Allowlist) -> None:
    """Give the inbox's windows, in memory, to those of a tenant's new jobs that may reach nobody."""
    owed = {job.id: keys for job, keys in recipients.items() if keys}
    for job in wholly_unlisted(targets_of(recipients, owed), allowlist):
        job.window_key = job.destination + INBOX_WINDOW


def reroute(jobs: Collection[Job]) -> None:
    """Move the waiting jobs that may reach nobody to the inbox's windows. The caller has locked them."""
    for tenant_id in {job.tenant_id for job in jobs}:
        live = [job for job in jobs if job.tenant_id == tenant_id and not job.test]
        if (allowlist := allowlist_of(read_tenant(tenant_id))) is None:
            continue
        to_move = wholly_unlisted(targets_of(live, owed_by_job([job.id for job in live])), allowlist)
        moved = Job.objects.filter(id__in=[job.id for job in to_move])
        moved.update(window_key=Concat(F("destination"), Value(INBOX_WINDOW)))
        moved.filter(state__in=(State.HELD, State.BACKOFF)).update(state=State.READY, due_at=timezone.now())
        wake_workers(job.lane for job in to_move)


def tenants_to_reroute() -> QuerySet[Tenant]:
    return Tenant.objects.filter(rerouted_up_to__isnull=False)


def has_jobs_to_reroute() -> bool:
    return tenants_to_reroute().exists()


def reroute_waiting_jobs() -> Generator[None, None, None]:
    """Reroute the jobs that were waiting when their tenant's list changed. Tenants take turns, a batch each."""
    while tenants := list(tenants_to_reroute()):
        for tenant in tenants:
            reroute_next_batch(tenant)
            yield


def reroute_next_batch(tenant: Tenant) -> None:
    pending = Q(state__in=PENDING)
    ids = next(batches_of_ids(jobs_of(Caller(tenant)).filter(pending), after=tenant.rerouted_up_to), [])
    with transaction.atomic():
        unchanged = Tenant.objects.filter(id=tenant.id, rerouted_up_to=tenant.rerouted_up_to)
        is_ours = unchanged.update(rerouted_up_to=ids[-1] if ids else None)  # Another worker may have taken this batch.
        if is_ours:
            reroute(lock_and_reload(list(Job.objects.filter(id__in=ids)), pending))
