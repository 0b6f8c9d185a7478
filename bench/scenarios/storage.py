"""What a job's history takes on disk."""

import sqlite3
from contextlib import closing

import psycopg

from bench import rates
from bench.load import load_on
from bench.registry import Broken, Figure, scenario
from bench.stack import Stack
from tests.support.deployment import Deployment

ERASE = """
from jobs import models, retention
from tenants.models import Tenant
Tenant.objects.update(content_days=0)
list(retention.erase_old_content())
print(models.Content.objects.count())
"""


def compacted_bytes(server: Deployment) -> int:
    """Return the size of the tables and indexes, without the free space that later jobs would fill."""
    if url := server.env.get("DATABASE_URL"):
        with psycopg.connect(url, autocommit=True) as postgres:
            postgres.execute("VACUUM FULL")
            # Not `pg_database_size`, which counts other files too, and so varies from one run to the next.
            [(size,)] = postgres.execute("SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables")
    else:
        with closing(sqlite3.connect(server.data_dir / "notifykit.sqlite3", timeout=60)) as sqlite:
            sqlite.execute("VACUUM")
            [(size,)] = sqlite.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
    return int(size)


@scenario()
async def storage(stack: Stack) -> list[Figure]:
    """The size of 30,000 delivered webhooks in a compacted database, before and after their content is erased."""
    server, count = stack.start(), stack.scaled(30_000)
    key = server.create_tenant().key
    empty = compacted_bytes(server)
    async with load_on(server.url) as load:
        await rates.batch(load, key, count)
    whole = compacted_bytes(server)
    if (erasing := server.run("shell", "-v0", "-c", ERASE)).stdout.strip() != "0":
        raise Broken(f"Some content was not erased. {erasing.stderr}")
    return [
        Figure("a job, with its content", (whole - empty) / count, "B"),
        Figure("a job, once that is erased", (compacted_bytes(server) - empty) / count, "B", at_most=600),
    ]
