"""A Celery worker in a thread, which passes the lane on each ticket to this process's slots. A process runs one."""

import threading
from collections.abc import Callable, Sequence
from uuid import UUID

from celery import current_app, shared_task
from celery.worker import state

from jobs.options import Lane
from jobs.tickets import TASK, queues_read_here


class Current(threading.local):
    offer: Callable[[Lane], None]


current = Current()


def start_consuming(queues: Sequence[str], offer: Callable[[Lane], None]) -> None:
    def consume() -> None:
        current.offer = offer
        # The task takes microseconds, so it runs right in this thread.
        controller = current_app.WorkController(
            pool_cls="solo",
            concurrency=1,
            queues=queues,
            without_gossip=True,
            without_heartbeat=True,
            without_mingle=True,
        )
        controller.start()

    queues_read_here.update(queues)
    threading.Thread(target=consume, name="tickets", daemon=True).start()


def stop_consuming() -> None:
    """Leave new tickets to the other workers. This does not wait, because a frozen broker could make that long."""
    queues_read_here.clear()
    state.should_stop = 0  # type: ignore[assignment]


@shared_task(name=TASK)
def offer_lane(tenant_id: str, channel: str, priority: int) -> None:
    current.offer(Lane(UUID(tenant_id), channel, priority))  # A turn claims first, so a repeated ticket finds nothing.
