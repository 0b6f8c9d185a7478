"""The checks of `notifykit doctor`. Unlike the checks before a start, they create and record nothing."""

import os
import shutil
from collections.abc import Callable, Iterator
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from django.conf import settings
from django.db import DatabaseError, connection
from django.db.migrations.loader import MigrationLoader
from django.urls import reverse

from emails.platform import missing_for_platform_mail, pauses_on_platform_mail
from jobs.monitoring import health
from jobs.monitoring.backlog import backlog_by_lane
from notifykit.core import redis, startup
from notifykit.core.encryption import fingerprint, newest_key
from notifykit.core.models import EncryptionKey
from notifykit.core.net.certificate import BadCertificateFiles
from notifykit.core.net.proxy import ProxyError, TunnelDenied, check_login
from notifykit.core.net.sockets import Deadline
from notifykit.environment import LOCAL_NAMES, host_of
from notifykit.settings import env
from ops.submission import NO_CERTIFICATE, load_certificate
from tenants.lifecycle import PLATFORM_ID

LOW_DISK_BYTES = 200 * 1024 * 1024
PROXY_TIMEOUT_SECONDS = 10


class Finding(NamedTuple):
    level: Literal["ok", "warn", "FAIL", "skip"]
    text: str
    fix: str = ""


ok = partial(Finding, "ok")
warning = partial(Finding, "warn")
problem = partial(Finding, "FAIL")


def check_settings() -> Iterator[Finding]:
    yield ok("Every value is valid.")
    for name in sorted(env.values.keys() - env.known - {"NOTIFYKIT_ENV_FILE"}):
        if name.startswith("NOTIFYKIT_") and (meant := get_close_matches(name, env.known, n=1, cutoff=0.88)):
            yield warning(f"{name} is not a setting, so it does nothing.", f"Rename it, if you meant {meant[0]}.")
    if not (url := settings.CONFIGURED_URL):
        yield warning(
            "NOTIFYKIT_URL is not set, so links in emails work on this machine only.",
            "Set it to the public address, such as https://notify.example.com.",
        )
    elif url.startswith("http://") and host_of(url) not in LOCAL_NAMES:
        yield warning(
            "NOTIFYKIT_URL is plain HTTP, so keys and passwords travel unencrypted.",
            "Put a TLS proxy in front, and give its https:// address.",
        )


def check_submission() -> Iterator[Finding]:
    if not settings.SMTP_PORT:
        yield ok("Off, as NOTIFYKIT_SMTP_PORT is not set.")
        return
    try:
        if load_certificate():
            yield ok(f"Its certificate can be used, on port {settings.SMTP_PORT}.")
        else:
            yield warning(NO_CERTIFICATE, "Set it and NOTIFYKIT_SMTP_KEY_FILE, if other machines will send.")
    except BadCertificateFiles as error:
        yield problem(str(error), "Correct NOTIFYKIT_SMTP_CERT_FILE and NOTIFYKIT_SMTP_KEY_FILE.")


def check_proxy() -> Iterator[Finding]:
    if not settings.OUTBOUND_PROXY:
        yield ok("None, as NOTIFYKIT_OUTBOUND_PROXY is not set.")
        return
    try:
        check_login(settings.OUTBOUND_PROXY, Deadline(PROXY_TIMEOUT_SECONDS))
    except ProxyError as error:
        yield problem(f"{error}, so jobs wait.", "Start the proxy, or correct NOTIFYKIT_OUTBOUND_PROXY.")
    except TunnelDenied:
        yield warning(
            "It answers, but its rules forbid a trial tunnel, so the login could not be checked.",
            "Send a webhook. If that gets a 403 too, let this machine CONNECT in the proxy's rules.",
        )
    else:
        yield ok("It answers, and does not refuse the login.")


def check_broker() -> Iterator[Finding]:
    if not settings.REDIS_URL:
        yield ok("In memory, as REDIS_URL is not set.")
        return
    from redis import AuthenticationError, RedisError  # Late, as in `notifykit.core.redis`.

    try:
        redis.client().ping()  # Not `health.is_broker_up`, because the fix depends on the error.
    except AuthenticationError:
        yield problem("Redis refuses the login.", "Correct the password in REDIS_URL.")
    except (RedisError, OSError) as error:
        yield problem(f"Redis is not answering ({type(error).__name__}).", "Start Redis, or correct REDIS_URL.")
    else:
        yield ok("Redis answers.")


def check_workers() -> Iterator[Finding]:
    workers = list(health.live_workers())
    if not workers:
        yield problem("No worker is alive, so nothing is sent.", "Run `notifykit start` or `notifykit worker`.")
    elif unserved := health.unserved_queues(workers):
        yield problem(
            f"No worker serves {', '.join(unserved)}, so jobs there wait.",
            "Run `notifykit worker`, which serves every queue, or add these to a worker's --channels or -Q.",
        )
    else:
        yield ok(f"{len(workers)} alive, and every queue in use is served.")
    if settings.ENCRYPTION_KEYS and (others := [worker.name for worker in workers if worker.key != newest_key()]):
        yield warning(
            f"Another key is used for encrypting by {', '.join(others)}.",
            "Give every process the same NOTIFYKIT_ENCRYPTION_KEYS, and restart them.",
        )
    console = settings.PUBLIC_URL + reverse("admin:index")
    if health.paused_since():
        yield warning("Everything is paused.", f"Resume it at {console}.")
    elif pauses_on_platform_mail().exists():
        yield warning("The platform's mail is paused, and so are sign-in codes.", f"Resume it at {console}.")
    if slow := health.slow_queues(backlog_by_lane()):
        yield warning(f"{health.describe_wait(slow)}.", f"Add a worker. {console} shows whose jobs they are.")


