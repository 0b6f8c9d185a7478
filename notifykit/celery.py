"""The Celery app. Its messages are tickets that are safe to lose, so it never waits for the broker or insists."""

from typing import Any

from celery import Celery
from django.conf import settings

from notifykit import redis_urls


def configuration() -> dict[str, Any]:
    url = redis_urls.broker_url(settings.REDIS_URL) if settings.REDIS_URL else "memory://localhost"
    return {
        # Named apart, because a CELERY_BROKER_URL that was meant for another program overrides `broker_url`.
        "broker_read_url": url,
        "broker_write_url": url,
        "broker_connection_max_retries": None,
        "broker_connection_retry_on_startup": True,
        "broker_connection_timeout": settings.REDIS_TIMEOUT_SECONDS,
        "broker_transport_options": redis_options() if settings.REDIS_URL else {"polling_interval": 0.007},
        "broker_use_ssl": redis_urls.tls_options(settings.REDIS_URL) or False,
        "task_ignore_result": True,
        "task_publish_retry": False,
        "worker_enable_remote_control": False,
        "worker_hijack_root_logger": False,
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
