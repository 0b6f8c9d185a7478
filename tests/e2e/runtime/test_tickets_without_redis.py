import pytest

from jobs import tickets
from jobs.models import Job

pytestmark = pytest.mark.only_on("embedded")


def test_a_ticket_goes_straight_to_the_worker_in_this_process_that_reads_its_queue(api, receiver, monkeypatch):
    offered = []
    monkeypatch.setattr(tickets, "local_readers", {"webhook.normal": offered.append})

    api.send_webhook(url=receiver.url, priority="low")
    api.send_webhook(url=receiver.url)

    assert offered == [Job.objects.get(priority=5).lane]
