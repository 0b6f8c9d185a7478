"""The two set-ups, and which tests run on each.

pytest loads this plugin first, so that it can set the environment before Django reads it.
"""

import base64
import gc
import os
import secrets
import shutil
import sys
import tempfile

import django
import pytest

from tests.live.services import live_settings
from tests.support.migrated import ROOT, MigratedPostgres
from tests.support.ports import free_port
from tests.support.servers import RedisServer, servers_are_installed

pytest.register_assert_rewrite("tests.support.client", "tests.support.contracts")

LIVE_TESTS = (ROOT / "tests/live").resolve()
POSTGRES = MigratedPostgres()
REDIS = RedisServer()
NOWHERE = f"http://127.0.0.1:{free_port()}"  # Where a vendor is until a test fakes it.
VENDORS = "SENDGRID", "RESEND", "POSTMARK", "SES", "MAILGUN", "MICROSOFT_TOKEN", "GOOGLE_TOKEN", "PAYSTACK", "POLAR"
SMS_VENDORS = "TWILIO", "TELNYX"
VENDORS += ("FCM",)
TEST_SETTINGS = {
    "NOTIFYKIT_ALLOWED_NETWORKS": "127.0.0.0/8",
    "NOTIFYKIT_DNS_SERVER": NOWHERE.removeprefix("http://"),
    **{f"NOTIFYKIT_{vendor}_URL": NOWHERE for vendor in SMS_VENDORS},
    "NOTIFYKIT_RETRY_BASE_SECONDS": "0.05",
    **{f"NOTIFYKIT_{vendor}_URL": NOWHERE for vendor in VENDORS},
}


def is_setting(name):
    return name.startswith(("NOTIFYKIT_", "CELERY_")) or name in {"DATABASE_URL", "REDIS_URL", "DJANGO_SETTINGS_MODULE"}


def pytest_addoption(parser):
    parser.addoption(
        "--setup",
        choices=["embedded", "production"],
        default="embedded",
        help="embedded: SQLite and memory. production: PostgreSQL and Redis, which pytest starts.",
    )
    parser.addoption(
        "--split", action="store_true", help="Share the tests that name no set-up with a run on the other."
    )
    parser.addoption("--live", action="store_true", help="Run tests/live, which calls real services, and no others.")
    parser.addoption("--program", help="An installed `notifykit` for deployments to run, in place of the checkout.")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config):
    # Many container images turn the byte-code cache off, and each process that a test starts would compile NotifyKit.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    sys.dont_write_bytecode = False

    live = live_settings() if early_config.known_args_namespace.live else {}
    data_dir = tempfile.mkdtemp(prefix="notifykit-tests-")
    early_config.add_cleanup(lambda: shutil.rmtree(data_dir))
    for name in list(filter(is_setting, os.environ)):
        del os.environ[name]
    os.environ.update(
        TEST_SETTINGS | live,
        DJANGO_SETTINGS_MODULE="notifykit.settings",
        NOTIFYKIT_ENV_FILE=os.devnull,
        NOTIFYKIT_DATA_DIR=data_dir,
        NOTIFYKIT_SECRET_KEY=secrets.token_hex(32),
        NOTIFYKIT_ENCRYPTION_KEYS=base64.b64encode(secrets.token_bytes(32)).decode(),
    )
    if early_config.known_args_namespace.setup == "production":
        if not servers_are_installed():
            raise pytest.UsageError("--setup=production needs PostgreSQL's initdb and redis-server.")
        os.environ.update(DATABASE_URL=POSTGRES.url(), REDIS_URL=REDIS.url())
    from notifykit.environment import BadSetting  # Only now, because its package makes the Celery app.

    try:
        django.setup()
    except BadSetting as error:  # One of a live run's.
        raise pytest.UsageError(str(error)) from None


def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[item for item in items if not runs_here(item)])
    items[:] = filter(runs_here, items)


def runs_here(item):
    """Return whether this run takes the test. `only_on` overrides `both_setups`."""
    if item.path.resolve().is_relative_to(LIVE_TESTS) != item.config.getoption("live"):
        return False
    setup = item.config.getoption("setup")
    if only_on := item.get_closest_marker("only_on"):
        return only_on.args[0] == setup
    if item.get_closest_marker("both_setups") or not item.config.getoption("split"):
        return True
    # A simulation repeats the same few queries thousands of times, which costs far less on SQLite.
    return setup == ("embedded" if "simulation" in item.fixturenames else "production")


def pytest_collection_finish():
    gc.freeze()  # As the server does. Each full collection would otherwise walk every imported module.
    gc.set_threshold(10_000)


@pytest.fixture(scope="session")
def production(pytestconfig):
    return pytestconfig.getoption("setup") == "production"


@pytest.fixture(scope="session")
def postgres_server():
    """Shared by all the tests of this process. A test that harms a server makes its own."""
    with POSTGRES:
        yield POSTGRES


@pytest.fixture(scope="session")
def redis_server():
    with REDIS:
        yield REDIS
