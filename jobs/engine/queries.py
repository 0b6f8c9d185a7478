"""The queries between a ticket and a send, and between a send and its record.

Lanes, campaigns and windows are found by hopping along the two indexes of ready jobs. Unlike SELECT DISTINCT, each hop
skips all the jobs that share a value, so a stream of a million costs as much as a stream of one.
"""

import json
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime, timedelta
from functools import cache
from itertools import chain
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db import connection
from django.db.models import QuerySet
from django.utils import timezone

from jobs.channels import Allowlist
from jobs.models import PATH_MARK, Content, Job, Window
from jobs.options import Lane
from notifykit.core.db.sql import execute, fetch, load, locking, placeholders, select_among

SKIP_LOCKED = "FOR UPDATE SKIP LOCKED"
UNHELD = "off_since IS NULL AND (held_until IS NULL OR held_until <= %s)"
IN_CHANNEL = "tenant_id = %s AND channel = %s"
READY_IN_LANE = "state = 'ready' AND tenant_id = %s AND channel = %s AND priority = %s"

INDEX = ("channel", "priority", "tenant_id", "campaign", "window_key")
INDEX_BY_WINDOW = ("channel", "priority", "tenant_id", "window_key", "campaign")
# Only the first index has this order. Given `window_key` alone, PostgreSQL would filter the second, which is smaller.
BY_CAMPAIGN_ONLY = "window_key, due_at"
PAGE = 50


def pauses(tenant_id: UUID, columns: Sequence[str], *, lock: bool) -> list[tuple[str, ...]]:
    sql = f"SELECT {', '.join(columns)} FROM jobs_pause WHERE tenant_id = %s OR tenant_id IS NULL"
    return fetch(f"{sql} {locking('FOR SHARE')}" if lock else sql, tenant_id)


def lock_unheld_windows(lane: Lane, keys: Collection[str], now: datetime) -> list[Window]:
    return windows_of(lane.tenant_id, lane.channel, keys, f"AND {UNHELD} {locking(SKIP_LOCKED)}", now)


def lock_windows(tenant_id: UUID, channel: str, keys: Collection[str]) -> list[Window]:
    """Lock and return the windows in the order of their ids, so that two callers cannot deadlock."""
    rows, values = select_among("jobs_window", "key", keys, IN_CHANNEL, tenant_id, channel)
    if connection.vendor != "postgresql":
        return load(Window, f"{rows} ORDER BY id", *values)
    # They are read twice, because locks inside the look-up would be taken in the order of the keys.
    sql = f"SELECT * FROM jobs_window WHERE id = ANY(ARRAY(SELECT id FROM ({rows}) AS known)) ORDER BY id FOR UPDATE"
    return load(Window, sql, *values)


def windows_of(tenant_id: UUID, channel: str, keys: Collection[str], more: str = "", *params: object) -> list[Window]:
    sql, values = select_among("jobs_window", "key", keys, f"{IN_CHANNEL} {more}", tenant_id, channel, *params)
    return load(Window, sql, *values)


def lock_free_windows(lane: Lane, keys: Collection[str]) -> list[Window]:
    return windows_of(lane.tenant_id, lane.channel, keys, locking(SKIP_LOCKED))


def answering_windows(lane: Lane, now: datetime, count: int) -> list[str]:
    """Return the keys of the unheld windows that have been answering, and for which the lane has a ready job."""
    sql = f"""
        SELECT key FROM jobs_window AS known WHERE tenant_id = %s AND channel = %s AND answering AND {UNHELD} AND (
            SELECT window_key FROM jobs_job WHERE state = 'ready' AND channel = known.channel AND priority = %s
            AND tenant_id = known.tenant_id AND window_key = known.key ORDER BY campaign LIMIT 1
        ) IS NOT NULL LIMIT %s
    """
    return [key for (key,) in fetch(sql, lane.tenant_id, lane.channel, now, lane.priority, count)]


def mark_parked(window_ids: Collection[int], now: datetime) -> None:
    sql = f"""
        UPDATE jobs_window SET has_parked_jobs = TRUE, held_until = COALESCE(held_until, %s)
        WHERE id IN {placeholders(window_ids)}
    """
    execute(sql, now, *window_ids)


