"""Fixtures that run NotifyKit inside the test process, on a real database."""

import shutil
from contextlib import nullcontext

import pytest
from django.conf import settings as django_settings
from django.db import connection, transaction

from tests.support import migrated, waiting
from tests.support.chores import slow_chores_postponed
from tests.support.client import Api
from tests.support.receiver import Receiver
from tests.support.worker import WorkerRunner

pytest_plugins = [
    "tests.support.console",
    "tests.support.deployment",
    "tests.support.endpoints",
    "tests.support.nameserver",
    "tests.support.pages",
    "tests.support.payments",
    "tests.support.proxy",
    "tests.support.simulation",
    "tests.support.smtp",
    "tests.support.vendors",
    "tests.support.campaigns",  # After vendors, which it imports, so that pytest can rewrite their asserts.
    "tests.support.chat",  # Likewise.
    "tests.support.github",  # Likewise.
    "tests.support.oauth",  # Likewise.
    "tests.support.vendors.sms",
    "tests.support.push",  # After oauth, which it imports.
]


def pytest_configure():
    # Each new test client builds the middleware, and WhiteNoise would list every static file each time.
    django_settings.WHITENOISE_AUTOREFRESH = True


@pytest.fixture(scope="session")
def django_db_setup(request, production, django_db_blocker):
    """Point this process at a copy of a migrated database. Each test process has servers of its own."""
    if production:
        request.getfixturevalue("redis_server")
        name = "test"
        request.getfixturevalue("postgres_server").create_database(name, template=migrated.TEMPLATE)
    else:
        name = str(django_settings.DATA_DIR / "test.sqlite3")
        shutil.copy(migrated.sqlite_folder() / "notifykit.sqlite3", name)
        # No test in this process cuts the power.
        connection.settings_dict["OPTIONS"]["init_command"] += "; PRAGMA synchronous=OFF"
    with django_db_blocker.unblock():
        connection.close()
        connection.settings_dict["NAME"] = name
        empty_tables()  # The copy names the key that it was migrated with.
    yield
    with django_db_blocker.unblock():
        connection.close()


@pytest.fixture
def transactional_db(django_db_setup, django_db_blocker):
    """Replace pytest-django's fixture, whose truncating and refilling of tables would be most of a test's time."""
    with django_db_blocker.unblock():
        yield
        empty_tables()


def empty_tables():
    tables = set(connection.introspection.django_table_names()) - {"django_content_type", "auth_permission"}
    statements = [f"DELETE FROM {table}" for table in tables]
    with transaction.atomic(), connection.cursor() as cursor:
        for statement in ["; ".join(statements)] if connection.vendor == "postgresql" else statements:
            cursor.execute(statement)


@pytest.fixture
def clean_slate(request, transactional_db, production, settings):
    """Provide an empty database whose commits are real, and clear what earlier tests have cached."""
    from tenants.keys import clear_caches

    settings.EMAIL_BACKEND = "emails.platform.EmailBackend"  # Django swaps it out for tests.
    clear_caches()
    if production:
        request.getfixturevalue("redis_server").flush()


@pytest.fixture
def make_tenant(clean_slate):
    from tenants.lifecycle import create_tenant
    from webhooks.signing import rotate_secret

    def make_tenant(name="Acme", plan="unlimited"):
        tenant = create_tenant(name, plan=plan)
        tenant.signing_secret = rotate_secret(tenant)
        return tenant

    return make_tenant


@pytest.fixture
def tenant(make_tenant):
    return make_tenant()


@pytest.fixture
def make_api(make_tenant):
    """Return a function that makes a client with a new key, for a new tenant unless one is given."""
    from tenants.keys import create_key

    def make_api(*, plan="unlimited", scope=None, test=False, tenant=None):
        tenant = tenant or make_tenant("Globex", plan)
        _, key = create_key(tenant, name="Tests", scope=scope or ("send" if test else "full"), test=test)
        return Api(key, tenant=tenant)

    return make_api


@pytest.fixture
def api(make_api, tenant):
    return make_api(tenant=tenant)


@pytest.fixture
def test_api(make_api, tenant):
    return make_api(tenant=tenant, test=True)


@pytest.fixture
def receivers():
    made = []
    yield made
    for receiver in made:
        receiver.close()


@pytest.fixture
def make_receiver(receivers):
    def make_receiver(tls=None):
        receivers.append(Receiver(tls))
        return receivers[-1]

    return make_receiver


@pytest.fixture
def receiver(make_receiver):
    return make_receiver()


@pytest.fixture
def slack(make_receiver, settings):
    slack = make_receiver()
    settings.SLACK_WEBHOOK_URL = f"{slack.url}/services/T000/B000/token"
    return slack


class QuickRunner(WorkerRunner):
    """A runner whose `drain` leaves out the slow chores. A test that needs them calls `start` first."""

    def drain(self, **options):
        with nullcontext() if self.running else slow_chores_postponed():
            super().drain(**options)


@pytest.fixture
def worker(clean_slate, receivers, settings):
    """Yield a worker runner. It depends on `settings`, so that a test's changes last until the worker has stopped."""
    runner = QuickRunner()
    yield runner
    for receiver in receivers:
        receiver.release()  # Stopping waits for the sends in flight.
    runner.stop()


@pytest.fixture
def notices(tenant):
    """Give the tenant an owner, and return a function that lists the emails written to owners."""
    from emails.message import Email
    from jobs.content import open_parts
    from jobs.models import CapturedMessage, Content
    from tenants.lifecycle import PLATFORM_ID
    from tenants.models import Member, User

    Member.objects.create(tenant=tenant, user=User.objects.create_user("owner@shop.example"), role="owner")

    def notices():
        stored = {
            row.pk: row for model in (Content, CapturedMessage) for row in model.objects.filter(job__tenant=PLATFORM_ID)
        }
        return [Email.from_bytes(open_parts(PLATFORM_ID, stored[job_id]).body) for job_id in sorted(stored)]

    return notices


@pytest.fixture
def send_batch():
    """Return a function that sends a batch and returns its job ids. An item without a `type` is a webhook."""

    def send_batch(api, items):
        notifications = [item if "type" in item else {"type": "webhook", "payload": {}, **item} for item in items]
        reply = api.post("/notifications/batch", {"notifications": notifications})
        assert reply.status_code == 202, reply
        return [job["jobId"] for job in reply.data["jobs"]]

    return send_batch


@pytest.fixture
def wait_until():
    return waiting.wait_until
