"""What a turn costs, in queries, beside work that cannot go."""

from collections import Counter
from contextlib import suppress
from datetime import timedelta

import pytest
from django.db import connection, transaction
from django.utils import timezone
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from jobs.engine import parking, queries, sweeper, windows
from jobs.engine.claiming import MAX_BYTES, Limits, Rotation
from jobs.engine.recording import record
from jobs.engine.sending import Result
from jobs.engine.worker import Worker
from jobs.models import Campaign, Job, PastPause, Pause, Window
from jobs.monitoring.backlog import all_queues, backlog_by_lane
from jobs.options import Lane
from jobs.outcomes import Accepted, AttemptResult
from jobs.pauses import resume, unpaused_lanes
from jobs.retention import purge_leftovers
from notifykit.core.db import planning
from notifykit.core.db.planning import prepared_transaction
from notifykit.core.db.sql import fetch, insert, placeholders
from notifykit.core.ids import new_id
from recipients.models import Suppression
from recipients.suppressions.lists import entries_among
from tests.support.threads import at_once
from tests.support.turns import take_turn
from tests.support.waiting import wait_until

pytestmark = pytest.mark.both_setups

KINDS = [("webhook", 5)]


def add_jobs(tenant, streams, **labels):
    """Rows alone, one for each campaign and destination given."""
    now = timezone.now()
    usual = {"tenant": tenant, "channel": "webhook", "priority": 5, "size": 1, "state": "ready"} | labels
    times = {"due_at": now - timedelta(minutes=1), "created_at": now}
    insert([Job(id=new_id(), campaign=name, destination=to, window_key=to, **usual, **times) for name, to in streams])


def add_windows(tenant, keys, **fields):
    usual = {"tenant": tenant, "channel": "webhook", "size": 4, "answering": True}
    Window.objects.bulk_create(Window(key=key, **usual | fields) for key in keys)


def in_an_hour():
    later = timezone.now() + timedelta(hours=1)
    return {"held_until": later, "asked_until": later}


def counted(step):
    queries = []

    def count(execute, sql, *arguments):
        if sql != "DISCARD PLANS":  # It comes with time, in whichever test is running.
            queries.append(sql)
        return execute(sql, *arguments)

    with connection.execute_wrapper(count):
        return step(), len(queries)


def take_turns(tenant, rotation=None, limits=None):
    """Take turns for as long as a worker would at once. Return each one's claims and its count of queries."""
    lane, rotation, turns = Lane(tenant.id, "webhook", 5), rotation or Rotation(), []
    while True:
        turn, queries = counted(lambda: take_turn(lane, 96, rotation, limits or Limits()))
        turns.append((turn.claims, queries))
        if not turn.more:
            return turns
        assert len(turns) < 500


def an_idle_second():
    return counted(lambda: (sweeper.sweep(), unpaused_lanes(KINDS)))


def states():
    return Counter(Job.objects.values_list("state", flat=True))


@pytest.mark.parametrize("shape", ["campaigns", "destinations"])
@pytest.mark.parametrize("cause", ["held", "off", "paused"])
def test_work_that_cannot_go_costs_nothing_until_it_is_released(tenant, shape, cause):
    empty, many = an_idle_second(), range(1200)
    streams = [(f"c{n}", "host") for n in many] if shape == "campaigns" else [("c", f"host{n}") for n in many]
    add_jobs(tenant, streams)
    fields = {"held": in_an_hour(), "off": {"off_since": timezone.now()}, "paused": {}}[cause]
    add_windows(tenant, {to for _, to in streams}, **fields)
    if cause == "paused":
        scope = {"destination": "host"} if shape == "campaigns" else {"campaign": "c"}
        pause = Pause.objects.create(tenant=tenant, **scope)

    turns = take_turns(tenant)
    assert max(queries for _, queries in turns) < 40
    assert not any(claims for claims, _ in turns)
    assert an_idle_second() == empty

    add_jobs(tenant, [("other", "well")])
    add_windows(tenant, ["well"])
    [(claims, queries)] = take_turns(tenant)
    assert (len(claims), queries < 12) == (1, True)

    resume(pause) if cause == "paused" else Window.objects.update(held_until=timezone.now(), off_since=None)
    while sweeper.sweep():
        pass
    assert states() == {"ready": 1200, "sending": 1}
    assert not Window.objects.filter(has_parked_jobs=True)


