"""A ticket is a Celery message that says "look at this lane". Losing, repeating or delaying one harms nothing."""

from collections.abc import Iterable
from functools import partial

from celery import current_app
from django.conf import settings
from django.core.cache import caches
from django.db import transaction

from jobs.options import Lane
from notifykit.core import redis

TASK = "jobs.offer_lane"
FLAG_SECONDS = 2

# Without Redis the broker is this process's memory, so only a worker in this process can read a ticket.
queues_read_here: set[str] = set()


def wake_workers(lanes: Iterable[Lane]) -> None:
    """Tell the workers of these lanes, once the present transaction has committed."""
    for lane in set(lanes):
        transaction.on_commit(partial(send_ticket, lane))


def send_ticket(lane: Lane) -> None:
    if settings.REDIS_URL or lane.queue in queues_read_here:
        redis.attempt(partial(publish, lane))


def publish(lane: Lane) -> None:
    if raise_flag(lane):
        ticket = (lane.tenant_id.hex, lane.channel, lane.priority)
        current_app.send_task(TASK, ticket, queue=lane.queue, retry=False, ignore_result=True)


def raise_flag(lane: Lane) -> bool:
    """False if a ticket is waiting already."""
    if settings.REDIS_URL:
        return bool(redis.client().set(flag(lane), 1, nx=True, ex=FLAG_SECONDS))
    return caches["tickets"].add(flag(lane), 1, FLAG_SECONDS)


def lower_flag(lane: Lane) -> None:
    if settings.REDIS_URL:
        redis.attempt(lambda: redis.client().delete(flag(lane)))
    else:
        caches["tickets"].delete(flag(lane))


def flag(lane: Lane) -> str:
    return f"{settings.REDIS_PREFIX}rung:{lane.tenant_id.hex}:{lane.queue}"
