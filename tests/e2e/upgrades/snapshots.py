"""A folder for each version holds its database as SQL, its throwaway keys, and what was true of it."""

import hashlib
import re
from pathlib import Path

from django.db import connection

HERE = Path(__file__).parent
ROOT = HERE.parents[2]
REGENERATE = ".venv/bin/pytest tests/upgrades/regenerate.py"
EMAIL, PASSWORD = "ops@shop.example", "correct horse battery"
TOKEN = "Bearer 5ecret-header"


def row_counts():
    with connection.cursor() as cursor:
        tables = connection.introspection.table_names(cursor)
        return {table: cursor.execute(f'SELECT count(*) FROM "{table}"').fetchone()[0] for table in tables}


def migration_digests():
    """Without comments, which hold the time at which a migration was made."""
    files = sorted([*ROOT.glob("*/migrations/0*.py"), *ROOT.glob("notifykit/*/migrations/0*.py")])
    return {
        str(file.relative_to(ROOT)): hashlib.sha256(re.sub(rb"(?m)^#.*|\s", b"", file.read_bytes())).hexdigest()[:16]
        for file in files
    }


def reencrypt_everything(settings):
    """Opens every stored secret, and gives how many there are."""
    from notifykit.core.encryption import rotate

    settings.ENCRYPTION_KEYS = [bytes(32), *settings.ENCRYPTION_KEYS]
    return rotate()