def count_in_flight(lane: Lane, keys: Collection[str]) -> dict[str, int]:
    sql = f"""
        SELECT window_key, COUNT(*) FROM jobs_job WHERE state = 'sending' AND tenant_id = %s AND channel = %s
        AND window_key IN {placeholders(keys)} GROUP BY window_key
    """
    return dict(fetch(sql, lane.tenant_id, lane.channel, *keys))


def lock_ready(lane: Lane, campaign: str, key: str, now: datetime, count: int, *, newest: bool = False) -> list[Job]:
    """Lock and return the oldest of a stream's ready jobs, or the newest."""
    sql = f"""
        SELECT * FROM jobs_job WHERE {READY_IN_LANE}
        AND campaign = %s AND window_key = %s AND (expires_at IS NULL OR expires_at > %s)
        ORDER BY {"due_at DESC, id DESC" if newest else "due_at, id"} LIMIT %s {locking(SKIP_LOCKED)}
    """
    return load(Job, sql, *lane, campaign, key, now, count)


def lock_any_ready(lane: Lane, count: int, **among: Collection[str]) -> list[Job]:
    """Lock and return some ready jobs whose columns have values `among` these. The ORDER BY only picks the index."""
    ready = f"SELECT * FROM jobs_job WHERE {READY_IN_LANE}"
    order = f"campaign, {BY_CAMPAIGN_ONLY}" if "campaign" in among else "window_key"
    if connection.vendor != "postgresql":
        conditions = " ".join(f"AND {column} IN {placeholders(values)}" for column, values in among.items())
        return load(Job, f"{ready} {conditions} ORDER BY {order} LIMIT %s", *lane, *chain(*among.values()), count)
    # Each value is looked up alone. To keep the order, PostgreSQL would test an IN against the lane's whole backlog.
    wanted = ", ".join(f"unnest(%s::text[]) AS wanted_{column}" for column in among)
    conditions = " ".join(f"AND {column} = wanted_{column}" for column in among)
    sql = f"""
        SELECT * FROM {wanted}, LATERAL ({ready} {conditions} ORDER BY {order} LIMIT %s {SKIP_LOCKED}) AS job LIMIT %s
    """
    return load(Job, sql, *map(sorted, among.values()), *lane, count, count)


def divert(job_ids: Collection[UUID]) -> None:
    """Move these jobs to their paths' own windows."""
    sql = f"UPDATE jobs_job SET window_key = destination || %s || path WHERE id IN {placeholders(job_ids)}"
    execute(sql, PATH_MARK, *job_ids)


def update_unlocked(jobs: QuerySet[Job], **values: object) -> None:
    """Update those of the jobs that no other transaction has locked."""
    ids = list(jobs.select_for_update(skip_locked=True).values_list("id", flat=True))
    Job.objects.filter(id__in=ids).update(**values)


def lease(job_ids: Collection[UUID], token: UUID) -> None:
    now = timezone.now()
    sql = f"""
        UPDATE jobs_job SET state = 'sending', lease = %s, lease_until = %s, started_at = COALESCE(started_at, %s)
        WHERE id IN {placeholders(job_ids)}
    """
    execute(sql, token, now + timedelta(seconds=settings.LEASE_SECONDS), now, *job_ids)


def contents_and_allowlist(tenant_id: UUID, job_ids: Collection[UUID]) -> tuple[dict[UUID, Content], Allowlist | None]:
    """Return the claimed jobs' contents, and their tenant's `onlyDeliverTo` as it is now.

    The list is read after the claim. One that was read before it could be older than a job that the claim found.
    """
    sql = f"""
        SELECT job_id, body, private, secret, (SELECT CAST(allowlist AS TEXT) FROM tenants_tenant WHERE id = %s)
        FROM jobs_content WHERE job_id IN {placeholders(job_ids)}
    """
    rows = fetch(sql, tenant_id, *job_ids)
    contents = [Content(as_uuid(job_id), body, private, secret) for job_id, body, private, secret, _ in rows]
    entries = rows[0][-1] if rows else None
    return {content.job_id: content for content in contents}, frozenset(json.loads(entries)) if entries else None


