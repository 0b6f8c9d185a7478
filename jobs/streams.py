"""Find the lanes, campaigns and windows that have ready jobs, by hopping along the two indexes of ready jobs.

Each hop skips all the jobs that share a value, so a stream of a million costs as much as a stream of one. Neither
database does that for SELECT DISTINCT.
"""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any
from uuid import UUID

from jobs.lanes import Lane
from notifykit.core.sql import fetch

INDEX = ("channel", "priority", "tenant_id", "campaign", "window_key")
INDEX_BY_WINDOW = ("channel", "priority", "tenant_id", "window_key", "campaign")
PAGE = 50


def ready_lanes(channel: str, priority: int) -> list[Lane]:
    pages = pages_of_values(INDEX, [channel, priority], after=None)
    return [Lane(UUID(str(tenant_id)), channel, priority) for page in pages for tenant_id in page]


def ready_campaigns(lane: Lane, *, after: str | None) -> Iterator[list[str]]:
    return pages_of_values(INDEX, prefix_of(lane), after)


def ready_windows(lane: Lane, campaign: str, *, after: str | None) -> Iterator[list[str]]:
    return pages_of_values(INDEX, [*prefix_of(lane), campaign], after)


def windows_of_lane(lane: Lane, *, after: str | None) -> Iterator[list[str]]:
    return pages_of_values(INDEX_BY_WINDOW, prefix_of(lane), after)


def campaigns_of_window(lane: Lane, key: str, *, after: str | None) -> Iterator[list[str]]:
    return pages_of_values(INDEX_BY_WINDOW, [*prefix_of(lane), key], after)


def prefix_of(lane: Lane) -> list[Any]:
    return [lane.channel, lane.priority, lane.tenant_id]


def pages_of_values(index: tuple[str, ...], prefix: list[Any], after: str | None) -> Iterator[list[Any]]:
    """The values of the column that follows `prefix`, once round, starting behind `after`."""
    page_after = partial(hop, index, prefix)
    page = page_after(None)
    if len(page) < PAGE:
        start = position_after(page, after)
        yield page[start:] + page[:start]
        return
    seen: set[Any] = set()
    for start_at in dict.fromkeys([after, None]):
        cursor = start_at
        while (page := page_after(cursor)) and (new := [value for value in page if value not in seen]):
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
    fixed = " AND ".join(f"{name} = %s" for name in index[:depth])
    select = f"SELECT {column} FROM jobs_job WHERE state = 'ready' AND {fixed}"
    return f"""
        WITH RECURSIVE found(value) AS (
            SELECT ({select} {"" if from_the_start else f"AND {column} > %s"} ORDER BY {column} LIMIT 1)
            UNION ALL
            SELECT ({select} AND {column} > found.value ORDER BY {column} LIMIT 1) FROM found WHERE value IS NOT NULL
        )
        SELECT value FROM found WHERE value IS NOT NULL LIMIT {PAGE}
    """
