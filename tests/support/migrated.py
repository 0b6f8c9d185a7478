"""Migrated databases, which are built once for each set of migrations and then copied, because migrating is slow."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import psycopg

from tests.support.servers import PostgresServer, postgres_program

ROOT = Path(__file__).parents[2]
CACHE = ROOT / ".database_cache"
UNUSED_SECONDS = 86_400  # After this long, no run can still be copying an entry.
TEMPLATE = "migrated"


class MigratedPostgres(PostgresServer):
    """A server that starts with a migrated database called `TEMPLATE`."""

    def prepare(self):
        data = shutil.copytree(cached(build_postgres) / "data", self.folder / "data")
        if self.user:
            subprocess.run(["chown", "-R", self.user, data], check=True)


def sqlite_folder():
    """Return the data folder that `notifykit migrate` makes. Never change it: copy it."""
    return cached(build_sqlite) / "notifykit-data"


def copy_migrated(data_dir, database_url=None):
    """Leave a new installation as `notifykit migrate` would, and return whether that was possible."""
    if data_dir.exists():
        return False
    if not database_url:
        shutil.copytree(sqlite_folder(), data_dir)
        return True
    with psycopg.connect(database_url) as database:
        name = database.info.dbname
        has_template = database.execute("SELECT 1 FROM pg_database WHERE datname = %s", [TEMPLATE]).fetchone()
        has_tables = database.execute("SELECT 1 FROM pg_tables WHERE schemaname = 'public'").fetchone()
    if has_tables or not has_template:
        return False
    with psycopg.connect(database_url, dbname="postgres", autocommit=True) as server:
        server.execute(f"DROP DATABASE {name} WITH (FORCE)")
        server.execute(f"CREATE DATABASE {name} TEMPLATE {TEMPLATE}")
    shutil.copytree(cached(build_postgres) / "notifykit-data", data_dir)  # The keys.
    return True


@cache
def cached(build):
    """Return the folder that `build` has filled for the present migrations. Of several runs, one builds it."""
    name = build.__name__.removeprefix("build_")
    entry = CACHE / f"{name}-{digest()}"
    CACHE.mkdir(exist_ok=True)
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not entry.exists():
            unfinished = Path(tempfile.mkdtemp(prefix=f"{name}-", dir=CACHE))
            build(unfinished)
            unfinished.rename(entry)
        entry.touch()
        for other in CACHE.glob(f"{name}-*"):
            if other.stat().st_mtime < time.time() - UNUSED_SECONDS:
                shutil.rmtree(other)
    return entry


def digest():
    """Return a hash of our migrations, the libraries' versions, and the code and the server that apply them."""
    files = sorted([*ROOT.glob("*/migrations/*.py"), *ROOT.glob("notifykit/*/migrations/*.py")])
    files += [Path(__file__), Path(__file__).with_name("servers.py"), ROOT / "requirements.txt"]
    found = hashlib.sha256(b"".join(file.name.encode() + file.read_bytes() for file in files))
    if postgres := postgres_program("postgres"):
        found.update(f"{postgres} {Path(postgres).stat().st_mtime}".encode())
    return found.hexdigest()[:16]


def build_sqlite(folder):
    migrate(folder)


def build_postgres(folder):
    with PostgresServer() as server:
        migrate(folder, DATABASE_URL=server.create_database(TEMPLATE))
        server.stop()
        shutil.copytree(server.folder / "data", folder / "data")


def migrate(folder, **env):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("NOTIFYKIT_", "DATABASE_"))}
    subprocess.run(
        [sys.executable, ROOT / "manage.py", "migrate"],
        cwd=folder,
        env=inherited | env,
        check=True,
        stdout=subprocess.DEVNULL,
    )