def test_a_lane_that_is_paused_as_a_whole_gets_no_turn_and_is_not_rewritten(tenant):
    add_jobs(tenant, [("", "host")] * 3)
    Pause.objects.create(tenant=tenant, channel="webhook")

    take_turns(tenant)

    assert (unpaused_lanes(KINDS), states()) == ([], {"ready": 3})


@pytest.mark.parametrize("closed", [False, True], ids=["open", "probe"])
def test_a_backlog_of_a_paused_event_type_is_parked_in_batches_and_delays_no_other_event(tenant, closed):
    empty = an_idle_second()
    add_jobs(tenant, [("", to) for to in ("first", "second")] * 600, event_type="paused")
    add_jobs(tenant, [("", "first"), ("", "second")], event_type="other")
    add_windows(tenant, ["first", "second"], closed=closed)
    pause = Pause.objects.create(tenant=tenant, event_type="paused")
    assert unpaused_lanes(KINDS)

    first = take_turn(Lane(tenant.id, "webhook", 5))

    assert ([claim.job.event_type for claim in first.claims], first.more) == (["other"] * 2, True)
    assert 0 < states()["paused"] < parking.BATCH * 1.2
    Job.objects.filter(state="sending").update(state="completed")
    assert len(take_turns(tenant)) <= 4
    assert (states(), an_idle_second()) == ({"paused": 1200, "completed": 2}, empty)

    resume(pause)
    while sweeper.sweep():
        pass
    assert states() == {"ready": 1200, "completed": 2}


def test_a_paused_event_for_each_of_hundreds_of_endpoints_makes_no_long_turn(tenant):
    keys = [f"host{number}" for number in range(400)]
    add_jobs(tenant, [("", key) for key in keys], consumer="kim")
    add_windows(tenant, keys)
    Pause.objects.create(tenant=tenant, consumer="kim")

    assert max(queries for _, queries in take_turns(tenant)) < 80
    assert states() == {"paused": 400}


def test_a_paused_event_is_never_released_as_a_probe_and_brings_none_forward(tenant):
    later = timezone.now() + timedelta(hours=1)
    add_windows(tenant, ["host"], closed=True, failed_at=timezone.now(), held_until=later)
    add_jobs(tenant, [("", "host")], consumer="kim", event_type="other")
    add_jobs(tenant, [("", "host")] * 30, consumer="kim", event_type="paused")
    take_turns(tenant)
    for consumer, event_type in ("kim", "paused"), ("lee", "other"):
        Pause.objects.create(tenant=tenant, consumer=consumer, event_type=event_type)
    add_jobs(tenant, [("", "host")], consumer="kim", event_type="paused")
    Job.objects.filter(state="ready").update(due_at=timezone.now())

    take_turns(tenant)
    assert (states(), Window.objects.get().held_until) == ({"held": 31, "paused": 1}, later)

    Window.objects.update(held_until=timezone.now())
    sweeper.sweep()
    assert Job.objects.get(state="ready").event_type == "other"


def test_an_event_whose_pause_is_lifted_during_a_turn_is_not_parked(tenant):
    add_jobs(tenant, [("", "host")], consumer="kim")
    pauses = [Pause.objects.create(tenant=tenant, consumer="kim")]

    def resume_once(execute, sql, *arguments):
        if "jobs_job" in sql and pauses:
            resume(pauses.pop())
        return execute(sql, *arguments)

    with connection.execute_wrapper(resume_once):
        take_turns(tenant)

    assert states() == {"sending": 1}


def test_a_job_under_two_pauses_waits_for_both_in_either_order(api, tenant):
    add_jobs(tenant, [("spring", "host")])
    pauses = [
        Pause.objects.create(tenant=tenant, **scope) for scope in ({"campaign": "spring"}, {"destination": "host"})
    ]
    take_turns(tenant)
    whole = Pause.objects.create(tenant=tenant)

    for pause, state in zip([*pauses, whole], ["paused", "ready", "ready"], strict=True):
        resume(pause)
        sweeper.sweep()
        assert states() == {state: 1}


