"""Search everything that NotifyKit has stored for a secret or an address."""

import base64
import socket
from contextlib import contextmanager
from urllib.parse import urlsplit

import psycopg
from django.db import connection
from psycopg import sql

from notifykit.core.encryption import COLUMNS, decrypt


def stored_bytes(deployment):
    if not deployment.env.get("DATABASE_URL"):
        return b"".join(file.read_bytes() for file in deployment.data_dir.glob("*.sqlite3*"))
    with psycopg.connect(deployment.env["DATABASE_URL"]) as database:
        tables = database.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'").fetchall()
        queries = [sql.SQL("SELECT whole::text FROM {} whole").format(sql.Identifier(table)) for (table,) in tables]
        return "".join(row for query in queries for (row,) in database.execute(query)).encode()


@contextmanager
def redis_traffic(deployment):
    """Yield a bytearray that, after the block, holds every command sent to Redis. Its keys would not last."""
    traffic = bytearray()
    if not deployment.env.get("REDIS_URL"):
        yield traffic
        return
    url = urlsplit(deployment.env["REDIS_URL"])
    with socket.create_connection((url.hostname, url.port), timeout=20) as monitor, monitor.makefile("rb") as lines:
        monitor.sendall(b"MONITOR\r\n")
        assert lines.readline() == b"+OK\r\n"
        yield traffic
        monitor.sendall(b"QUIT\r\n")
        traffic += lines.read()


def is_readable_in(haystack, secret):
    """Return whether the secret appears as text, as hex, or inside base64, where it has three spellings."""
    secret = secret.encode()
    in_base64 = [base64.b64encode(secret[start:])[:-4] for start in range(3)]
    return any(spelling in haystack for spelling in [secret, secret.hex().encode(), *in_base64])


def tables_with(text):
    """Return the tables of this process's database that hold a lower-case text, in any case, even encrypted."""
    found = tables_with_plain(text)
    for rows, name, owner_of in COLUMNS:
        if any(
            text in lower_text(decrypt(getattr(row, name), owner=owner_of(row))) for row in rows.exclude(**{name: b""})
        ):
            found.add(rows.model._meta.db_table)
    return found


def tables_with_plain(text):
    """Return the tables that give a lower-case text away to someone who has the database, but not its keys."""
    found = set()
    with connection.cursor() as cursor:
        for table in connection.introspection.table_names():
            cursor.execute(f"SELECT * FROM {table}")
            if any(text in lower_text(value) for row in cursor.fetchall() for value in row):
                found.add(table)
    return found


def lower_text(value):
    return str(bytes(value) if isinstance(value, memoryview) else value).lower()
