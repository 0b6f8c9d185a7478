"""Finds a caller's jobs."""

from uuid import UUID

from django.db.models import QuerySet, Value
from django.db.models.expressions import RawSQL

from jobs.channels import CHANNELS, Caller, event_channels
from jobs.metadata import with_metadata
from jobs.models import (
    COMMON_DESTINATIONS,
    FOR_A_CONSUMER,
    HAS_OWN_DESTINATION,
    IN_A_CAMPAIGN,
    INBOX,
    IS_A_FAILURE,
    OF_AN_EVENT,
    STATES_BY_STATUS,
    Job,
    Recipient,
    State,
    destination_of,
    endpoint_id_in,
)
from jobs.pauses import destination_named
from notifykit.core.api.fields import Fields
from notifykit.core.errors import NotFound
from notifykit.core.ids import first_id_at

MAX_DESTINATIONS_APART = 10  # The newest jobs of each are a query. Those of more are sorted together.
LABEL_FILTERS = {"consumer", "endpointId", "eventType"}
JOINED_FILTERS = {"recipient", "recipientStatus", "metadata"}  # These are answered from other tables.


def jobs_of(caller: Caller) -> QuerySet[Job]:
    # For a plain bool Django writes "NOT test", which stops SQLite from using the rest of an index.
    return Job.objects.filter(tenant=caller.tenant, test=Value(caller.test))


def find_job(caller: Caller, job_id: str | UUID) -> Job:
    try:
        return jobs_of(caller).get(id=UUID(str(job_id)))
    except (ValueError, Job.DoesNotExist):
        raise NotFound("There is no job with this id. Live keys and test keys each see only their own.") from None


def search_jobs(caller: Caller, filters: Fields) -> QuerySet[Job]:
    """Return the jobs that match the filters. `since` is included and `until` is not.

    `destination` is one that `destination_to_find` has returned. `hideCancelled` leaves out the cancelled jobs, and
    `onlyFailures` all but the failed jobs that were not stopped.
    """
    jobs = jobs_of(caller)
    if names_events(filters):
        jobs = matching_events(jobs, caller, filters)
    else:
        if "type" in filters:
            jobs = jobs.filter(channel=filters["type"])
        if "destination" in filters:
            jobs = sent_to(jobs, caller, filters["destination"])
    if filters.get("hideCancelled"):
        jobs = jobs.exclude(state=State.CANCELLED)
    if "status" in filters:
        states = STATES_BY_STATUS[filters["status"]]
        jobs = jobs.filter(state=states[0]) if len(states) == 1 else jobs.filter(state__in=states)
    if filters.get("onlyFailures"):
        jobs = jobs.filter(IS_A_FAILURE)
    if "campaign" in filters:
        jobs = jobs.filter(IN_A_CAMPAIGN, campaign=filters["campaign"])
    if "recipient" in filters:
        text = filters["recipient"]
        keys = {channel.address_in(text) or text for channel in CHANNELS.values()}
        if "@" in text:  # It may be an address that is no longer valid. In other text, such as an id, case counts.
            keys.add(text.lower())
        jobs = jobs.filter(id__in=Recipient.objects.filter(key__in=keys).values("job_id"))
    if "recipientStatus" in filters:
        jobs = jobs.filter(id__in=Recipient.objects.filter(status=filters["recipientStatus"]).values("job_id"))
    if "destinations" in filters:
        jobs = jobs.filter(destination__in=filters["destinations"])
        if filters.get("status", "completed") == "completed":  # The index of any other status is the shorter way.
            jobs = jobs.filter(HAS_OWN_DESTINATION)
    if "paths" in filters:
        jobs = jobs.filter(path__in=filters["paths"])
    if "since" in filters:
        jobs = jobs.filter(id__gte=first_id_at(filters["since"]))
    if "until" in filters:
        jobs = jobs.filter(id__lt=first_id_at(filters["until"]))
    if "errorCode" in filters:
        jobs = jobs.filter(error_code=filters["errorCode"])
    if filters.get("metadata"):
        jobs = with_metadata(jobs, caller, filters["metadata"])
    return jobs


def names_events(filters: Fields) -> bool:
    return bool(filters.keys() & LABEL_FILTERS or endpoint_id_in(filters.get("destination", "")))


