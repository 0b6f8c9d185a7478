from datetime import timedelta

from cachetools.func import ttl_cache
from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from jobs.models import Chore, Heartbeat
from notifykit.core import redis
from notifykit.core.fields import Fields
from notifykit.core.outages import is_outage

SILENT_FOR = timedelta(seconds=15)


def live_workers() -> QuerySet[Heartbeat]:
    return Heartbeat.objects.filter(seen_at__gt=timezone.now() - SILENT_FOR)


def is_broker_up() -> bool:
    return not settings.REDIS_URL or bool(redis.attempt(redis.client().ping))


@ttl_cache(ttl=0.5)  # Anyone may ask, and the check writes.
def check_health() -> Fields:
    try:
        with transaction.atomic():  # A full disk or a read-only replica still answers a read.
            Chore.objects.update_or_create(name="health check", defaults={"due_at": timezone.now()})
        database, workers = True, live_workers().count()
    except Exception as error:
        if not is_outage(error):
            raise
        database, workers = False, 0
    broker = is_broker_up()
    return {
        "status": "down" if not database else "ok" if broker and workers else "degraded",
        "database": "up" if database else "down",
        "broker": "up" if broker else "down",
        "workers": workers,
    }
