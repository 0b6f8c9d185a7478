"""What docs/workflows.md says that runs do, in memory and one thing at a time. It shares no code with the product."""

from collections import defaultdict
from dataclasses import dataclass, field
from math import inf


@dataclass
class Message:
    person: str
    title: str
    body: str
    read: bool = False


@dataclass
class Digest:
    closes: float
    runs: list = field(default_factory=list)


@dataclass(eq=False)
class Run:
    """`taken` has the status of each step that the run took itself. `items` are the runs that it speaks for."""

    trigger_id: str = field(repr=False)
    person: str
    text: str
    thread: int
    key: str
    version: int
    steps: list = field(repr=False)
    position: int = 0
    status: str = "waiting"
    until: float | None = None
    finished: bool = False
    taken: dict = field(default_factory=dict)
    messages: dict = field(default_factory=dict, repr=False)
    items: list = field(default_factory=list, repr=False)
    carrier: "Run | None" = field(default=None, repr=False)
    digest: Digest | None = field(default=None, repr=False)

    @property
    def step(self):
        return self.steps[self.position]

    def mark(self, status):
        self.taken[self.step["id"]] = status

    def has_read(self, step_id):
        """Only `bell` comes before a digest and is asked about after it."""
        return all(item.messages[step_id].read for item in (self.items if step_id == "bell" else [self]))

    def follow(self, other):
        """Go to where another run is."""
        self.version, self.steps, self.position = other.version, other.steps, other.position
        self.status, self.carrier, self.messages = "waiting", None, other.messages | self.messages


class Model:
    def __init__(self):
        self.now, self.steps, self.version = 0, [], None
        self.runs, self.messages, self.digests, self.passes = [], [], {}, defaultdict(list)

    def edit(self, steps, version):
        self.steps, self.version = steps, version

    def add_run(self, *fields):
        run = Run(*fields, self.version, self.steps)
        run.items = [run]
        self.runs.append(run)
        return run

    def waiting(self):
        return [run for run in self.runs if run.status == "waiting" and run.until is not None]

    def pass_time(self, seconds):
        end = self.now + seconds
        while (run := min(self.waiting(), key=lambda run: run.until, default=None)) and run.until <= end:
            self.now = run.until
            self.end_wait(run)
        self.now = end

    def advance(self, run):
        if run.position == len(run.steps):
            self.finish(run, "completed")
        else:
            getattr(self, f"take_{run.step['type']}")(run, run.step)

    def go_on(self, run, status="completed"):
        run.mark(status)
        run.position, run.until = run.position + 1, None
        self.advance(run)

    def wait(self, run, until):
        run.mark("waiting")
        run.until = until

    def finish(self, run, status):
        run.status = status
        for item in run.items:
            item.finished = True

    def take_feed(self, run, step):
        if "if" in step and run.has_read("bell"):
            self.go_on(run, "skipped")
        else:
            run.messages[step["id"]] = Message(run.person, step["id"], "".join(f"{item.text};" for item in run.items))
            self.messages.append(run.messages[step["id"]])
            self.go_on(run, "queued")

    def take_delay(self, run, step):
        self.wait(run, self.now + step["seconds"])

    def take_wait(self, run, step):
        if run.has_read(step["step"]):
            self.go_on(run)
        else:
            self.wait(run, self.now + step["seconds"])

    def take_throttle(self, run, step):
        passes = self.passes[run.person, step["id"]]
        if sum(ends > self.now for ends in passes) < step["count"]:
            passes.append(self.now + step["seconds"])
            self.go_on(run)
        else:
            run.mark("throttled")
            self.finish(run, "throttled")

    def take_digest(self, run, step):
        items = run.items
        for item in items:
            item.follow(run)
            item.items = [item]
        for item in items:
            self.join(item, step)

    def join(self, run, step):
        key = (run.person, step["id"], run.thread if "key" in step else None)
        if key not in self.digests or self.digests[key].closes <= self.now:
            self.digests[key] = Digest(self.now + step["seconds"])
            if step.get("firstAtOnce"):
                self.go_on(run)
                return
        run.digest = self.digests[key]
        run.digest.runs.append(run)
        self.wait(run, run.digest.closes)
        if len(run.digest.runs) >= step.get("maxItems", inf):
            self.end_wait(run)

    def end_wait(self, run):
        if digest := run.digest:
            digest.closes = self.now
            run, *others = items = sorted(digest.runs, key=self.runs.index)
            run.items, run.digest = items, None
            for item in others:
                item.mark("digested")
                item.status, item.carrier, item.digest = "digested", run, None
        self.go_on(run)

    def read(self, message):
        message.read = True
        self.end_waits_for_reads()

    def end_waits_for_reads(self):
        for run in self.waiting():
            if run.step["type"] == "wait" and run.has_read(run.step["step"]):
                self.go_on(run)

    def cancel(self, runs):
        """Cancel runs at one moment, so that none of them takes a digest over from another."""
        for run in reversed(runs):
            if run.digest:
                run.digest.runs.remove(run)
            elif run.carrier:
                run.carrier.items.remove(run)
            elif others := run.items[1:]:
                self.hand_over(run, others)
            run.items, run.carrier, run.digest = [run], None, None
            run.mark("cancelled")
            self.finish(run, "cancelled")
        self.end_waits_for_reads()

    def hand_over(self, carrier, items):
        heir = items[0]
        heir.mark("completed")
        heir.follow(carrier)
        heir.items = items
        self.wait(heir, carrier.until)
        for item in items[1:]:
            item.carrier = heir
