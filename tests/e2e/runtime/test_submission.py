"""SMTP submission as an operator runs it, with Django's own SMTP backend as its client."""

import socket

import pytest
from django.core.mail import EmailMultiAlternatives, get_connection

from tests.support.migrated import MigratedPostgres
from tests.support.ports import free_port
from tests.support.submission import Client, write_certificate


@pytest.mark.both_setups
def test_djangos_smtp_backend_sends_through_it(deployment, smtp, smtp_ca, tmp_path, wait_until, production):
    port, (cert, key) = free_port(), write_certificate(smtp_ca, tmp_path)
    deployment.up(NOTIFYKIT_SMTP_PORT=port, NOTIFYKIT_SMTP_CERT_FILE=cert, NOTIFYKIT_SMTP_KEY_FILE=key)
    process = deployment.spawn("smtp") if production else deployment.server
    process.wait_for_log(f"SMTP submission is on 127.0.0.1 port {port}.")
    api = deployment.create_tenant()
    assert api.post("/providers", smtp.provider).status_code == 201
    login = {"host": "127.0.0.1", "port": port, "username": "django", "password": api.key, "use_tls": True}
    message = EmailMultiAlternatives("Grüße", "東京", "billing@shop.example", ["ada@example.com"], ["kim@example.com"])
    message.connection = get_connection("django.core.mail.backends.smtp.EmailBackend", **login)

    assert message.send() == 1

    [sent] = wait_until(lambda: smtp.received)
    assert (sent.recipients, sent.message["Subject"]) == (["ada@example.com", "kim@example.com"], "Grüße")
    assert (sent.part("plain"), b"kim" in sent.raw) == ("東京\n", False)
    assert process.stop() == 0
    assert api.key not in deployment.logs
    assert "WARNING" not in process.log


@pytest.mark.only_on("production")
def test_a_database_outage_is_a_temporary_failure(make_deployment, smtp):
    with MigratedPostgres() as postgres:
        deployment = make_deployment(DATABASE_URL=postgres.create_database(), NOTIFYKIT_SMTP_PORT=(port := free_port()))
        deployment.migrate()
        deployment.start()
        api = deployment.create_tenant()
        assert api.post("/providers", smtp.provider).status_code == 201
        with Client("127.0.0.1", port, "client.test") as client, Client("127.0.0.1", port, "client.test") as late:
            client.login("anyone", api.key)

            postgres.stop()
            assert client.submit()[0] == 451
            late.ehlo()
            assert late.docmd("AUTH", "PLAIN AGEAbmhf" + "MDAw" * 21 + "MA==")[0] == 454
            postgres.start()

            assert api.job(client.queue())["payload"]["subject"] == "Hello"
        assert len(api.get("/notifications/jobs").data["data"]) == 1
        deployment.server.kill()


@pytest.mark.only_on("embedded")
def test_what_keeps_it_from_starting_is_named(deployment, tmp_path):
    (junk := tmp_path / "junk.pem").write_text("junk")
    files = {"NOTIFYKIT_SMTP_CERT_FILE": junk, "NOTIFYKIT_SMTP_KEY_FILE": junk}
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = {"NOTIFYKIT_SMTP_PORT": taken.getsockname()[1]}
        for arguments, env, cause in [
            (["smtp"], {}, "Set NOTIFYKIT_SMTP_PORT"),
            (["start", "--port", 0], port, "choose another with NOTIFYKIT_SMTP_PORT"),
            (["start", "--port", 0], port | files, "must be a certificate and its unencrypted key"),
        ]:
            finished = deployment.run(*arguments, **env)
            assert (finished.returncode, cause in finished.stderr) == (1, True), finished.stderr