def test_a_pause_of_everything_that_is_made_during_a_turn_parks_nothing(tenant):
    add_jobs(tenant, [("spring", "host"), ("autumn", "host")])
    add_windows(tenant, ["host"], size=0)
    Pause.objects.create(tenant=tenant, campaign="spring", destination="host")
    made = []

    def pause_everything_once(execute, sql, *arguments):
        if "jobs_job" in sql and not made:
            made.append(Pause.objects.create(tenant=tenant))
        return execute(sql, *arguments)

    with connection.execute_wrapper(pause_everything_once):
        take_turns(tenant)
    resume(made[0])
    sweeper.sweep()

    assert dict(Job.objects.values_list("campaign", "state")) == {"spring": "paused", "autumn": "ready"}


def test_a_lifted_pause_is_kept_until_its_jobs_are_released(tenant, simulation):
    add_jobs(tenant, [("spring", "host")])
    pause = Pause.objects.create(tenant=tenant, campaign="spring")
    take_turns(tenant)
    resume(pause)
    simulation.skip(days=400)

    list(purge_leftovers())
    sweeper.sweep()

    assert states() == {"ready": 1}


def test_cancelling_a_campaign_reaches_its_held_and_its_paused_jobs(api, tenant):
    Campaign.objects.create(tenant=tenant, name="sale")
    add_jobs(tenant, [("sale", "https://held.example"), ("sale", "https://paused.example:443")])
    add_windows(tenant, ["https://held.example"], **in_an_hour())
    api.post("/pauses", {"destination": "https://paused.example:443"})
    take_turns(tenant)
    assert {job.state for job in Job.objects.all()} == {"held", "paused"}

    api.post("/campaigns/sale/cancel")

    assert {job.state for job in Job.objects.all()} == {"cancelled"}


def test_a_backlog_stays_parked_after_a_hold_until_something_gets_through(tenant):
    add_jobs(tenant, [("", "host")] * 1200)
    add_windows(tenant, ["host"], down_since=timezone.now(), **in_an_hour())
    take_turns(tenant)
    Window.objects.update(held_until=timezone.now())

    assert not sweeper.sweep()
    assert states() == {"ready": windows.FIRST_SIZE, "held": 1200 - windows.FIRST_SIZE}

    Window.objects.update(down_since=None)
    while sweeper.sweep():
        pass
    assert states() == {"ready": 1200}


def test_the_room_for_unproven_destinations_goes_to_both_the_newest_and_the_oldest(tenant):
    keys = [f"host{number}" for number in range(20)]
    add_jobs(tenant, [("", key) for key in keys])
    Job.objects.update(state="held")
    for age, key in enumerate(keys):
        parked_at = timezone.now() - timedelta(minutes=age)
        failed_at = parked_at if key == keys[-1] else None
        add_windows(tenant, [key], answering=False, has_parked_jobs=True, held_until=parked_at, failed_at=failed_at)

    sweeper.sweep(lambda tenant_id, channel: 4)

    assert {job.destination for job in Job.objects.filter(state="ready")} == {*keys[:2], *keys[-2:]}


def test_thousands_of_campaigns_behind_a_full_window_are_one_step(tenant):
    add_jobs(tenant, [*((f"c{n}", "busy") for n in range(2000)), ("z", "well")])

    turns = take_turns(tenant)

    claimed = Counter(claim.job.destination for claims, _ in turns for claim in claims)
    assert claimed == {"busy": windows.FIRST_SIZE, "well": 1}
    assert sum(queries for _, queries in turns) < 80


def test_thousands_of_campaigns_for_a_path_in_trouble_are_moved_in_a_few_turns(tenant):
    add_jobs(tenant, [(f"c{n}", "host") for n in range(2000)])
    Job.objects.update(path="limited")
    add_windows(tenant, ["host"], diverted_paths=["limited"])
    add_windows(tenant, ["host#limited"], **in_an_hour())

    assert len(take_turns(tenant)) < 15
    assert states() == {"held": 2000}


def test_a_window_that_has_been_answering_is_found_among_thousands_that_hang(tenant):
    add_jobs(tenant, [*(("", f"hangs{n}") for n in range(1500)), ("", "well")])
    add_windows(tenant, ["well"])

    turns = take_turns(tenant, limits=Limits(unproven=0, unproven_hang=True))

    assert [claim.job.destination for claims, _ in turns for claim in claims] == ["well"]
    assert turns[0][0], "It must not wait for the others to be parked"
    assert states() == {"held": 1500, "sending": 1}
    sweeper.sweep(lambda tenant_id, channel: 0)
    assert states()["ready"] == 0
    sweeper.sweep(lambda tenant_id, channel: 7)
    assert states()["ready"] == 7


