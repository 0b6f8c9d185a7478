"""Sends tickets: messages that say "look at this lane". Losing, repeating or delaying one harms nothing."""

from collections.abc import Callable, Iterable
from functools import partial

from celery import current_app
from django.conf import settings
from django.db import transaction

from jobs.options import Lane
from notifykit.core import redis

TASK = "jobs.offer_lane"
PENDING_SECONDS = 2

# For each queue that a worker in this process reads, the function that takes its tickets.
local_readers: dict[str, Callable[[Lane], None]] = {}


def wake_workers(lanes: Iterable[Lane]) -> None:
    """Send a ticket for each of these lanes, once the present transaction has committed."""
    for lane in set(lanes):
        transaction.on_commit(partial(send_ticket, lane))


def send_ticket(lane: Lane) -> None:
    if settings.REDIS_URL:
        redis.attempt(partial(publish, lane))
    else:
        hand_over(lane)


def hand_over(lane: Lane) -> None:
    """Pass a ticket to the worker in this process, if there is one and it reads that queue."""
    if offer := local_readers.get(lane.queue):
        offer(lane)


def publish(lane: Lane) -> None:
    """Publish a ticket, unless the lane has one waiting."""
    if redis.client().set(pending_key(lane), 1, nx=True, ex=PENDING_SECONDS):
        ticket = (lane.tenant_id.hex, lane.channel, lane.priority)
        current_app.send_task(TASK, ticket, queue=lane.queue, retry=False, ignore_result=True)


def clear_pending(lanes: Iterable[Lane]) -> None:
    if settings.REDIS_URL:
        redis.attempt(lambda: redis.client().delete(*map(pending_key, lanes)))


def pending_key(lane: Lane) -> str:
    return f"{settings.REDIS_PREFIX}ticket:{lane.tenant_id.hex}:{lane.queue}"
