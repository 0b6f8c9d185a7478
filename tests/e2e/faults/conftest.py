from contextlib import closing

import pytest

pytest.register_assert_rewrite("tests.e2e.faults.audit", "tests.e2e.faults.site", "tests.e2e.faults.triggers")

from tests.e2e.faults.audit import in_words, totals  # noqa: E402
from tests.e2e.faults.ledger import Ledger  # noqa: E402
from tests.e2e.faults.receivers import WebhookReceiver  # noqa: E402
from tests.e2e.faults.site import NewLines, Site, authority  # noqa: E402
from tests.e2e.faults.triggers import TriggerLedger  # noqa: E402
from tests.support.migrated import MigratedPostgres  # noqa: E402
from tests.support.receiver import Receiver  # noqa: E402
from tests.support.servers import RedisServer  # noqa: E402

# pytest reads these options only when this folder is named on the command line.
SHORT_RUN = {"seed": 1, "rounds": 1, "jobs": 20}


def pytest_addoption(parser):
    parser.addoption("--fault-seed", type=int, help="The first round's seed.")
    parser.addoption("--fault-rounds", type=int, help="How many times each fault strikes.")
    parser.addoption("--fault-jobs", type=int, help="Jobs before and after each fault. More also come faster.")


def option(config, name):
    given = config.getoption(f"fault_{name}", None)
    return SHORT_RUN[name] if given is None else given


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        first = option(metafunc.config, "seed")
        metafunc.parametrize("seed", range(first, first + option(metafunc.config, "rounds")), ids="seed{}".format)


def pytest_terminal_summary(terminalreporter):
    if totals:
        terminalreporter.write_line(f"Under faults, {in_words(totals)}")


@pytest.fixture(scope="package")
def shared_site(request, tmp_path_factory, production):
    """One web process and one worker, or one embedded process. A test leaves it as it found it."""
    folder = tmp_path_factory.mktemp("faults")
    if not production:
        yield Site(request, folder)
        return
    with MigratedPostgres() as postgres, RedisServer() as redis, closing(Receiver()) as slack:
        urls = {"DATABASE_URL": postgres.create_database(), "REDIS_URL": redis.url()}
        site = Site(request, folder, NOTIFYKIT_SLACK_WEBHOOK_URL=slack.url, **urls)
        site.postgres, site.redis, site.slack = postgres, redis, slack
        yield site


@pytest.fixture
def site(shared_site):
    processes = shared_site.deployment.processes
    log, started_before = NewLines(*processes), len(processes)
    yield shared_site
    print(log, *(process.log for process in processes[started_before:]))  # pytest shows it if the test failed.


@pytest.fixture
def far_side():
    """What the ledger sends to. A module overrides it to send email."""
    with closing(WebhookReceiver(authority())) as receiver:
        yield receiver


@pytest.fixture
def jobs(pytestconfig):
    return option(pytestconfig, "jobs")


@pytest.fixture
def fewer_jobs(pytestconfig):
    """For triggers and email, which cost several times as much as a webhook."""
    return max(SHORT_RUN["jobs"], option(pytestconfig, "jobs") // 10)


@pytest.fixture
def ledger(site, far_side, seed, jobs, caplog):
    """The load is on, and jobs are arriving."""
    yield from under_load(Ledger(site.api, far_side, seed=seed, jobs=jobs), caplog)


@pytest.fixture
def triggers(site, far_side, seed, fewer_jobs, caplog):
    """A ledger of triggers. The load is on, and digests are arriving."""
    ledger = TriggerLedger(site.api, far_side, seed=seed, jobs=fewer_jobs)
    yield from under_load(ledger, caplog)
    for endpoint_id in ledger.endpoints:
        site.api.delete(f"/endpoints/{endpoint_id}")


def under_load(ledger, caplog):
    caplog.set_level("ERROR", "urllib3")  # It warns whenever two clients hand back a connection at once.
    ledger.start()
    try:
        ledger.flow()
        yield ledger
    finally:
        ledger.stop()
