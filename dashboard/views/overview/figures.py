"""A tenant's figures over a range. No job is read, so the cost does not grow with its history."""

from bisect import bisect_right
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import Sum
from django.utils import timezone

from emails.message import CHANNEL as EMAIL
from jobs.channels import CHANNELS
from jobs.monitoring.counters import HOUR, MINUTE, MOMENT, in_words, percentile, start_of
from jobs.monitoring.models import Backlog, Tally
from tenants.models import Tenant

Measure = Tally.Measure


@dataclass(frozen=True)
class Range:
    """A period that the overview can show, cut into bars by the reader's clock."""

    name: str
    label: str
    bars: int
    step: timedelta
    span: int
    tick_format: str
    title_format: str

    def edges(self) -> list[int]:
        """Return the timestamp at which each bar starts. The last bar holds the present."""
        now = timezone.localtime()
        if self.step.total_seconds() == self.span:
            return [start_of(now, self.span) - self.span * back for back in reversed(range(self.bars))]
        # Arithmetic on local times follows the wall clock, so a day may have 23 or 25 hours.
        last = now - (now - now.replace(hour=0, minute=0, second=0, microsecond=0)) % self.step
        # Where midnight falls inside a stored hour, the bar starts with that hour's end.
        edges = [start_of(last - self.step * back, MINUTE) for back in reversed(range(self.bars))]
        return [edge + -edge % self.span for edge in edges]


@dataclass
class Bar:
    start: datetime
    completed: int = 0
    failed: int = 0
    waiting: int = 0


@dataclass(frozen=True)
class ChannelFigures:
    channel: str
    completed: int
    failed: int
    stopped: int
    median: str


@dataclass(frozen=True)
class Summary:
    channels: list[ChannelFigures]
    bars: list[Bar]
    completed: int
    failed: int
    stopped: int
    median: float | None
    p95: float | None
    bounce_percent: float | None
    complaint_percent: float | None


RANGES = {
    period.name: period
    for period in (
        Range("5m", "5 minutes", 30, timedelta(seconds=MOMENT), MOMENT, "H:i", "H:i:s"),
        Range("1h", "hour", 60, timedelta(minutes=1), MINUTE, "H:i", "H:i"),
        Range("24h", "24 hours", 24, timedelta(hours=1), HOUR, "H:i", "j M, H:i"),
        Range("7d", "7 days", 28, timedelta(hours=6), HOUR, "j M", "j M, H:i"),
        Range("30d", "30 days", 30, timedelta(days=1), HOUR, "j M", "j M"),
    )
}


def range_for(tenant: Tenant, name: str | None) -> Range:
    """Return the named range, or else the shortest that covers the tenant's whole life, up to a day."""
    if name in RANGES:
        return RANGES[name]
    age = timezone.now() - tenant.created_at
    for period in RANGES["5m"], RANGES["1h"]:
        if age < period.step * period.bars:
            return period
    return RANGES["24h"]


def has_delivered(tenant: Tenant) -> bool:
    return Tally.objects.filter(tenant=tenant, measure=Measure.COMPLETED).exists()


def summarize(tenant: Tenant, period: Range) -> Summary:
    edges = period.edges()
    rows = Tally.objects.filter(tenant=tenant, start__gte=edges[0])
    counts, bands_of = defaultdict[str, Counter[str]](Counter), defaultdict[str, Counter[int]](Counter)
    totals, bands = Counter[str](), Counter[int]()
    for channel, measure, band, count in rows.values_list("channel", "measure", "band").annotate(Sum("count")):
        totals[measure] += count
        counts[channel][measure] += count
        if measure == Measure.COMPLETED:
            bands[band] += count
            bands_of[channel][band] += count

    bars = [Bar(datetime.fromtimestamp(edge, timezone.get_current_timezone())) for edge in edges]
    for start, measure, count in rows.values_list("start", "measure").annotate(Sum("count")):
        bar = bars[bisect_right(edges, start) - 1]
        bar.completed += count if measure == Measure.COMPLETED else 0
        bar.failed += count if measure == Measure.FAILED else 0
    for bar in bars:  # An ending that was counted before an upgrade can be subtracted from the bar beside its own.
        bar.completed, bar.failed = max(0, bar.completed), max(0, bar.failed)
    samples = Backlog.objects.filter(tenant=tenant, span=period.span, start__gte=edges[0])
    for start, waiting in samples.values_list("start", "waiting"):
        bar = bars[bisect_right(edges, start) - 1]
        bar.waiting = max(bar.waiting, waiting)

    emails = counts[EMAIL]
    # Mail that failed in any other way reached no mailbox, so it could not have bounced.
    sent = max(emails[Measure.COMPLETED] + emails[Measure.REFUSED], emails[Measure.BOUNCED])
    return Summary(
        [figures_of(name, +counts[name], +bands_of[name]) for name in CHANNELS if +counts[name]],
        bars,
        completed=sum(bar.completed for bar in bars),
        failed=sum(bar.failed for bar in bars),
        stopped=max(0, totals[Measure.STOPPED]),
        median=percentile(+bands, 0.5),
        p95=percentile(+bands, 0.95),
        bounce_percent=percent(emails[Measure.BOUNCED], sent),
        complaint_percent=percent(emails[Measure.COMPLAINED], sent),
    )


def figures_of(channel: str, counts: Counter[str], bands: Counter[int]) -> ChannelFigures:
    endings = counts[Measure.COMPLETED], counts[Measure.FAILED], counts[Measure.STOPPED]
    return ChannelFigures(channel, *endings, median=in_words(percentile(bands, 0.5)))


def percent(part: int, total: int) -> float | None:
    """Return a percentage, capped at 100 because a bounce can fall in a later range than its email."""
    return min(100, 100 * part / total) if total else None
