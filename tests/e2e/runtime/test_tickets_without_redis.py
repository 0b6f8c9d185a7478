import pytest
from celery import current_app

from jobs import tickets
from jobs.models import Job

pytestmark = pytest.mark.only_on("embedded")


@pytest.mark.parametrize("has_worker", [False, True])
def test_a_ticket_is_published_only_if_this_process_reads_it(api, receiver, monkeypatch, has_worker):
    api.send_webhook(url=receiver.url)
    lane = Job.objects.get().lane
    monkeypatch.setattr(tickets, "local_readers", {lane.queue: print} if has_worker else {})
    tickets.clear_pending(lane)

    with current_app.connection_for_read() as broker, broker.SimpleQueue(tickets.IN_MEMORY_QUEUE) as queue:
        queue.clear()
        tickets.send_ticket(lane)

        assert queue.clear() == has_worker
