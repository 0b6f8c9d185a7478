"""Backs up and restores an embedded installation, as a zip of its keys and a paused snapshot of its database."""

import base64
import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import TextIOWrapper
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from django.conf import settings
from django.core.management import CommandError
from django.db import DEFAULT_DB_ALIAS, connection, connections, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.migrations.loader import MigrationLoader
from django.db.utils import load_backend
from django.utils import timezone
from dotenv import dotenv_values

from jobs.models import Pause
from jobs.pauses import whole_pauses
from notifykit import databases, environment
from notifykit.core import startup

DATABASE_NAME = "notifykit.sqlite3"
KEYS_NAME = "keys.env"
MEMBERS = (KEYS_NAME, DATABASE_NAME)  # The database comes last, so that it is never in place without its keys.
HOW_TO_RESUME = "Run `notifykit resume` when the waiting jobs should go out."


def back_up(file: Path) -> None:
    _refuse_to_overwrite(file)
    if not embedded_file().exists():
        raise CommandError(f"There is no database in {settings.DATA_DIR}. Set NOTIFYKIT_DATA_DIR.")
    startup.check_keys()
    with TemporaryDirectory(prefix=".notifykit-backup-", dir=file.parent) as scratch:
        _write_snapshot(_create_private_file(scratch, DATABASE_NAME))
        _create_private_file(scratch, KEYS_NAME).write_text(_format_keys(), encoding="utf-8")
        packed = _create_private_file(scratch, "backup.zip")
        with ZipFile(packed, "w", ZIP_DEFLATED, compresslevel=1) as archive:
            for member in MEMBERS:
                archive.write(Path(scratch, member), member)
        _move_into_place(packed, file)


def restore(file: Path) -> None:
    folder = settings.DATA_DIR
    if settings.KEYS_FILE.exists() or any(folder.glob("notifykit*.sqlite3*")):
        raise CommandError(
            f"{folder} already holds an installation. Move it, or choose another folder with NOTIFYKIT_DATA_DIR."
        )
    try:
        with ZipFile(file) as archive:
            with archive.open(KEYS_NAME) as keys:
                _check_keys_match(dotenv_values(stream=TextIOWrapper(keys, "utf-8"), interpolate=False))
            _unpack(archive, folder)
    except (BadZipFile, KeyError, EOFError, zlib.error):
        raise CommandError(f"{file} is damaged, or was not made by `notifykit backup`.") from None


def pause_copy(database: BaseDatabaseWrapper, reason: str) -> None:
    """Pause all sending in one of two copies of a database, because the other may send the same jobs."""
    # Use the models as this database has them: a backup is often taken just before migrating.
    loader = MigrationLoader(database)
    applied = [key for key in loader.applied_migrations if key in loader.graph.nodes]
    apps = loader.graph.make_state(applied).apps
    with transaction.atomic(database.alias):
        apps.get_model("jobs", "Pause").objects.using(database.alias).create(by=Pause.By.OPERATOR, reason=reason)
        apps.get_model("jobs", "Heartbeat").objects.using(database.alias).all().delete()


def describe_pause() -> list[str]:
    """Return the lines to print if NotifyKit starts while all sending is paused."""
    pauses = whole_pauses().filter(tenant=None).order_by("id")
    if not pauses:
        return []
    return [" ".join(["Sending is paused.", *(pause.reason for pause in pauses if pause.reason)]), HOW_TO_RESUME]


def embedded_file() -> Path:
    return settings.DATA_DIR / DATABASE_NAME


@contextmanager
def using_database(database: dict[str, Any], alias: str = DEFAULT_DB_ALIAS) -> Iterator[BaseDatabaseWrapper]:
    """Send this thread's queries for `alias` to a database that is not in the settings, until the block ends."""
    complete = connections.configure_settings({DEFAULT_DB_ALIAS: database})[DEFAULT_DB_ALIAS]
    previous = connections[alias] if alias == DEFAULT_DB_ALIAS else None
    connections[alias] = temporary = load_backend(complete["ENGINE"]).DatabaseWrapper(complete, alias)
    try:
        yield temporary
    finally:
        temporary.close()
        del connections[alias]
        if previous:
            connections[alias] = previous


def _write_snapshot(copy: Path) -> None:
    reason = f"This installation was restored from a backup of {timezone.now():%Y-%m-%d %H:%M} UTC."
    with connection.cursor() as cursor:
        # No writer waits for this read. It leaves out free pages, where erased content may linger.
        cursor.execute("VACUUM INTO %s", [str(copy.absolute())])
    # With no write-ahead log, the pause is in the file itself as soon as it is committed.
    with using_database(databases.sqlite(copy) | {"OPTIONS": {}}, "copy") as database:
        pause_copy(database, reason)


def _format_keys() -> str:
    encryption_keys = ",".join(base64.b64encode(key).decode() for key in settings.ENCRYPTION_KEYS)
    secret_key = settings.SECRET_KEY.replace("\\", "\\\\").replace("'", "\\'")
    return f"{startup.ENCRYPTION_KEYS}={encryption_keys}\n{startup.SECRET_KEY}='{secret_key}'\n"


def _check_keys_match(saved: dict[str, str | None]) -> None:
    """Raise if the environment sets other keys than the backup's, because it would override them."""
    needed = environment.encryption_keys(saved[startup.ENCRYPTION_KEYS] or "")
    unset = startup.missing_keys()
    if startup.SECRET_KEY not in unset and saved[startup.SECRET_KEY] != settings.SECRET_KEY:
        raise CommandError(f"{startup.SECRET_KEY} is not the backup's. Unset it, and the backup's own is used.")
    if startup.ENCRYPTION_KEYS not in unset and not set(needed) <= set(settings.ENCRYPTION_KEYS):
        raise CommandError(f"{startup.ENCRYPTION_KEYS} lacks the backup's keys. Unset it, and they are used.")


def _unpack(archive: ZipFile, folder: Path) -> None:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not any(folder.iterdir()) and folder.stat().st_uid == os.getuid():
        folder.chmod(0o700)
    with TemporaryDirectory(prefix=".notifykit-restore-", dir=folder) as scratch:
        for member in MEMBERS:
            with archive.open(member) as packed, _create_private_file(scratch, member).open("wb") as unpacked:
                shutil.copyfileobj(packed, unpacked)
        for member in MEMBERS:
            _move_into_place(Path(scratch, member), folder / member)


def _create_private_file(folder: str, name: str) -> Path:
    path = Path(folder, name)
    path.touch(mode=0o600)
    return path


def _refuse_to_overwrite(path: Path) -> None:
    if os.path.lexists(path):
        raise CommandError(f"{path} already exists. Give the name of a new file.")


def _move_into_place(finished: Path, path: Path) -> None:
    _sync(finished)
    _refuse_to_overwrite(path)
    finished.rename(path)
    _sync(path.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
