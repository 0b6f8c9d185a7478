"""Publishes tickets: Celery messages that say "look at this lane". Losing, repeating or delaying one harms nothing."""

from collections.abc import Callable, Iterable
from functools import partial

from celery import current_app
from django.conf import settings
from django.core.cache import caches
from django.db import transaction

from jobs.options import Lane
from notifykit.core import redis

TASK = "jobs.offer_lane"
PENDING_SECONDS = 2
# The in-memory broker polls each of its queues in turn, and has only one worker, so all tickets share this one.
IN_MEMORY_QUEUE = "tickets"

# For each queue that a worker in this process reads, the function that takes its tickets.
local_readers: dict[str, Callable[[Lane], None]] = {}


def wake_workers(lanes: Iterable[Lane]) -> None:
    """Send a ticket for each of these lanes, once the present transaction has committed."""
    for lane in set(lanes):
        transaction.on_commit(partial(send_ticket, lane))


def send_ticket(lane: Lane) -> None:
    # Without Redis the broker is this process's memory, where unread tickets would pile up.
    if settings.REDIS_URL or lane.queue in local_readers:
        redis.attempt(partial(publish, lane))


def publish(lane: Lane) -> None:
    if mark_pending(lane):
        ticket = (lane.tenant_id.hex, lane.channel, lane.priority)
        queue = lane.queue if settings.REDIS_URL else IN_MEMORY_QUEUE
        current_app.send_task(TASK, ticket, queue=queue, retry=False, ignore_result=True)


def mark_pending(lane: Lane) -> bool:
    """Note that the lane has a ticket waiting. Return False if it had one already."""
    if settings.REDIS_URL:
        return bool(redis.client().set(pending_key(lane), 1, nx=True, ex=PENDING_SECONDS))
    return caches["tickets"].add(pending_key(lane), 1, PENDING_SECONDS)


def clear_pending(lane: Lane) -> None:
    if settings.REDIS_URL:
        redis.attempt(lambda: redis.client().delete(pending_key(lane)))
    else:
        caches["tickets"].delete(pending_key(lane))


def pending_key(lane: Lane) -> str:
    return f"{settings.REDIS_PREFIX}ticket:{lane.tenant_id.hex}:{lane.queue}"