def check_platform_mail() -> Iterator[Finding]:
    if missing := missing_for_platform_mail():
        yield warning(
            f"Sign-in codes and invitations reach nobody until the platform has {missing}.",
            f"Set it up at {settings.PUBLIC_URL}{reverse('providers', args=[PLATFORM_ID])}.",
        )
    else:
        yield ok("It has a provider and a sender.")


def check_database() -> Iterator[Finding]:
    name, fix = "PostgreSQL", "Start PostgreSQL, or correct DATABASE_URL."
    if connection.vendor == "sqlite":
        name, fix = connection.settings_dict["NAME"], "Restore it from a backup, or correct NOTIFYKIT_DATA_DIR."
        if not os.access(name, os.F_OK):
            yield problem(
                f"There is no database in {settings.DATA_DIR}, or this user cannot see it.",
                "Run `notifykit start` to make one, or set NOTIFYKIT_DATA_DIR or DATABASE_URL.",
            )
            return
        if not all(os.access(path, os.R_OK | os.W_OK) for path in (name, settings.DATA_DIR)):
            yield problem(f"This user cannot write to {name}.", "Run NotifyKit as the owner of the data folder.")
            return
        if (free := shutil.disk_usage(Path(name).parent).free) < LOW_DISK_BYTES:
            yield warning(f"The disk has {free >> 20} MB left.", "Make room. On a full disk, every send is refused.")
        connection.settings_dict["OPTIONS"]["init_command"] = "PRAGMA query_only=ON"
    try:
        tables = set(connection.introspection.table_names())
    except DatabaseError as error:
        yield problem(f"Cannot use {name}: {str(error).splitlines()[0]}", fix)
        return
    if startup.belongs_to_another_site(tables):
        yield problem(f"Another Django site keeps its tables in {name}.", "Give NotifyKit a database of its own.")
    else:
        yield ok(f"{name} answers.")


def check_migrations() -> Iterator[Finding]:
    loader = MigrationLoader(connection)
    if startup.has_pending_migrations():
        yield problem("The database is not up to date.", "Run `notifykit migrate`.")
    elif any(app in loader.migrated_apps for app, _ in loader.applied_migrations.keys() - loader.disk_migrations):
        yield warning("A newer release has migrated this database.", "Upgrade NotifyKit here too.")
    else:
        yield ok("The database is up to date.")


def check_keys() -> Iterator[Finding]:
    file = settings.KEYS_FILE
    if file.exists() and file.stat().st_mode & 0o077:
        yield warning(f"Other users have access to {file}.", f"Run `chmod 600 {file}`.")
    held = [fingerprint(key).hex() for key in settings.ENCRYPTION_KEYS]
    if missing := " and ".join(startup.missing_keys()):
        yield problem("Keys that this database was set up with are missing.", f"Set {missing}, or restore {file}.")
    elif EncryptionKey.objects.exclude(fingerprint__in=held).exists():
        yield problem(
            "The database holds secrets that were encrypted with another key.",
            f"Add that key to NOTIFYKIT_ENCRYPTION_KEYS, or restore the {file.name} that belongs to this database.",
        )
    elif EncryptionKey.objects.exclude(fingerprint=held[0]).exists():
        yield warning("Some secrets are still encrypted with an older key.", "Run `notifykit rotate-keys`.")
    else:
        yield ok("Every encryption key that the database has used is here.")


# Each check, and the one that must pass before it can say anything.
CHECKS: dict[str, tuple[Callable[[], Iterator[Finding]], str | None]] = {
    "Settings": (check_settings, None),
    "Database": (check_database, None),
    "Migrations": (check_migrations, "Database"),
    "Keys": (check_keys, "Migrations"),
    "Broker": (check_broker, None),
    "Workers": (check_workers, "Migrations"),
    "Platform mail": (check_platform_mail, "Keys"),
    "SMTP submission": (check_submission, None),
    "Outbound proxy": (check_proxy, None),
}


def examine() -> Iterator[tuple[str, Finding]]:
    """Yield the findings of every check that can be run, however many fail."""
    passed: set[str | None] = {None}
    for name, (check, needs) in CHECKS.items():
        findings = run(check) if needs in passed else [Finding("skip", "Not checked until the above is fixed.")]
        if all(finding.level in ("ok", "warn") for finding in findings):
            passed.add(name)
        yield from ((name, finding) for finding in findings)


def run(check: Callable[[], Iterator[Finding]]) -> list[Finding]:
    try:
        return list(check())
    except DatabaseError as error:
        fix = "Run this again. If it stays, the database is damaged or its user lacks rights: repair or restore it."
        return [problem(f"A query failed: {str(error).splitlines()[0]}", fix)]
