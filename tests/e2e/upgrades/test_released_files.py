"""A release's fixtures and migrations never change. To change the schema, add a migration."""

from hashlib import sha256
from pathlib import Path

import pytest

from tests.support.migrated import ROOT

pytestmark = pytest.mark.only_on("embedded")

HERE = Path(__file__).parent
FIXTURES = {
    "0.1.0/additions.json": "6daa2c142016314b0ca4faca806d653806e23f2647964141caf1ee607e587b87",
    "0.1.0/backup.zip": "1c25d983e65b5580db816f4f31c6e102c1748f1f5675d4186aff4568c977002a",
    "0.1.0/client.spool": "bafc42ee4d7d995b6a4c806a7010c26100e64ca37a4cb0bfd6643053d26b76e1",
    "0.1.0/database.sql": "c1b426c63706527c3ae7a8af47fff4c2d2c240d69145696923218ec8a3899573",
    "0.1.0/facts.json": "64610ad9f49c812cca43f1376c994f2ff0aa9dd49fa8988e508ba6514f0bc54b",
    "0.1.0/postgresql.sql": "fdfd93a41eaab17e36daa94faa2fb9002adfa83c682e90d0c3936daece40a32a",
}
MIGRATIONS = {
    "billing/migrations/0001_initial.py": "16460b0a5abdbebda188cbe505b177941783c511c07cbb77ed5e12b686be60c2",
    "campaigns/migrations/0001_initial.py": "5bf2c1b4c9ee79d1fe1fbcd717356e3182a4eba5d9db763fff446d93ca3d46c3",
    "dashboard/migrations/0001_initial.py": "b93764c677ee9cf05b6a7a0c5730908ee764d4a943951cd5c80697100f297b95",
    "jobs/migrations/0001_initial.py": "1eb0746105e98ac17047669f4f811af9896c692c771d9f94a47992fa0c3eb003",
    "notifykit/core/migrations/0001_initial.py": "917dbc578675d5cb728c50f7d5199e4b0ec3b284ffa76a091fc3f14252a5512e",
    "providers/migrations/0001_initial.py": "7c0782b87df27aff9427837f5652def7cc27af41ebedba41b5299039a0e16fd5",
    "tenants/migrations/0001_initial.py": "cd52a5ebf52571892846dce11f5956fdcf6ce04f36f3899b71a243ed83043d20",
    "webhooks/migrations/0001_initial.py": "823a7788620f08c33ac4867c685a431b67fbd4b3666524bd80c6c21ef5dd8980",
}


def digests(folder, names):
    return {str(name): sha256((folder / name).read_bytes()).hexdigest() for name in names}


def test_the_fixtures_are_as_their_release_wrote_them():
    assert digests(HERE, [file.relative_to(HERE) for file in HERE.glob("[0-9]*/*")]) == FIXTURES


def test_no_released_migration_has_changed():
    assert digests(ROOT, MIGRATIONS) == MIGRATIONS
