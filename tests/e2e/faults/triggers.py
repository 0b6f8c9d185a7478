"""A ledger of triggers, and what must be true of it. Every step that sends is an event to the receiver."""

import time
from collections import Counter, defaultdict

from tests.e2e.faults.audit import report
from tests.e2e.faults.ledger import PATIENCE, Entry, Ledger
from tests.e2e.faults.receivers import id_of
from tests.support.people import add_list
from tests.support.waiting import wait_until
from tests.support.workflows import add_workflow, trigger

MORE_THAN_A_BATCH = 210
AT_ONCE = 1000
CROWD_PATH, DIGEST_PATH = "/crowd", "/digest"
CROWD_STEPS = [{"id": name, "type": "event", "eventType": f"crowd.{name}"} for name in ("first", "second")]
DIGEST_STEPS = [
    {"id": "gather", "type": "digest", "seconds": 1},
    {"id": "send", "type": "event", "eventType": "digest.closed"},
]


class TriggerLedger(Ledger):
    """Its clients add items to a few people's digests, and `fan_out` triggers two steps for a crowd.

    An entry's `job_id` is its trigger's id.
    """

    def __init__(self, api, receiver, *, seed, jobs):
        super().__init__(api, receiver, seed=seed, jobs=jobs)
        self.digest_workflow, self.crowd_workflow = f"digest-{self.campaign}", f"crowd-{self.campaign}"
        self.crowd, self.fan_out_id = [], None
        self.regulars = self.add_people("regular", 4)
        self.endpoints = [
            api.post("/endpoints", {"url": receiver.url + path, "eventTypes": [types]}).data["id"]
            for path, types in [(CROWD_PATH, "crowd.*"), (DIGEST_PATH, "digest.*")]
        ]
        add_workflow(api, *DIGEST_STEPS, name=self.digest_workflow)
        add_workflow(api, *CROWD_STEPS, name=self.crowd_workflow)

    def add_people(self, prefix, count):
        """Return the ids of new subscribers, who are in a list called `prefix`."""
        people = [f"{prefix}-{number}" for number in range(count)]
        for some in (people[start : start + AT_ONCE] for start in range(0, count, AT_ONCE)):
            assert self.api.post("/subscribers/batch", {"subscribers": [{"id": one} for one in some]}).data
            add_list(self.api, prefix, *some)
        return people

    def fan_out(self):
        self.crowd = self.add_people("crowd", max(MORE_THAN_A_BATCH, 10 * self.stride))
        self.fan_out_id = trigger(self.api, to=[{"list": "crowd"}], name=self.crowd_workflow)

    def is_far_ahead(self):
        return len(self.accepted) - len({name for _, name in self.items()}) > self.stride

    def send_next(self, client, name, dice):
        people = dice.sample(self.regulars, dice.randint(1, 2))
        entry = Entry(name, people, ordering_key=None, at_most_once=False)
        fields = {"to": people, "data": {"name": name}}
        self.post([entry], f"/workflows/{self.digest_workflow}/trigger", fields, lambda data: [data["triggerId"]])
        return 1

    def events(self, path):
        """Return the body of each event that has arrived at one endpoint, by its job's id."""
        return {id_of(request): request.json() for request in self.receiver.received if request.target == path}

    def items(self):
        """Count the digests that each item is in, by its person and name."""
        digests = [event["data"] for event in self.events(DIGEST_PATH).values()]
        return Counter(
            (each["subscriber"], item["data"]["name"]) for each in digests for item in each["digest"]["items"]
        )

    def flow(self):
        """Wait until a good many triggers have been accepted from now on, and have arrived in digests."""
        now = time.monotonic()

        def arrived():
            return len({entry.name for entry in self.since(now)} & {name for _, name in self.items()})

        wait_until(lambda: arrived() >= self.stride, timeout=self.patience, describe=arrived)

    def settle(self):
        """Stop the load, and wait for every run to end and for its events to be recorded."""
        self.stop()

        def unfinished():
            time.sleep(0.1)  # Listing is work for the deployment too.
            # In the order in which work moves on. A job can also go back, when its lease runs out.
            last = [self.fan_out_id] if self.fan_out_id else []
            triggers = [self.api.get(f"/triggers/{each}").data for each in [*last, self.accepted[-1].job_id]]
            paths = [f"/runs?workflow={self.digest_workflow}&status=waiting"]
            paths += [f"/notifications/jobs?status={status}" for status in ("pending", "processing", "pending")]
            waiting = [each for each in triggers if each["status"] in ("pending", "waiting")]
            return waiting or [each for path in paths for each in self.api.get(f"{path}&limit=1").data["data"]]

        wait_until(lambda: not unfinished(), timeout=PATIENCE + len(self.crowd) / 10, describe=unfinished)


def audit_triggers(ledger, *, in_doubt=()):
    """Check that each of the crowd had each step once, and that each accepted item is in exactly one digest.

    Only the jobs `in_doubt` may have come twice, with the same id. A trigger that got no 202 may have been stored.
    """
    ledger.settle()
    steps = defaultdict(list)
    for event in ledger.events(CROWD_PATH).values():
        steps[event["data"]["subscriber"]].append(event["type"])
    expected = [step["eventType"] for step in CROWD_STEPS]
    assert {person: sorted(types) for person, types in steps.items()} == dict.fromkeys(ledger.crowd, expected)
    if ledger.fan_out_id:
        counts = ledger.api.get(f"/triggers/{ledger.fan_out_id}").data["counts"]
        assert +Counter(counts) == {"completed": len(ledger.crowd)}

    items = ledger.items()
    assert set(items.values()) == {1}
    assert items_of(ledger.accepted) <= items.keys() <= items_of(ledger.entries)

    copies = Counter(map(id_of, ledger.receiver.received))
    duplicates = {job_id for job_id, count in copies.items() if count > 1}
    assert duplicates <= set(in_doubt)
    report(ledger, len(copies), in_doubt, duplicates)


def items_of(entries):
    return {(person, entry.name) for entry in entries for person in entry.recipients}
