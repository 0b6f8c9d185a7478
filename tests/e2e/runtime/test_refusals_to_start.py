import base64
import os

import psycopg
import pytest

from tests.support.ports import free_port

embedded = pytest.mark.only_on("embedded")
production = pytest.mark.only_on("production")

ANOTHER_SITE = ["CREATE TABLE django_migrations (app text, name text)", "CREATE TABLE jobs_vacancy (title text)"]


@embedded
def test_a_busy_port_is_named_and_nothing_is_created(deployment, receiver, refusal):
    line = refusal(deployment.run("start", "--port", receiver.port))

    assert f"Port {receiver.port} is in use" in line
    assert not deployment.data_dir.exists()


@embedded
def test_a_data_folder_that_cannot_be_made_is_named(deployment, refusal):
    (deployment.folder / "file").touch()  # Permissions would not stop root, who runs the tests in a container.

    line = refusal(deployment.run("start", "--port", 0, NOTIFYKIT_DATA_DIR="file/data"))

    assert f"Cannot write to the data folder {deployment.folder}/file/data" in line


@embedded
def test_a_bad_setting_in_the_env_file_is_named(deployment, refusal):
    (deployment.folder / ".env").write_text("NOTIFYKIT_LEASE_SECONDS=soon\n")

    assert "NOTIFYKIT_LEASE_SECONDS must be a number" in refusal(deployment.run("start", "--port", 0))


@embedded
@pytest.mark.parametrize("command", ["start --port 0", "web --port 0", "worker", "migrate", "tenant create Acme"])
def test_no_command_runs_with_the_wrong_encryption_key(first_start, refusal, command):
    wrong_key = base64.b64encode(os.urandom(32)).decode()

    line = refusal(first_start.run(*command.split(), NOTIFYKIT_ENCRYPTION_KEYS=wrong_key))

    assert "encrypted with a key that this process does not have" in line


@embedded
def test_a_tenant_needs_a_name(first_start, refusal):
    assert "name: This field cannot be blank" in refusal(first_start.run("tenant", "create", " "))


@embedded
def test_a_command_in_the_wrong_folder_makes_no_second_database(deployment, refusal):
    assert f"no database in {deployment.data_dir}" in refusal(deployment.run("tenant", "create", "Acme"))
    assert not deployment.data_dir.exists()


@production
def test_lost_keys_are_not_replaced_with_new_ones(deployment, refusal):
    deployment.migrate()
    assert "notifykit createsuperuser" in deployment.run("migrate").stdout
    keys = deployment.data_dir / "keys.env"
    keys.unlink()

    assert f"restore {keys}" in refusal(deployment.run("migrate"))
    assert not keys.exists()


@production
def test_web_does_not_set_up_a_database(deployment, refusal):
    assert "Run `notifykit migrate`" in refusal(deployment.run("web", "--port", 0))
    assert not deployment.data_dir.exists()


@production
def test_a_database_that_does_not_answer_is_named_without_its_password(deployment, refusal):
    url = f"postgres://notifykit:hunter2@127.0.0.1:{free_port()}/notifykit"

    line = refusal(deployment.run("migrate", DATABASE_URL=url))

    assert "DATABASE_URL" in line
    assert "Connection refused" in line
    assert "hunter2" not in line


@production
def test_another_django_sites_database_is_left_alone(deployment, refusal):
    with psycopg.connect(deployment.env["DATABASE_URL"], autocommit=True) as database:
        for statement in ANOTHER_SITE:
            database.execute(statement)

        assert "Another Django site" in refusal(deployment.run("start", "--port", 0))
        assert database.execute("SELECT count(*) FROM pg_tables WHERE schemaname = 'public'").fetchone() == (2,)
