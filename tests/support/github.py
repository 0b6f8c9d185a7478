"""A server on loopback that stands in for GitHub, with one OAuth app and one user, who agrees to everything."""

import secrets
from base64 import b64encode
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest

from tests.support.receiver import Reply
from tests.support.vendors.base import answer

CODE = "code"


class FakeGitHub:
    """`tokens` holds the access that the user has granted to the app."""

    def __init__(self, receiver):
        self.url, self.requests = receiver.url, receiver.received
        self.client_id, self.client_secret, self.tokens = "app", secrets.token_hex(20), set()
        self.env = {
            "NOTIFYKIT_GITHUB_URL": self.url,
            "NOTIFYKIT_GITHUB_CLIENT_ID": self.client_id,
            "NOTIFYKIT_GITHUB_CLIENT_SECRET": self.client_secret,
        }
        receiver.respond = self.respond

    def respond(self, request):
        url = urlsplit(request.target)
        query = dict(parse_qsl(url.query))
        match request.method, url.path:
            case "GET", "/login/oauth/authorize" if query["client_id"] == self.client_id:
                back = urlencode({"code": CODE, "state": query["state"]})
                return Reply(302, {"Location": f"{query['redirect_uri']}?{back}"})
            case "POST", "/login/oauth/access_token":
                return answer(200, self.exchange(dict(parse_qsl(request.body.decode()))))
            case "DELETE", path if path == f"/api/v3/applications/{self.client_id}/grant":
                return self.withdraw(request)
            case _ if request.headers.get("Authorization", "").removeprefix("token ") not in self.tokens:
                return answer(401, {"message": "Bad credentials"})
            case "GET", "/api/v3/user":
                return answer(200, {"id": 1, "login": "octo", "email": None})
            case "GET", "/api/v3/user/emails":
                return answer(200, [{"email": "octo@example.com", "primary": True, "verified": True}])
        return answer(404, {"message": "Not Found"})

    def exchange(self, form):
        if (form["client_id"], form["client_secret"]) != (self.client_id, self.client_secret):
            return {"error": "incorrect_client_credentials"}
        if form["code"] != CODE:
            return {"error": "bad_verification_code"}
        self.tokens.add(token := f"gho_{secrets.token_hex(18)}")
        return {"access_token": token}

    def withdraw(self, request):
        login = b64encode(f"{self.client_id}:{self.client_secret}".encode()).decode()
        if request.headers["Authorization"] != f"Basic {login}" or request.json()["access_token"] not in self.tokens:
            return answer(404, {"message": "Not Found"})
        self.tokens.clear()
        return Reply(204)


@pytest.fixture
def github(make_receiver):
    return FakeGitHub(make_receiver())
