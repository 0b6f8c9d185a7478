"""Find the lanes, campaigns and windows that have ready jobs, by hopping along the ready index.

Each hop skips all the jobs that share a value, so a stream of a million costs as much as a stream of one. Neither
database does that for SELECT DISTINCT.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any
from uuid import UUID

from jobs.lanes import Lane
from notifykit.core.sql import fetch

INDEX = ("channel", "priority", "tenant_id", "campaign", "window_key")
PAGE = 50


def ready_lanes(channel: str, priority: int) -> list[Lane]:
    pages = pages_of_values([channel, priority], after=None)
    return [Lane(UUID(str(tenant_id)), channel, priority) for page in pages for tenant_id in page]


def ready_campaigns(lane: Lane, *, after: str | None) -> Iterator[list[str]]:
    return pages_of_values(prefix_of(lane), after)


def ready_windows(lane: Lane, campaign: str, *, after: str | None) -> Iterator[list[str]]:
    return pages_of_values([*prefix_of(lane), campaign], after)


def prefix_of(lane: Lane) -> list[Any]:
    return [lane.channel, lane.priority, lane.tenant_id]


def pages_of_values(prefix: list[Any], after: str | None) -> Iterator[list[Any]]:
    """The values of the column that follows `prefix`, once round, starting behind `after`."""
    page = hop(prefix, None)
    if len(page) < PAGE:
        start = page.index(after) + 1 if after in page else sum(value < after for value in page) if after else 0
        yield page[start:] + page[:start]
        return
    seen: set[Any] = set()
    for start_at in dict.fromkeys([after, None]):
        cursor = start_at
        while (page := hop(prefix, cursor)) and (new := [value for value in page if value not in seen]):
            yield new
            seen.update(new)
            cursor = page[-1]


def hop(prefix: list[Any], after: Any) -> list[Any]:
    start = prefix if after is None else [*prefix, after]
    return [value for (value,) in fetch(hop_sql(len(prefix), after is None), *start, *prefix)]


@cache
def hop_sql(depth: int, from_the_start: bool) -> str:
    column = INDEX[depth]
    fixed = " AND ".join(f"{name} = %s" for name in INDEX[:depth])
    select = f"SELECT {column} FROM jobs_job WHERE state = 'ready' AND {fixed}"
    return f"""
        WITH RECURSIVE found(value) AS (
            SELECT ({select} {"" if from_the_start else f"AND {column} > %s"} ORDER BY {column} LIMIT 1)
            UNION ALL
            SELECT ({select} AND {column} > found.value ORDER BY {column} LIMIT 1) FROM found WHERE value IS NOT NULL
        )
        SELECT value FROM found WHERE value IS NOT NULL LIMIT {PAGE}
    """
