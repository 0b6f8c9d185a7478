from contextlib import closing, contextmanager

import pytest

from tests.e2e.faults.ledger import PATIENCE
from tests.e2e.faults.site import NewLines
from tests.e2e.faults.stall import stalling_runs
from tests.e2e.faults.triggers import audit_triggers
from tests.support.waiting import wait_until

pytestmark = pytest.mark.both_setups


def stored_runs(site, workflow, status=None):
    with closing(site.connect()) as database:
        rows = database.execute(f"SELECT status FROM workflows_run WHERE name = '{workflow}'").fetchall()
    return sum(status in (None, each) for (each,) in rows)


@contextmanager
def in_the_middle_of_a_fan_out(site, triggers):
    """Inside the block, some of the crowd have runs, and a batch has made the jobs of others but not committed."""
    with stalling_runs(site, triggers.crowd_workflow, "first", "queued") as wait_for_the_batch:
        triggers.fan_out()
        wait_until(lambda: stored_runs(site, triggers.crowd_workflow), timeout=PATIENCE)
        wait_for_the_batch()
        yield
        assert 0 < stored_runs(site, triggers.crowd_workflow) < len(triggers.crowd)


def replace_the_dead_worker(site, triggers, production):
    """Return the jobs that it was sending."""
    if production:
        triggers.wait_for_replies(202, count=3)  # By now PostgreSQL has finished any commit that it had asked for.
    in_doubt = site.in_flight()
    site.deployment.worker = site.deployment.add_worker() if production else site.deployment.start()
    return in_doubt


def test_after_a_kill_during_a_fan_out_each_person_has_each_step_once(site, triggers, production):
    with in_the_middle_of_a_fan_out(site, triggers):
        site.deployment.worker.kill()
    in_doubt = replace_the_dead_worker(site, triggers, production)
    triggers.flow()

    audit_triggers(triggers, in_doubt=in_doubt)


def test_after_a_kill_as_a_digest_closes_each_item_is_in_exactly_one(site, triggers, production):
    with stalling_runs(site, triggers.digest_workflow, "gather", "completed") as wait_for_the_batch:
        wait_for_the_batch()
        site.deployment.worker.kill()
    assert stored_runs(site, triggers.digest_workflow, "waiting")
    in_doubt = replace_the_dead_worker(site, triggers, production)
    triggers.flow()

    audit_triggers(triggers, in_doubt=in_doubt)


@pytest.mark.only_on("production")
def test_a_fan_out_goes_on_after_postgresql_stops_in_the_middle_of_it(site, triggers):
    log = NewLines(site.deployment.worker, site.deployment.server)

    with in_the_middle_of_a_fan_out(site, triggers):
        site.postgres.stop()
        try:
            triggers.wait_for_replies(503, count=3)
        finally:
            site.postgres.start()
    triggers.flow()

    audit_triggers(triggers)
    assert triggers.statuses == {202, 503}
    log.assert_calm()


@pytest.mark.only_on("production")
def test_a_fan_out_and_digests_end_without_redis(site, triggers):
    log = NewLines(site.deployment.worker, site.deployment.server)

    try:
        with in_the_middle_of_a_fan_out(site, triggers):
            site.redis.process.kill()
        triggers.flow()
        audit_triggers(triggers)
    finally:
        site.redis.restart()

    assert triggers.statuses == {202}
    log.assert_calm()