def matching_events(jobs: QuerySet[Job], caller: Caller, filters: Fields) -> QuerySet[Job]:
    """Apply the labels, `destination` and `type`, using only columns that one index has.

    That index is the consumer's, or else the event type's, or else the destination's.
    """
    endpoint_ids = [UUID(str(filters["endpointId"]))] if "endpointId" in filters else []
    if "type" in filters and filters["type"] not in event_channels():
        return jobs.none()
    if endpoint_id := endpoint_id_in(filters.get("destination", "")):
        endpoint_ids.append(endpoint_id)
    elif "destination" in filters and not (caller.test and filters["destination"] == INBOX):
        return jobs.none()
    if "consumer" in filters:
        jobs = jobs.filter(FOR_A_CONSUMER, consumer=filters["consumer"])
        if "eventType" in filters:
            # Given the type itself, PostgreSQL may walk the type's index, and read other consumers' jobs on the way.
            jobs = jobs.filter(event_type=RawSQL("SELECT %s", [filters["eventType"]]))
    elif "eventType" in filters:
        jobs = jobs.filter(OF_AN_EVENT, event_type=filters["eventType"])
    for endpoint_id in endpoint_ids:
        # A test job's destination is the inbox, but a tenant's test jobs are few enough to read.
        if caller.test or filters.keys() & {"consumer", "eventType"}:
            jobs = jobs.filter(endpoint_id=endpoint_id)
        else:
            jobs = sent_to(jobs, caller, destination_of(endpoint_id))
    return jobs


def sent_to(jobs: QuerySet[Job], caller: Caller, destination: str) -> QuerySet[Job]:
    if caller.test:
        return jobs if destination == INBOX else jobs.none()
    if destination not in COMMON_DESTINATIONS:
        return jobs.filter(HAS_OWN_DESTINATION, destination=destination)
    if destination == INBOX:
        return jobs.none()
    # These are in no index, but their channels are.
    channels = [name for name, channel in CHANNELS.items() if channel.destination_named(destination, caller.tenant.id)]
    return jobs.filter(channel__in=channels, destination=destination)


def destination_to_find(caller: Caller, text: str) -> str:
    """Return the destination that a filter means: one that a job shows, or one that a pause would take.

    A job keeps its destination after the providers in it are removed. Raise `Invalid` for any other text.
    """
    if text.lower() in COMMON_DESTINATIONS:
        return text.lower()
    for shown in text, text.upper():  # Providers' names are stored in upper case.
        if sent_to(jobs_of(caller), caller, shown).order_by("-test", "-id").values_list("id").first():
            return shown
    return destination_named(text, "", caller.tenant)


def filter_for_text(caller: Caller, text: str) -> Fields:
    """Return the filter for the text of a search box: a campaign if it names one, or else a recipient."""
    in_campaign = search_jobs(caller, {"campaign": text}).order_by("state", "id").values_list("id")
    return {"campaign" if in_campaign.first() else "recipient": text}


def newest_first_order(filters: Fields) -> tuple[str, ...]:
    """Return the order in which to ask for the ids of a search's jobs."""
    # Ordered by id alone, PostgreSQL would walk the primary key and read every row on the way.
    return ("-id",) if filters.keys() & JOINED_FILTERS else ("-test", "-id")


def newest_jobs(caller: Caller, filters: Fields, limit: int, *, before: UUID | None = None) -> list[Job]:
    """Return the newest jobs that match. They are found from indexes alone, however rare or old they are."""
    jobs, order = search_jobs(caller, filters), newest_first_order(filters)
    if before:
        jobs = jobs.filter(id__lt=before)
    if filters.keys() & JOINED_FILTERS:
        return list(jobs.order_by(*order)[:limit])
    parts = [jobs]
    if 1 < len(filters.get("destinations", ())) <= MAX_DESTINATIONS_APART:
        parts = [jobs.filter(destination=destination) for destination in filters["destinations"]]
    if "campaign" in filters or ("status" in filters and not names_events(filters)):
        # Their indexes list one state's jobs in order, but not those of several.
        states = STATES_BY_STATUS[filters["status"]] if "status" in filters else tuple(State)
        parts = [jobs.filter(state=state) for state in states]
    ids = [id for part in parts for id in part.order_by(*order).values_list("id", flat=True)[:limit]]
    return list(Job.objects.filter(id__in=sorted(ids)[-limit:]).order_by("-id"))
