"""Seeded load on a deployment, and a ledger of its replies to compare with what the receiver got."""

import itertools
import random
import threading
import time
from collections import Counter
from dataclasses import dataclass
from uuid import uuid4

from urllib3.exceptions import HTTPError

from tests.support.waiting import wait_until

CLIENTS = 3
KEYS_PER_CLIENT = 2
PATIENCE = 60


@dataclass
class Entry:
    name: str
    recipients: list[str]
    ordering_key: str | None
    at_most_once: bool
    began: float
    seconds: float = 0
    status: int | None = None  # None if no reply came.
    job_id: str | None = None


class Ledger:
    """Each client has ordering keys of its own and waits for each reply, so the order of acceptance is known.

    `receiver` is one of those in `receivers.py`, and decides whether the jobs are webhooks or emails.
    """

    def __init__(self, api, receiver, *, seed, jobs):
        self.api, self.receiver, self.seed, self.stride = api, receiver, seed, jobs
        self.campaign = uuid4().hex  # Tells these jobs from those of other tests.
        self.entries = []
        self.stopping = threading.Event()
        self.clients = [threading.Thread(target=self._keep_sending, args=[number]) for number in range(CLIENTS)]

    def start(self):
        for client in self.clients:
            client.start()

    def stop(self):
        self.stopping.set()
        for client in self.clients:
            client.join()

    def _keep_sending(self, client):
        dice = random.Random(f"{self.seed}/{client}")
        for number in itertools.count():
            if self.stopping.wait(dice.uniform(0, 3 / self.stride)):
                return
            self.send_next(client, f"{client}/{number}", dice)

    def send_next(self, client, name, dice):
        key = f"{self.campaign}/{client}/{dice.randrange(KEYS_PER_CLIENT)}" if dice.random() < 0.3 else None
        self.send(name, ordering_key=key, at_most_once=dice.random() < 0.2)

    def send(self, name, *, ordering_key=None, at_most_once=False):
        fields, recipients = self.receiver.compose(name, random.Random(f"{self.seed}/{name}"))
        entry = Entry(name, recipients, ordering_key, at_most_once, began=time.monotonic())
        options = {"campaign": self.campaign, "orderingKey": ordering_key, "atMostOnce": at_most_once}
        return self.post(entry, f"/notifications/{self.receiver.channel}", fields | options, "jobId")

    def post(self, entry, path, fields, id_field):
        try:
            reply = self.api.post(path, fields)
        except HTTPError:
            pass
        else:
            entry.status = reply.status_code
            entry.job_id = reply.data[id_field] if reply.status_code == 202 else None
        entry.seconds = time.monotonic() - entry.began
        self.entries.append(entry)
        return entry

    @property
    def accepted(self):
        return [entry for entry in self.entries if entry.job_id]

    @property
    def statuses(self):
        return {entry.status for entry in self.entries}

    def since(self, moment):
        return [entry for entry in self.entries if entry.began > moment]

    def wait_for_replies(self, status, count=10):
        """Wait until requests that begin from now on have had this reply."""
        now = time.monotonic()

        def replies():
            return Counter(entry.status for entry in self.since(now))

        wait_until(lambda: replies()[status] >= count, timeout=PATIENCE, describe=replies)

    def flow(self):
        """Wait until a good many jobs have been accepted from now on, and have arrived."""
        now = time.monotonic()

        def arrived():
            return len({entry.job_id for entry in self.since(now)} & {one.job_id for one in self.receiver.arrivals})

        wait_until(lambda: arrived() >= self.stride, timeout=PATIENCE, describe=arrived)

    def jobs(self, status=None):
        query = f"/notifications/jobs?campaign={self.campaign}&limit=100" + (f"&status={status}" if status else "")
        found, cursor = {}, ""
        while cursor is not None:
            page = self.api.get(query + (cursor and f"&cursor={cursor}")).data
            found |= {job["id"]: job for job in page["data"]}
            cursor = page["pagination"]["nextCursor"]
        return found

    def settle(self, *, but=()):
        """Stop the load, and wait for every job to end."""

        def unfinished():
            time.sleep(0.1)  # Listing is work for the deployment too.
            return [job for job in self.jobs().values() if not job["completedAt"] and job["id"] not in but]

        self.stop()
        wait_until(lambda: not unfinished(), timeout=PATIENCE, describe=lambda: unfinished()[:3])