def test_sends_of_one_channel_take_no_room_in_the_window_of_another(test_api, send_batch):
    send_batch(test_api, [{"url": "https://hooks.example"}] * windows.FIRST_SIZE)
    test_api.send_email()

    turns = [take_turn(Lane(test_api.tenant.id, channel, 5)) for channel in ("webhook", "email")]

    assert [len(turn.claims) for turn in turns] == [windows.FIRST_SIZE, 1]


QUICK = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=12,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
HOLDS = ["none", "none", "asked", "off", "down", "full", "paused"]
BLOCK = st.tuples(
    st.sampled_from([1, 3, 150]),  # Campaigns
    st.sampled_from([1, 3, 150]),  # Destinations
    st.sampled_from(HOLDS),
    st.booleans(),  # Whether its campaigns are shared with other blocks
    st.booleans(),  # Whether its first campaign is paused
)


def test_the_queries_of_a_turn_are_bounded_by_what_it_claims(make_tenant):
    tenants = [make_tenant(f"Tenant {number}") for number in range(3)]

    @QUICK
    @given(st.lists(st.lists(BLOCK, min_size=1, max_size=4), min_size=3, max_size=3))
    def check(blocks_by_tenant):
        for model in Job, Window, Pause, PastPause:
            model.objects.all().delete()
        for tenant, blocks in zip(tenants, blocks_by_tenant, strict=True):
            open_streams = [
                stream for number, block in enumerate(blocks) for stream in add_block(tenant, number, *block)
            ]
            paused = set(Pause.objects.filter(tenant=tenant).values_list("campaign", flat=True))
            waiting = Counter(to for campaign, to in open_streams if campaign not in paused)

            turns = take_turns(tenant)

            for claims, count in turns:
                assert count <= 80 + 6 * len(claims), blocks
            jobs = [claim.job for claims, _ in turns for claim in claims]
            assert len({job.id for job in jobs}) == len(jobs)
            assert Counter(job.destination for job in jobs) == {to: min(count, 4) for to, count in waiting.items()}

    check()


def add_block(tenant, number, campaigns, destinations, hold, shared, first_paused):
    """Return its streams, unless their destinations are held."""
    prefix, now = "c" if shared else f"b{number}c", timezone.now()
    streams = [
        (f"{prefix}{n % campaigns}", f"b{number}d{n % destinations}") for n in range(max(campaigns, destinations))
    ]
    keys = {to for _, to in streams}
    add_jobs(tenant, streams)
    fields = {
        "asked": in_an_hour(),
        "off": {"off_since": now},
        "down": {"closed": True, "failed_at": now, "held_until": now + timedelta(hours=1)},
        "full": {"size": 0},  # As a window is whose sends are all in flight.
    }
    add_windows(tenant, keys, **fields.get(hold, {}))
    if hold == "paused":
        Pause.objects.bulk_create(Pause(tenant=tenant, destination=key) for key in keys)
    if first_paused:
        Pause.objects.create(tenant=tenant, campaign=f"{prefix}0")
    return streams if hold == "none" else []


def rows_read(table="jobs_job"):
    sql = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = %s"
    return connection.cursor().execute(sql, [table]).fetchone()[0]


@pytest.mark.only_on("production")
def test_a_backlog_that_has_not_been_analysed_is_counted_in_one_pass(make_tenant):
    connection.cursor().execute("TRUNCATE jobs_job CASCADE")
    for number in range(50):
        add_jobs(make_tenant(f"Tenant {number}"), [("", "https://a.example:443")] * 40)

    with transaction.atomic():
        before = rows_read()
        assert [backlog.waiting for backlog in backlog_by_lane().values()] == [40] * 50
        assert rows_read() - before < 3 * 2000


@pytest.mark.only_on("production")
def test_plans_that_were_kept_from_quiet_times_do_not_read_a_backlog(tenant):
    def deliver_one():
        with transaction.atomic():
            before = rows_read()
            [claim] = take_turn(Lane(tenant.id, "webhook", 5), 1).claims
            record([Result(claim, AttemptResult(Accepted()))])
            return rows_read() - before

    add_jobs(tenant, [("", "https://a.example:443")] * 12)
    connection.cursor().execute("VACUUM ANALYZE jobs_job")
    for _ in range(12):
        deliver_one()
    add_jobs(tenant, [("", "https://a.example:443")] * 3000)

    assert deliver_one() < 20
    assert connection.cursor().execute("SELECT MAX(generic_plans) FROM pg_prepared_statements").fetchone()[0] > 5


