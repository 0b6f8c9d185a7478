"""Seeded load on a deployment, and a ledger of its replies to compare with what the receiver got."""

import itertools
import random
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from uuid import uuid4

from urllib3.exceptions import HTTPError

from tests.support.waiting import wait_until

CLIENTS = 3
PATIENCE = 60
BATCH_SHARE = 0.1  # Of the requests.
LARGEST_BATCH = 200
MOST_A_SECOND = 1000
FAR_AHEAD = 500


@dataclass
class Entry:
    name: str
    recipients: list[str]
    ordering_key: str | None
    at_most_once: bool
    began: float = 0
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
        self.patience = PATIENCE + jobs / 10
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
        seconds_a_job = CLIENTS / min(2 * self.stride, MOST_A_SECOND)
        for number in itertools.count():
            if self.is_far_ahead():
                self.stopping.wait(1)  # Or on a busy machine the clients would outrun the worker for ever.
            sent = self.send_next(client, f"{client}/{number}", dice)
            if self.stopping.wait(dice.uniform(0, 2 * sent * seconds_a_job)):
                return

    def is_far_ahead(self):
        return len(self.accepted) - len(self.receiver.received) > max(FAR_AHEAD, self.stride)

    def send_next(self, client, name, dice):
        """Send one job or a batch, and return how many jobs that was."""

        def options():
            key = f"{self.campaign}/{client}/{dice.randrange(max(2, self.stride // 50))}"
            return {"ordering_key": key if dice.random() < 0.3 else None, "at_most_once": dice.random() < 0.2}

        if dice.random() >= BATCH_SHARE:
            self.send(name, **options())
            return 1
        size = dice.randint(2, min(LARGEST_BATCH, 2 + self.stride // 10))
        self.send_batch(name, [options() for _ in range(size)])
        return size

    def send_batch(self, name, options):
        """Send a job with each of these options, and return their entries."""
        composed = [self.compose(f"{name}/{index}", **each) for index, each in enumerate(options)]
        entries = [entry for entry, _ in composed]
        batch = {"notifications": [{"type": self.receiver.channel, **fields} for _, fields in composed]}
        self.post(entries, "/notifications/batch", batch, lambda data: [job["jobId"] for job in data["jobs"]])
        return entries

    def send(self, name, **options):
        entry, fields = self.compose(name, **options)
        self.post([entry], f"/notifications/{self.receiver.channel}", fields, lambda data: [data["jobId"]])
        return entry

    def compose(self, name, *, ordering_key=None, at_most_once=False):
        fields, recipients = self.receiver.compose(name, random.Random(f"{self.seed}/{name}"))
        options = {"campaign": self.campaign, "orderingKey": ordering_key, "atMostOnce": at_most_once}
        return Entry(name, recipients, ordering_key, at_most_once), fields | options

    def post(self, entries, path, fields, ids_in):
        """Make one request, and enter its reply for each of the entries."""
        began, status, ids = time.monotonic(), None, [None] * len(entries)
        with suppress(HTTPError):
            reply = self.api.post(path, fields)
            status = reply.status_code
            ids = ids_in(reply.data) if status == 202 else ids
        for entry, job_id in zip(entries, ids, strict=True):
            entry.began, entry.seconds, entry.status, entry.job_id = began, time.monotonic() - began, status, job_id
        self.entries += entries

    @property
    def accepted(self):
        return [entry for entry in self.entries if entry.job_id]

    @property
    def statuses(self):
        return {entry.status for entry in self.entries}

    def since(self, moment):
        return [entry for entry in self.entries if entry.began > moment]

    def requests_since(self, moment):
        """Return one entry of each request."""
        return list({entry.began: entry for entry in self.since(moment)}.values())

    def wait_for_jobs(self, count):
        """Wait until requests that begin from now on have carried this many jobs."""
        now = time.monotonic()
        wait_until(lambda: len(self.since(now)) >= count, timeout=self.patience)

    def wait_for_replies(self, status, count=10):
        """Wait until requests that begin from now on have had this reply."""
        now = time.monotonic()

        def replies():
            return Counter(entry.status for entry in self.requests_since(now))

        wait_until(lambda: replies()[status] >= count, timeout=PATIENCE, describe=replies)

    def flow(self):
        """Wait until a good many jobs have been accepted from now on, and have arrived."""
        now = time.monotonic()

        def arrived():
            return len({entry.job_id for entry in self.since(now)} & {one.job_id for one in self.receiver.arrivals})

        self.wait_for_jobs(self.stride)  # Far cheaper to ask.
        wait_until(lambda: arrived() >= self.stride, timeout=self.patience, describe=arrived)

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

        def unfinished(status=None):
            time.sleep(0.1)  # Listing is work for the deployment too.
            return [job for job in self.jobs(status).values() if not job["completedAt"] and job["id"] not in but]

        self.stop()
        wait_until(
            lambda: not (unfinished("pending") or unfinished()),
            timeout=self.patience,
            describe=lambda: unfinished()[:3],
        )
