"""Checks the database and the keys before a command uses them, and creates them for a new installation.

Each error is one line that says what to do.
"""

import base64
import fcntl
import os
import pkgutil
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from django.apps import apps
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import CommandError
from django.db import DatabaseError, connection
from django.db.migrations.recorder import MigrationRecorder

from notifykit import environment
from notifykit.core import encryption
from notifykit.core.models import EncryptionKey

SECRET_KEY = "NOTIFYKIT_SECRET_KEY"
ENCRYPTION_KEYS = "NOTIFYKIT_ENCRYPTION_KEYS"
MIGRATIONS_TABLE = "django_migrations"
KEYS_TABLE = EncryptionKey._meta.db_table


def check_ready() -> None:
    """Raise `CommandError` unless the database answers, is ours and is up to date, and this process has its keys."""
    check_database()
    check_keys()


def check_database() -> None:
    if (file := _sqlite_file()) and not file.exists():
        raise CommandError(
            f"There is no database in {settings.DATA_DIR}. Run `notifykit start` or `notifykit migrate` first, "
            "or set NOTIFYKIT_DATA_DIR or DATABASE_URL."
        )
    _open_database()
    if has_pending_migrations():
        raise CommandError("The database is not up to date. Run `notifykit migrate` first.")
    _require_keys()


def prepare_to_migrate() -> bool:
    """Create the files and keys that a new installation lacks, and return whether it is new."""
    tables = _open_database()
    is_new = MIGRATIONS_TABLE not in tables
    if is_new:
        _generate_missing_keys()
    _require_keys()
    if KEYS_TABLE in tables:
        check_keys()  # Before anything is changed.
    return is_new


def has_pending_migrations() -> bool:
    """Return whether any migration has not been applied. It goes by their names, as importing them would cost 2 MB."""
    applied = MigrationRecorder(connection).applied_migrations()
    return any(
        (app.label, module.name) not in applied
        for app in apps.get_app_configs()
        for module in pkgutil.iter_modules([str(Path(app.path, "migrations"))])
        if module.name[0].isdigit()
    )


def belongs_to_another_site(tables: set[str]) -> bool:
    """Return whether the tables are another Django site's. Its migrations cannot tell: our app names are common."""
    ours = {model._meta.db_table for model in apps.get_models(include_auto_created=True)} | {MIGRATIONS_TABLE}
    return MIGRATIONS_TABLE in tables and KEYS_TABLE not in tables and bool(tables - ours)


def check_keys() -> None:
    _require_keys()
    try:
        encryption.check_keys()
    except encryption.WrongKey as error:
        raise CommandError(str(error)) from None


def missing_keys() -> list[str]:
    present = {SECRET_KEY: _has_secret_key(), ENCRYPTION_KEYS: bool(settings.ENCRYPTION_KEYS)}
    return [name for name, is_present in present.items() if not is_present]


def moved_file() -> Path:
    """Return where `move-to-postgresql` sets the embedded database aside."""
    return settings.DATA_DIR / "notifykit.moved.sqlite3"


def _require_keys() -> None:
    if missing := missing_keys():
        raise CommandError(
            f"This database was set up with keys that are missing here. Set {' and '.join(missing)}, "
            f"or restore {settings.KEYS_FILE}."
        )


def _sqlite_file() -> Path | None:
    if connection.vendor == "sqlite" and moved_file().exists():
        raise CommandError(f"The database in {settings.DATA_DIR} was moved to PostgreSQL. Set DATABASE_URL.")
    return Path(connection.settings_dict["NAME"]) if connection.vendor == "sqlite" else None


def _open_database() -> set[str]:
    """Connect, refuse another site's database, and return the names of the tables."""
    if file := _sqlite_file():
        _create_sqlite_file(file)
    name = file or "the database in DATABASE_URL"
    try:
        tables = set(connection.introspection.table_names())
    except DatabaseError as error:
        raise CommandError(f"Cannot use {name}: {str(error).splitlines()[0]}") from None

    if belongs_to_another_site(tables):
        raise CommandError(f"Another Django site keeps its tables in {name}. Give NotifyKit a database of its own.")
    return tables


def _create_sqlite_file(path: Path) -> None:
    """Create the database's file, for its owner only. SQLite copies its permissions to the other files."""
    with _writing_to_data_folder():
        tempfile.TemporaryFile(dir=settings.DATA_DIR).close()  # Fails if SQLite could not create them.
        # Never open an existing one: closing it would drop the locks that SQLite holds on it in this process.
        with suppress(FileExistsError):
            path.touch(mode=0o600, exist_ok=False)
    if not os.access(path, os.R_OK | os.W_OK):
        raise CommandError(f"Cannot write to {path}. Run NotifyKit as the user who owns it.")


def _generate_missing_keys() -> None:
    if not missing_keys():
        return
    with _writing_to_data_folder(), open(settings.KEYS_FILE, "a", opener=partial(os.open, mode=0o600)) as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # Two first starts at once must agree on the keys.
        _load_keys()
        file.writelines(f"\n{name}={base64.b64encode(secrets.token_bytes(32)).decode()}\n" for name in missing_keys())
        file.flush()
        os.fsync(file.fileno())
    _load_keys()


def _load_keys() -> None:
    env = environment.Environment()
    env.set_defaults(environment.read_env_file(settings.KEYS_FILE))
    settings.SECRET_KEY = env.read(SECRET_KEY, environment.secret_key, "")
    settings.ENCRYPTION_KEYS = env.read(ENCRYPTION_KEYS, environment.encryption_keys, list[bytes]())


def _has_secret_key() -> bool:
    try:
        return bool(settings.SECRET_KEY)
    except ImproperlyConfigured:  # How Django says that it is empty.
        return False


@contextmanager
def _writing_to_data_folder() -> Iterator[None]:
    folder = settings.DATA_DIR
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # An empty folder was made for us. One with other things in it keeps its permissions.
        if not any(folder.iterdir()) and folder.stat().st_uid == os.getuid():
            folder.chmod(folder.stat().st_mode & 0o700)
        yield
    except OSError as error:
        reason = "a file has that name" if isinstance(error, FileExistsError) else error.strerror
        raise CommandError(
            f"Cannot write to the data folder {folder}: {reason}. Choose another with NOTIFYKIT_DATA_DIR."
        ) from None
