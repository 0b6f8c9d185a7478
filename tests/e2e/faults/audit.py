"""What must be true of a ledger once its jobs have ended."""

from collections import Counter, defaultdict

totals = Counter()  # Of every audit that has passed.


def audit(ledger, *, in_doubt=()):
    """Check that each job reached each of its recipients exactly once, and return the ids of those that came twice.

    Only the jobs `in_doubt`, which a worker held when it was lost, may have come twice or failed.
    """
    ledger.settle()
    jobs = ledger.jobs()
    assert ledger.accepted
    assert [entry for entry in ledger.accepted if entry.job_id not in jobs] == []

    ids, reached = defaultdict(set), defaultdict(Counter)
    for arrival in ledger.receiver.arrivals:
        ids[arrival.name].add(arrival.job_id)
        reached[arrival.job_id].update(arrival.recipients)
    copies = Counter({job_id: max(counts.values()) for job_id, counts in reached.items()})
    for entry in ledger.accepted:
        job = jobs[entry.job_id]
        assert ids[entry.name] <= {entry.job_id}, f"A copy of {entry} had another id"
        if entry.at_most_once:
            assert copies[entry.job_id] <= 1, entry
        if entry.at_most_once and entry.job_id in in_doubt:
            assert (job["status"], job["errorCode"]) == ("failed", "unknown_outcome"), job
        else:
            assert job["status"] == "completed", job
            assert set(reached[entry.job_id]) == set(entry.recipients), entry

    duplicates = {job_id for job_id, count in copies.items() if count > 1}
    assert duplicates <= set(in_doubt)
    for job_id in duplicates:
        assert copies[job_id] == 2
        assert story_of(ledger, job_id) == [("worker_lost", True), (None, False)]
    failed = [entry for entry in ledger.accepted if jobs[entry.job_id]["status"] == "failed"]
    report(ledger, len(ledger.accepted), in_doubt, duplicates, failed)
    return duplicates


def report(ledger, count, in_doubt, duplicates, failed=()):
    """Print an audit's counts, and add them to the totals."""
    counts = {
        "audits": 1,
        "jobs": count,
        "in flight when a process was lost": len(in_doubt),
        "sent twice": len(duplicates),
        "failed as unknown_outcome": len(failed),
        "messages that got no 202": len(ledger.entries) - len(ledger.accepted),
    }
    totals.update(counts)
    print(in_words(counts))


def in_words(counts):
    return "; ".join(f"{name}: {count:,}" for name, count in counts.items())


def audit_attempts(ledger):
    """Check that no job spent an attempt but the one that delivered it."""
    assert [job for job in ledger.jobs().values() if job["attempts"] != 1] == []


def story_of(ledger, job_id):
    return [(log["errorCode"], log["possibleDuplicate"]) for log in ledger.api.job(job_id)["deliveryLogs"]]


def audit_order(ledger):
    """Not even a second copy of a job may arrive after the next job with its key."""
    places = {entry.job_id: (entry.ordering_key, place) for place, entry in enumerate(ledger.accepted)}
    arrivals = defaultdict(list)
    for arrival in ledger.receiver.arrivals:
        key, place = places.get(arrival.job_id, (None, None))
        if key:
            arrivals[key].append(place)
    assert arrivals
    assert arrivals == {key: sorted(line) for key, line in arrivals.items()}