def lock_leases(job_ids: Collection[UUID]) -> dict[tuple[UUID, UUID], bool]:
    """Lock the jobs, and return whether each leased one is redacted, keyed by its id and its lease's token."""
    sql = f"SELECT id, lease, redacted FROM jobs_job WHERE id IN {placeholders(job_ids)} ORDER BY id"
    rows = fetch(f"{sql} {locking('FOR UPDATE')}", *job_ids)
    return {(as_uuid(job_id), as_uuid(token)): bool(redacted) for job_id, token, redacted in rows if token}


def ready_channels() -> list[str]:
    return [channel for page in pages_of_values(INDEX, [], after=None) for channel in page]


def ready_lanes_among(kinds: Collection[tuple[str, int]]) -> list[Lane]:
    """Return the lanes of these channels and priorities that have ready jobs. An idle channel costs no query."""
    busy = ready_channels()
    return [lane for channel, priority in kinds if channel in busy for lane in ready_lanes(channel, priority)]


def ready_lanes(channel: str, priority: int) -> list[Lane]:
    pages = pages_of_values(INDEX, [channel, priority], after=None)
    return [Lane(as_uuid(tenant_id), channel, priority) for page in pages for tenant_id in page]


def ready_campaigns(lane: Lane, *, after: str | None) -> Iterator[list[str]]:
    return pages_of_values(INDEX, prefix_of(lane), after)


def ready_windows(lane: Lane, campaign: str, *, after: str | None) -> Iterator[list[str]]:
    return pages_of_values(INDEX, [*prefix_of(lane), campaign], after)


def windows_of_lane(lane: Lane, *, after: str | None) -> Iterator[list[str]]:
    return pages_of_values(INDEX_BY_WINDOW, prefix_of(lane), after)


def campaigns_of_window(lane: Lane, key: str, *, after: str | None) -> Iterator[list[str]]:
    return pages_of_values(INDEX_BY_WINDOW, [*prefix_of(lane), key], after)


def as_uuid(value: UUID | str) -> UUID:
    return value if isinstance(value, UUID) else UUID(value)


def prefix_of(lane: Lane) -> list[Any]:
    return [lane.channel, lane.priority, lane.tenant_id]


def pages_of_values(index: tuple[str, ...], prefix: list[Any], after: str | None) -> Iterator[list[Any]]:
    """Yield each value of the column that follows `prefix`, in pages, starting behind `after` and wrapping round."""
    page = hop(index, prefix, None)
    if len(page) < PAGE:
        start = position_after(page, after)
        yield page[start:] + page[:start]
        return
    seen: set[Any] = set()
    for start_at in dict.fromkeys([after, None]):
        cursor = start_at
        while (page := hop(index, prefix, cursor)) and (new := [value for value in page if value not in seen]):
            yield new
            seen.update(new)
            cursor = page[-1]


def position_after(values: list[Any], last_served: str | None) -> int:
    """Return the index at which the round robin continues."""
    if last_served in values:
        return values.index(last_served) + 1
    if not last_served:
        return 0
    # It has no ready jobs any more, so continue from where it would have been.
    return sum(value < last_served for value in values)


def hop(index: tuple[str, ...], prefix: list[Any], after: Any) -> list[Any]:
    start = prefix if after is None else [*prefix, after]
    return [value for (value,) in fetch(hop_sql(index, len(prefix), after is None), *start, *prefix)]


@cache
def hop_sql(index: tuple[str, ...], depth: int, from_the_start: bool) -> str:
    column = index[depth]
    order = BY_CAMPAIGN_ONLY if index == INDEX and column == "window_key" else column
    fixed = "".join(f" AND {name} = %s" for name in index[:depth])
    select = f"SELECT {column} FROM jobs_job WHERE state = 'ready'{fixed}"
    return f"""
        WITH RECURSIVE found(value) AS (
            SELECT ({select} {"" if from_the_start else f"AND {column} > %s"} ORDER BY {order} LIMIT 1)
            UNION ALL
            SELECT ({select} AND {column} > found.value ORDER BY {order} LIMIT 1) FROM found WHERE value IS NOT NULL
        )
        SELECT value FROM found WHERE value IS NOT NULL LIMIT {PAGE}
    """
