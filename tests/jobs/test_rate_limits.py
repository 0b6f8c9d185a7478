"""A receiver that answers 429 is sent about as much as it takes, on the simulation's clock."""

import pytest

from jobs.models import Job
from tests.support.receiver import Reply


class Limiter:
    """Takes `rate` requests a second. With a `burst` it is a token bucket, and otherwise it counts by the second."""

    def __init__(self, simulation, rate, *, burst=None, headers=None):
        self.simulation, self.rate, self.burst, self.refusal = simulation, rate, burst, Reply(429, headers or {})
        self.tokens, self.at = burst or rate, 0
        self.taken, self.refused = [], 0

    def __call__(self, request):
        now = self.simulation.elapsed
        if self.burst:
            self.tokens = min(self.burst, self.tokens + (now - self.at) * self.rate)
        elif int(now) > int(self.at):
            self.tokens = self.rate
        self.at = now
        if self.tokens < 1:
            self.refused += 1
            return self.refusal
        self.tokens -= 1
        self.taken.append(now)
        return 200


@pytest.mark.parametrize(
    ("rate", "count", "options", "own_paths"),
    [
        (2, 200, {}, False),
        (2, 200, {"headers": {"Retry-After": "1"}}, False),
        (2, 200, {"burst": 1}, False),
        (2, 200, {"burst": 5, "headers": {"Retry-After": "1"}}, True),
        (10, 300, {"burst": 20}, False),
    ],
)
def test_none_fails_and_sending_settles_near_the_rate(
    api, receiver, send_batch, simulation, rate, count, options, own_paths
):
    receiver.respond = limiter = Limiter(simulation, rate, **options)
    send_batch(api, [{"url": f"{receiver.url}/{n * own_paths}", "maxAttempts": 1} for n in range(count)])
    simulation.run(minutes=10)

    assert set(Job.objects.values_list("state", "attempts")) == {("completed", 1)}
    assert len(limiter.taken) == count
    assert count / limiter.taken[-1] > 0.7 * rate
    assert limiter.refused < (0.3 if own_paths else 0.2) * count  # Paths must first agree on the limit.


def test_sending_speeds_up_when_the_limit_goes(api, receiver, send_batch, simulation):
    receiver.respond = limiter = Limiter(simulation, 2)
    send_batch(api, [{"url": receiver.url}] * 600)
    simulation.run(seconds=30)
    limiter.rate = 10_000
    simulation.run(seconds=40)

    assert len(limiter.taken) == 600


def test_a_job_that_is_always_refused_does_not_slow_the_rest_for_long(api, receiver, send_batch, simulation):
    receiver.respond = lambda request: 429 if request.json() else 200
    refused = api.send_webhook(url=receiver.url, payload={"user": "limited"})["jobId"]
    send_batch(api, [{"url": receiver.url}] * 200)
    simulation.run(seconds=90)

    assert Job.objects.filter(state="completed").count() == 200
    assert (api.job(refused)["status"], api.job(refused)["attempts"]) == ("pending", 0)


@pytest.mark.both_setups
def test_a_small_campaign_and_a_critical_job_do_not_wait_for_a_large_one(api, receiver, send_batch, simulation):
    receiver.respond = Limiter(simulation, 2)
    send_batch(api, [{"url": receiver.url, "campaign": "large"}] * 300)
    simulation.run(seconds=10)

    later = send_batch(api, [{"url": receiver.url, "campaign": "small"}] * 5 + [{"url": receiver.url, "priority": 1}])
    simulation.run(seconds=15)

    assert {api.job(job_id)["status"] for job_id in later} == {"completed"}


def test_a_limit_that_counts_over_a_longer_period_does_not_leave_sending_slow(api, receiver, send_batch, simulation):
    receiver.respond = lambda request: 429 if len(receiver.received) > 30 and simulation.elapsed < 5 else 200
    send_batch(api, [{"url": receiver.url}] * 130)
    simulation.run(seconds=15)

    assert not Job.objects.exclude(state="completed").exists()


def test_one_retry_after_does_not_hold_a_host_whose_other_paths_are_only_broken(api, receiver, simulation):
    replies = {"/broken": 500, "/also-broken": 500, "/busy": Reply(429, {"Retry-After": "600"}), "/good": 200}
    receiver.respond = lambda request: replies[request.target]

    for path in [*replies, "/busy"]:
        api.send_webhook(url=f"{receiver.url}{path}")
        simulation.run(seconds=5)

    assert [request.target for request in receiver.received] == list(replies)
