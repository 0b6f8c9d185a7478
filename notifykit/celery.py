"""The Celery app. Its messages are tickets, which are safe to lose, so publishing never waits or retries.

`jobs.tasks` adds the task, and the bootstep that makes a Celery worker deliver.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import django
from celery import Celery, signals
from django.apps import apps
from django.conf import settings

from notifykit import redis_urls
from notifykit.environment import BadSetting

DEFAULT_SLOTS = 160
SETTINGS = "notifykit.settings"
ROOT = str(Path(__file__).parents[1])


@contextmanager
def exiting_on_bad_setting() -> Iterator[None]:
    """Exit with one line, as the `notifykit` command does, where the `celery` command would print a traceback."""
    try:
        yield
    except BadSetting as error:
        sys.exit(str(error))


@exiting_on_bad_setting()
def load_settings() -> None:
    if not settings.configured:
        os.environ["DJANGO_SETTINGS_MODULE"] = SETTINGS
        import_module(SETTINGS)


def configuration() -> dict[str, Any]:
    load_settings()
    redis_url = settings.REDIS_URL
    url = redis_urls.broker_url(redis_url) if redis_url else "memory://localhost"
    return {
        # Named apart, because a CELERY_BROKER_URL that was meant for another program overrides `broker_url`.
        "broker_read_url": url,
        "broker_write_url": url,
        "broker_connection_max_retries": None,
        "broker_connection_retry_on_startup": True,
        "broker_connection_timeout": settings.REDIS_TIMEOUT_SECONDS,
        "broker_transport_options": redis_options() if redis_url else {},
        "broker_use_ssl": redis_urls.tls_options(redis_url) or False,
        "task_ignore_result": True,
        "task_publish_retry": False,
        "worker_cancel_long_running_tasks_on_connection_loss": True,  # There are none. Celery warns if it is unset.
        "worker_concurrency": DEFAULT_SLOTS,
        "worker_consumer": "jobs.tasks:TicketConsumer",
        "worker_pool": "solo",  # The task must run in the engine's process. This overrides `--pool prefork` too.
        "worker_prefetch_multiplier": 1,
        "worker_redirect_stdouts": False,
    }


def redis_options() -> dict[str, Any]:
    return {
        "ack_emulation": False,
        "global_keyprefix": settings.REDIS_PREFIX,
        "max_retries": 0,
        "socket_connect_timeout": settings.REDIS_TIMEOUT_SECONDS,
        "socket_timeout": settings.REDIS_TIMEOUT_SECONDS,
        **redis_urls.transport_options(settings.REDIS_URL),
    }


# No task uses the database, so Celery's Django fix-up, which closes connections around each, is left out.
app = Celery("notifykit", include=["jobs.tasks"], fixups=[])
app.add_defaults(configuration)
app.set_default()


@signals.import_modules.connect(sender=app)
def set_up_django(**kwargs: Any) -> None:
    if not apps.ready:
        if ROOT not in sys.path:  # In a checkout, Celery finds this package, but none of the apps beside it.
            sys.path.insert(0, ROOT)
        load_settings()
        with exiting_on_bad_setting():  # Providers' adapters read theirs as they register.
            django.setup()
