"""When a delay or a digest ends."""

from collections.abc import Collection
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

from rest_framework.exceptions import ValidationError

from notifykit.core.api.fields import AwareDateTimeField, Fields, problems_in
from notifykit.core.errors import Invalid
from recipients.subscribers.data import read_data
from workflows.paths import DATA, value_at
from workflows.steps import DAYS, MAX_WAIT_DAYS


def end_of(step: Fields, now: datetime, time_zone: str, data: str) -> datetime:
    """Return when a step that begins now ends, for a person in this zone and a trigger with this data."""
    if "at" in step:
        return next_time_at(time.fromisoformat(step["at"]), step.get("days", DAYS), ZoneInfo(time_zone or "UTC"), now)
    if "until" in step:
        return time_at(step["until"], data, now)
    return now + timedelta(seconds=step["seconds"])


def next_time_at(clock: time, days: Collection[str], zone: ZoneInfo, now: datetime) -> datetime:
    """Return the next moment with this local time on one of these days.

    Each day has one. A time that the clocks skip is moved on by the skip, and one that they repeat is the first.
    """
    today = now.astimezone(zone).date()
    dates = (today + timedelta(days=ahead) for ahead in range(-1, 9))  # Yesterday's may have been moved past midnight.
    moments = (datetime.combine(date, clock, zone).astimezone(UTC) for date in dates if DAYS[date.weekday()] in days)
    return next(moment for moment in moments if moment > now)


def time_at(path: str, data: str, now: datetime) -> datetime:
    """Return the time at a path in a trigger's data, or raise `Invalid`."""
    if (value := value_at(path, {DATA: read_data(data)})) is None:
        raise Invalid("is required, because a delay lasts until then", field=path)
    try:
        moment = AwareDateTimeField().to_internal_value(value)
    except ValidationError as error:
        raise Invalid(next(problems_in(error.detail)).message, field=path) from None
    if moment > now + timedelta(days=MAX_WAIT_DAYS):
        raise Invalid(f"must be at most {MAX_WAIT_DAYS} days from now", field=path)
    return moment