@pytest.mark.only_on("production")
def test_a_plan_that_its_table_has_outgrown_is_made_again(tenant, monkeypatch):
    monkeypatch.setattr(planning, "REPLAN_AFTER_SECONDS", 3600)

    def read_some(seqscan):
        with prepared_transaction():
            connection.cursor().execute(f"SET LOCAL enable_seqscan = {seqscan}")
            before, ids = rows_read(), [new_id() for _ in range(100)]
            fetch(f"SELECT size FROM jobs_job WHERE id IN {placeholders(ids)} ORDER BY id", *ids)
            return rows_read() - before

    connection.close()
    connection.cursor().execute("TRUNCATE jobs_job CASCADE")
    add_jobs(tenant, [("", "https://a.example:443")] * 5)
    connection.cursor().execute("ANALYZE jobs_job")
    for _ in range(5):
        read_some("on")  # So that it keeps a plan that reads everything.
    add_jobs(tenant, [("", "https://a.example:443")] * 1000)
    assert read_some("off") == 1005

    monkeypatch.setattr(planning, "REPLAN_AFTER_SECONDS", 0)

    assert read_some("off") == 0


@pytest.mark.only_on("production")
def test_a_small_campaign_is_found_and_parked_without_passing_a_large_one(tenant):
    def pages_read(step):
        sql = "SELECT SUM(pg_stat_get_xact_blocks_fetched(oid)) FROM pg_class WHERE relname LIKE 'job_ready%'"
        with prepared_transaction(sorting=False):
            [before] = connection.cursor().execute(sql).fetchone()
            assert len(step()) == 1
            return connection.cursor().execute(sql).fetchone()[0] - before

    add_jobs(tenant, [("large", f"https://{number}.example:443/{'a' * 200}") for number in range(2000)])
    add_jobs(tenant, [("small", "https://z.example:443")])
    lane = Lane(tenant.id, "webhook", 5)

    assert pages_read(lambda: next(queries.ready_windows(lane, "small", after=None))) < 15
    assert pages_read(lambda: queries.lock_any_ready(lane, 5, campaign=["small"])) < 15


@pytest.mark.only_on("production")
@pytest.mark.parametrize("is_analysed", [False, True])
@pytest.mark.parametrize(
    ("among", "count"),
    [
        ({"campaign": ["small", "tiny"]}, 2),
        ({"window_key": ["y", "z"]}, 4),
        ({"campaign": ["large"], "window_key": ["y", "z"]}, 2),
    ],
)
def test_several_small_streams_are_parked_without_passing_a_backlog(tenant, among, count, is_analysed):
    connection.cursor().execute("TRUNCATE jobs_job CASCADE")
    add_jobs(tenant, [("large", "a")] * 2000 + [("large", "y"), ("large", "z"), ("small", "y"), ("tiny", "z")])
    if is_analysed:
        connection.cursor().execute("ANALYZE jobs_job")

    with prepared_transaction(sorting=False):
        before = rows_read()
        assert len(queries.lock_any_ready(Lane(tenant.id, "webhook", 5), parking.BATCH, **among)) == count
        assert rows_read() - before < 20


def grown_since_analysed(model, tenant, make_tenant, row):
    """Give the tenant 3,000 rows, of which PostgreSQL's statistics know nothing."""
    table = model._meta.db_table
    connection.cursor().execute(f"TRUNCATE {table} CASCADE")
    model.objects.bulk_create(row(make_tenant(f"Tenant {number}"), "only") for number in range(3))
    connection.cursor().execute(f"ANALYZE {table}")
    model.objects.bulk_create(row(tenant, str(number)) for number in range(3000))


