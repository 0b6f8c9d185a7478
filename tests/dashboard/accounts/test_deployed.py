"""What depends on the settings that a process starts with."""

import re

import pytest
import requests

from tests.dashboard.accounts.conftest import sign_in, signed_in_as


@pytest.mark.only_on("embedded")
@pytest.mark.parametrize(("signup", "ending"), [("open", "octo@example.com"), ("closed", "Sign-up is closed")])
def test_github_signs_a_newcomer_in_only_while_sign_up_is_open(deployment, github, signup, ending):
    deployment.up(NOTIFYKIT_SIGNUP=signup, **github.env)
    with requests.Session() as browser:
        page = browser.get(deployment.url)
        assert f"form-action 'self' {github.url}" in page.headers["Content-Security-Policy"]
        action, token = re.search(r'action="(/accounts/github/[^"]+)"><input[^>]+value="(\w+)"', page.text).groups()

        assert ending in browser.post(deployment.url + action, {"csrfmiddlewaretoken": token}).text


def test_github_is_absent_until_it_is_configured(clean_slate, client):
    assert "GitHub" not in client.get("/accounts/login/").text
    assert client.get("/accounts/github/login/").status_code == 404


@pytest.mark.only_on("embedded")
def test_the_deployment_check_is_clean_with_an_https_address(deployment):
    deployment.migrate()
    check = "check", "--deploy", "--fail-level", "WARNING"

    secure = deployment.run(*check, NOTIFYKIT_URL="https://notify.example.com")

    assert secure.returncode == 0, secure.stderr
    assert deployment.run(*check).returncode == 1


@pytest.mark.only_on("production")
def test_signing_in_works_and_is_throttled_while_redis_is_down(ada, redis_server):
    redis_server.stop()
    try:
        assert signed_in_as(sign_in(ada.email))
        for _ in range(5):
            sign_in(ada.email, "wrong")
        assert "Too many failed" in sign_in(ada.email).text
    finally:
        redis_server.start()


@pytest.mark.both_setups
def test_reset_login_prints_the_address_that_the_server_listens_on(deployment):
    deployment.up().run("createsuperuser", "--noinput", "--email", "ops@example.com")

    printed = deployment.run("reset-login", "ops@example.com").stdout

    assert f"Sign in at {deployment.url}/ " in printed
