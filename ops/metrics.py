"""Prometheus metrics, read from the database so that every process reports the same. No label names a tenant."""

from collections import Counter
from collections.abc import Iterator
from itertools import accumulate, product

from django.conf import settings
from django.db.models import Sum
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.utils.crypto import constant_time_compare
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from jobs.channels import CHANNELS
from jobs.destinations import long_down
from jobs.monitoring.backlog import backlog_by_lane, backlog_by_queue
from jobs.monitoring.counters import BOUNDS, CALL_MEASURES
from jobs.monitoring.health import is_broker_up, live_workers, paused_since, workers_by_queue
from jobs.monitoring.models import EVERYONE, Tally
from jobs.options import Priority
from notifykit.core.db.outages import is_outage, log_outage
from providers.models import Provider
from webhooks.endpoints.outages import endpoint_windows
from workflows.runner import longest_wait

Measure = Tally.Measure
LANE = ("channel", "priority")


class InstallationCollector(Collector):
    def collect(self) -> Iterator[Metric]:
        # One query, so that rows which are being folded are seen exactly once.
        rows = Tally.objects.filter(tenant=EVERYONE).values_list("measure", *LANE, "band", "provider")
        by_lane, by_provider = Counter[tuple[str, str, int, int]](), Counter[tuple[str, str, str]]()
        for measure, channel, priority, band, provider, count in rows.annotate(Sum("count")):
            if measure in CALL_MEASURES.values():
                by_provider[channel, provider, measure] += count
            else:
                by_lane[measure, channel, priority, band] += count
        yield from job_counts(by_lane)
        yield provider_outcomes(by_provider)
        yield from backlogs()
        yield from workers()
        yield from outages()
        yield GaugeMetricFamily("notifykit_runs_overdue_seconds", "Of the oldest due trigger or run.", longest_wait())
        yield GaugeMetricFamily("notifykit_broker_up", "0 while Redis is set and does not answer.", is_broker_up())


def job_counts(counts: Counter[tuple[str, str, int, int]]) -> Iterator[Metric]:
    totals = {
        measure: CounterMetricFamily(f"notifykit_jobs_{measure}", f"Live jobs {measure}.", labels=LANE)
        for measure in (Measure.ACCEPTED, Measure.COMPLETED, Measure.FAILED, Measure.STOPPED)
    }
    times = HistogramMetricFamily("notifykit_delivery_seconds", "From acceptance or sendAt to completion.", labels=LANE)
    bounds = [*(str(float(bound)) for bound in BOUNDS), "+Inf"]
    for channel, priority in product(CHANNELS, Priority):
        labels = [channel, priority.name.lower()]
        bands = {name: [counts[name, channel, priority, band] for band in range(len(bounds))] for name in totals}
        for measure, family in totals.items():
            family.add_metric(labels, sum(bands[measure]))
        buckets = list(zip(bounds, accumulate(bands[Measure.COMPLETED]), strict=True))
        times.add_metric(labels, buckets, counts[Measure.MILLISECONDS, channel, priority, 0] / 1000)
    yield from (*totals.values(), times)


def provider_outcomes(counts: Counter[tuple[str, str, str]]) -> Metric:
    labels = ("channel", "provider", "outcome")
    family = CounterMetricFamily("notifykit_provider_outcomes", "What came of each try of a far side.", labels=labels)
    # Every outcome of a known provider is listed, because Prometheus sees no increase in a series that starts at 1.
    for (channel, provider), measure in product(
        sorted({key[:2] for key in counts}), dict.fromkeys(CALL_MEASURES.values())
    ):
        values = [channel, provider.lower() or "none", measure.removeprefix("call_")]
        family.add_metric(values, counts[channel, provider, measure])
    return family


def backlogs() -> Iterator[Metric]:
    jobs = GaugeMetricFamily("notifykit_backlog_jobs", "Jobs that are ready to send.", labels=["queue", "state"])
    capped = GaugeMetricFamily("notifykit_backlog_capped", "1 if there may be more than counted.", labels=["queue"])
    oldest = GaugeMetricFamily(
        "notifykit_backlog_oldest_wait_seconds", "Of the jobs that are neither paused nor held.", labels=["queue"]
    )
    for queue, backlog in backlog_by_queue(backlog_by_lane()).items():
        for state, count in ("waiting", backlog.waiting), ("paused", backlog.paused), ("held", backlog.held):
            jobs.add_metric([queue, state], count)
        capped.add_metric([queue], backlog.capped)
        oldest.add_metric([queue], max(0, backlog.oldest_wait.total_seconds()))
    yield from (jobs, capped, oldest)


def outages() -> Iterator[Metric]:
    providers = Provider.objects.filter(long_down()).count()
    yield GaugeMetricFamily("notifykit_providers_down", "Providers that have been down for an hour.", providers)
    endpoints = endpoint_windows().filter(long_down()).count()
    yield GaugeMetricFamily("notifykit_endpoints_down", "Endpoints that have been down for an hour.", endpoints)
    paused = max(0, (timezone.now() - since).total_seconds()) if (since := paused_since()) else 0
    yield GaugeMetricFamily("notifykit_paused_seconds", "For how long everything has been paused, or 0.", paused)


def workers() -> Iterator[Metric]:
    alive = list(live_workers())
    yield GaugeMetricFamily("notifykit_workers_alive", "Workers that are taking turns.", len(alive))
    yield GaugeMetricFamily("notifykit_slots", "Sends that they have room for.", sum(worker.slots for worker in alive))
    yield GaugeMetricFamily("notifykit_jobs_in_flight", "Sends under way.", sum(worker.in_flight for worker in alive))
    serving = GaugeMetricFamily("notifykit_queue_workers", "Live workers that serve a queue.", labels=["queue"])
    for queue, count in workers_by_queue(alive).items():
        serving.add_metric([queue], count)
    yield serving


@never_cache
@require_safe
def metrics(request: HttpRequest) -> HttpResponse:
    if not settings.METRICS_TOKEN:
        return error_response(404, "Metrics are off. NOTIFYKIT_METRICS_TOKEN turns them on.")
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not constant_time_compare(token.strip(), settings.METRICS_TOKEN):
        return error_response(401, "Send NOTIFYKIT_METRICS_TOKEN as a bearer token.", {"WWW-Authenticate": "Bearer"})
    try:
        return HttpResponse(generate_latest(InstallationCollector()), content_type=CONTENT_TYPE_PLAIN_0_0_4)
    except Exception as error:
        if not is_outage(error):
            raise
        log_outage(error)
        return error_response(503, "The database is unavailable.")


def error_response(status: int, message: str, headers: dict[str, str] | None = None) -> HttpResponse:
    return HttpResponse(f"{message}\n", status=status, content_type="text/plain; charset=utf-8", headers=headers)
