import base64
import re

import pytest

from tests.support.ports import free_port

pytestmark = pytest.mark.both_setups


def doctor(deployment, **env):
    """Return what failed. Every finding must come with a fix, and the exit status must agree."""
    finished = deployment.run("doctor", **env)
    assert finished.stderr == ""
    assert "hunter2" not in finished.stdout
    found = re.findall(r"^(FAIL|warn)  ([\w ]+): (.*)\n(      Fix: .+)?", finished.stdout, re.MULTILINE)
    assert all(fix for *_, fix in found)
    failed = {name: text + fix for level, name, text, fix in found if level == "FAIL"}
    assert finished.returncode == bool(failed)
    deployment.said = finished.stdout
    return failed


def test_a_running_installation_passes_with_advice(deployment):
    assert doctor(deployment.up(), NOTIFYKIT_METRIC_TOKEN="hunter2") == {}
    assert "if you meant NOTIFYKIT_METRICS_TOKEN" in deployment.said
    assert "until the platform has a provider" in deployment.said


@pytest.mark.only_on("embedded")
@pytest.mark.parametrize(
    ("env", "name", "advice"),
    [
        ({}, "Database", "notifykit start"),
        ({"NOTIFYKIT_LOG_LEVEL": "hunter2"}, "Settings", "must be debug, info, warning or error"),
        ({"DATABASE_URL": "postgres://me:hunter2@127.0.0.1:{port}/db"}, "Database", "DATABASE_URL"),
        ({"REDIS_URL": "redis://:hunter2@127.0.0.1:{port}"}, "Broker", "REDIS_URL"),
    ],
)
def test_it_names_what_is_missing_and_creates_nothing(deployment, env, name, advice):
    assert advice in doctor(deployment, **{key: value.format(port=free_port()) for key, value in env.items()})[name]
    assert list(deployment.folder.iterdir()) == []


@pytest.mark.only_on("embedded")
@pytest.mark.parametrize(("content", "name"), [(b"", "Migrations"), (b"not a database" * 100, "Database")])
def test_it_leaves_an_empty_or_damaged_file_as_it_is(deployment, content, name):
    deployment.data_dir.mkdir()
    (file := deployment.data_dir / "notifykit.sqlite3").write_bytes(content)
    assert doctor(deployment).keys() == {name}
    assert (list(deployment.data_dir.iterdir()), file.read_bytes()) == ([file], content)


@pytest.mark.only_on("production")
def test_it_finds_an_unmigrated_database(deployment):
    assert "notifykit migrate" in doctor(deployment)["Migrations"]


def test_it_finds_a_wrong_key_a_missing_key_and_no_worker_and_changes_nothing(deployment):
    deployment.migrate()
    files = {file: file.read_bytes() for file in deployment.data_dir.iterdir()}

    failed = doctor(deployment, NOTIFYKIT_ENCRYPTION_KEYS=base64.b64encode(b"k" * 32).decode())
    assert failed.keys() == {"Keys", "Workers"}
    assert "another key" in failed["Keys"]
    assert doctor(deployment).keys() == {"Workers"}
    assert {file: file.read_bytes() for file in deployment.data_dir.iterdir()} == files

    (deployment.data_dir / "keys.env").unlink()
    assert "NOTIFYKIT_SECRET_KEY" in doctor(deployment)["Keys"]
