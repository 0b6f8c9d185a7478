"""Only a database error that waiting can cure is an outage. Every error here is raised by the real database."""

from contextlib import contextmanager

import psycopg
import pytest
from django.db import DatabaseError, OperationalError, connection
from django.db.backends.signals import connection_created
from django.test import Client

from notifykit.core.db.outages import is_outage

pytestmark = pytest.mark.both_setups


def exceed_a_limit(execute, context):
    """Both databases answer this with an OperationalError: too many columns."""
    execute(f"SELECT {', '.join(['1'] * 40_000)}", None, False, context)


@contextmanager
def failing(matches):
    """In this thread and in new ones, make the statements that match fail for good."""
    active = True

    def wrapper(execute, sql, params, many, context):
        if active and matches(sql, str(params).replace("-", "")):
            exceed_a_limit(execute, context)
        return execute(sql, params, many, context)

    def install(connection, **_):
        connection.execute_wrappers.append(wrapper)

    connection_created.connect(install)
    try:
        with connection.execute_wrapper(wrapper):
            yield
    finally:
        active = False  # So that a thread that is stuck on the error can stop.
        connection_created.disconnect(install)


def run(*statements):
    with connection.cursor() as cursor:
        for statement in statements:
            cursor.execute(statement)


def test_a_result_that_can_never_be_recorded_does_not_stop_the_recorder(api, worker, receiver):
    poisoned = api.send_webhook(url=receiver.url)["jobId"].replace("-", "")

    with failing(lambda sql, params: "INSERT INTO jobs_deliverylog" in sql and poisoned in params):
        worker.start()
        receiver.wait_for(1)
        later = api.send_webhook(url=receiver.url)["jobId"]

        assert api.wait_for(later, timeout=10)["attempts"] == 1


def test_a_job_that_can_never_be_prepared_fails_and_the_next_is_sent(api, worker, receiver):
    poisoned, other = (api.send_webhook(url=receiver.url)["jobId"] for _ in range(2))

    with failing(lambda sql, params: "FROM jobs_content" in sql and poisoned.replace("-", "") in params):
        worker.start()
        api.wait_for(other, timeout=10)

        assert api.wait_for(poisoned, "failed")["errorCode"] == "internal_error"
    assert len(receiver.received) == 1


def test_the_api_does_not_ask_for_a_retry_that_cannot_work(api, receiver):
    with failing(lambda sql, params: "INSERT INTO jobs_job" in sql):
        reply = api.post("/notifications/webhook", {"url": receiver.url, "payload": {}})

    assert (reply.status_code, reply.body["code"]) == (500, "internal_error")
    assert "Retry-After" not in reply.headers


def test_metrics_do_not_call_a_permanent_error_an_outage(clean_slate, settings):
    settings.METRICS_TOKEN = "token"

    with failing(lambda sql, params: "jobs_job" in sql):
        reply = Client(raise_request_exception=False).get("/metrics", headers={"Authorization": "Bearer token"})

    assert reply.status_code == 500


@pytest.fixture
def own_session(transactional_db):
    yield
    connection.close()  # Forgets the session's settings and temporary tables.


@pytest.mark.only_on("embedded")
@pytest.mark.parametrize(
    ("statements", "outage"),
    [
        (["SELECT missing FROM jobs_job"], False),
        (["SELECT abs(-9223372036854775807 - 1)"], False),
        (["SELECT ?99999999"], False),
        (["PRAGMA query_only = on", "DELETE FROM jobs_job"], True),
        # The vacuum drops the free pages that earlier tests left, in which the table would fit.
        (["VACUUM", "PRAGMA max_page_count = 1", "CREATE TABLE big AS SELECT zeroblob(50000000)"], True),
    ],
)
def test_sqlite_errors_are_told_apart(own_session, statements, outage):
    with pytest.raises(OperationalError) as raised:
        run(*statements)

    assert is_outage(raised.value) is outage


def raising(condition):
    return [f"DO $$ BEGIN RAISE {condition}; END $$"]


@pytest.mark.only_on("production")
@pytest.mark.parametrize(
    ("statements", "outage"),
    [
        (
            [
                "CREATE TEMPORARY TABLE wide (name text PRIMARY KEY)",
                "INSERT INTO wide SELECT string_agg(md5(n::text), '') FROM generate_series(1, 1000) n",
            ],
            False,
        ),
        (raising("statement_too_complex"), False),
        (raising("object_not_in_prerequisite_state"), False),
        (raising("data_corrupted"), False),
        (["SET default_transaction_read_only = on", "DELETE FROM jobs_job"], True),
        (["SET statement_timeout = 50", "SELECT pg_sleep(10)"], True),
        (["SELECT pg_terminate_backend(pg_backend_pid())"], True),
        (raising("deadlock_detected"), True),
        (raising("serialization_failure"), True),
        (raising("lock_not_available"), True),
        (raising("disk_full"), True),
    ],
)
def test_postgresql_errors_are_told_apart(own_session, statements, outage):
    with pytest.raises(DatabaseError) as raised:
        run(*statements)

    assert is_outage(raised.value) is outage


@pytest.mark.only_on("production")
def test_the_check_before_a_request_finds_a_connection_that_the_server_has_closed(own_session, postgres_server):
    run("SELECT 1")
    assert connection.is_usable()

    with psycopg.connect(postgres_server.url()) as admin:
        admin.execute("SELECT pg_terminate_backend(%s, 5000)", [connection.connection.info.backend_pid])

    assert not connection.is_usable()