@pytest.mark.only_on("production")
@pytest.mark.parametrize(
    ("find", "reads"),
    [
        (lambda lane, keys: queries.lock_unheld_windows(lane, keys, timezone.now()), 1),
        (lambda lane, keys: queries.lock_windows(lane.tenant_id, lane.channel, keys), 2),
        (queries.lock_free_windows, 1),
    ],
    ids=["unheld", "in order", "free"],
)
def test_windows_are_found_without_reading_the_tenants_others(tenant, make_tenant, find, reads):
    grown_since_analysed(Window, tenant, make_tenant, lambda owner, key: windows.new(owner.id, "webhook", key))
    keys = {str(number) for number in range(queries.PAGE)}

    with prepared_transaction():
        before = rows_read("jobs_window")
        assert {window.key for window in find(Lane(tenant.id, "webhook", 5), keys)} == keys
        assert rows_read("jobs_window") - before == reads * len(keys)


def test_windows_are_locked_in_the_order_of_their_ids(tenant):
    for key in "cab":
        windows.new(tenant.id, "webhook", key).save()

    with transaction.atomic():
        assert [window.key for window in queries.lock_windows(tenant.id, "webhook", ["a", "b", "c"])] == list("cab")


@pytest.mark.only_on("production")
def test_a_turn_locks_no_held_window_and_skips_those_that_another_has_locked(tenant):
    lane, keys = Lane(tenant.id, "webhook", 5), ["held", "open"]
    Window.objects.bulk_create(windows.new(tenant.id, "webhook", key) for key in keys)
    Window.objects.filter(key="held").update(held_until=timezone.now() + timedelta(hours=1))

    with transaction.atomic():
        assert [window.key for window in queries.lock_unheld_windows(lane, keys, timezone.now())] == ["open"]
        (free,) = at_once(1, lambda _: queries.lock_free_windows(lane, keys))

    assert [window.key for window in free] == ["held"]


@pytest.mark.only_on("production")
def test_a_turns_recipients_are_checked_without_reading_the_tenants_other_suppressions(tenant, make_tenant):
    def row(owner, address):
        return Suppression(tenant=owner, channel="email", address=address, reason="manual")

    grown_since_analysed(Suppression, tenant, make_tenant, row)
    addresses = {str(number) for number in range(96)}

    with transaction.atomic():
        before = rows_read("recipients_suppression")
        assert entries_among(tenant.id, "email", addresses).keys() == addresses
        assert rows_read("recipients_suppression") - before <= 2 * len(addresses)


def a_crowd(make_tenant):
    """Return a worker, not started, that has been offered one lane of each of 30 tenants."""
    worker = Worker(160, all_queues())
    for number in range(30):
        add_jobs(tenant := make_tenant(f"Tenant {number}"), [("", "https://a.example:443")] * 3)
        worker.offer(Lane(tenant.id, "webhook", 5))
    return worker


def test_many_small_tenants_take_their_turns_together_in_the_order_in_which_they_came(make_tenant):
    worker = a_crowd(make_tenant)

    worker.take_turns()

    sending = Job.objects.filter(state="sending")
    assert Counter(sending.values_list("tenant__name", flat=True)) == {f"Tenant {number}": 3 for number in range(12)}
    assert len(set(sending.values_list("lease", flat=True))) == 1


def test_turns_that_are_taken_together_share_one_limit_on_bytes(make_tenant):
    worker = a_crowd(make_tenant)
    Job.objects.update(size=MAX_BYTES // 4)

    worker.take_turns()

    assert states()["sending"] == 4


def test_a_lane_keeps_its_place_when_the_turns_beside_it_take_all_the_bytes(make_tenant):
    worker = a_crowd(make_tenant)
    first = Job.objects.filter(tenant__name__in=[f"Tenant {number}" for number in range(12)])
    first.filter(tenant=min(first.values_list("tenant", flat=True))).update(size=MAX_BYTES // 2)

    worker.take_turns()
    worker.take_turns()

    assert first.filter(state="sending").values("tenant").distinct().count() == 12


def test_a_lane_whose_turn_always_fails_holds_up_none_that_went_with_it(make_tenant):
    worker = a_crowd(make_tenant)
    broken = Job.objects.filter(tenant__name="Tenant 0").first().tenant_id

    def fail_for_that_tenant(execute, sql, params, *arguments):
        if "jobs_window" in sql and (broken in params or broken.hex in params):
            raise ValueError("broken")
        return execute(sql, params, *arguments)

    def others_are_claimed():
        with suppress(ValueError):
            worker.take_turns()
        return states()["sending"] == 29 * 3

    with connection.execute_wrapper(fail_for_that_tenant):
        wait_until(others_are_claimed, describe=states)
