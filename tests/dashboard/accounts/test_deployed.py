"""What depends on the settings that a process starts with."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
import requests

from tests.dashboard.accounts.conftest import sign_in, signed_in_as


class GitHub(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        if url.path == "/login/oauth/authorize" and query["client_id"] == "id":
            back = urlencode({"code": "code", "state": query["state"]})
            self.answer(302, {}, Location=f"{query['redirect_uri']}?{back}")
        elif self.headers["Authorization"] != "token token":
            self.answer(401, {"message": "Bad credentials"})
        elif url.path == "/api/v3/user/emails":
            self.answer(200, [{"email": "octo@example.com", "primary": True, "verified": True}])
        else:
            self.answer(200, {"id": 1, "login": "octo", "email": None})

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        is_right = (form["client_secret"], form["code"]) == ("secret", "code")
        self.answer(200, {"access_token": "token"} if is_right else {"error": "bad_verification_code"})

    def answer(self, status, body, **headers):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


@pytest.fixture
def github():
    with ThreadingHTTPServer(("127.0.0.1", 0), GitHub) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.only_on("embedded")
@pytest.mark.parametrize(("signup", "ending"), [("open", "octo@example.com"), ("closed", "Sign-up is closed")])
def test_github_signs_a_newcomer_in_only_while_sign_up_is_open(deployment, github, signup, ending):
    app = {"NOTIFYKIT_GITHUB_CLIENT_ID": "id", "NOTIFYKIT_GITHUB_CLIENT_SECRET": "secret"}
    deployment.up(NOTIFYKIT_SIGNUP=signup, NOTIFYKIT_GITHUB_URL=github, **app)
    with requests.Session() as browser:
        page = browser.get(deployment.url)
        assert f"form-action 'self' {github}" in page.headers["Content-Security-Policy"]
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
