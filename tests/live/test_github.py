"""Signing in with GitHub. NotifyKit answers in this process, and `receiver` stands at its address for the browser."""

from urllib.parse import parse_qs, urlsplit

import pytest
import requests
from allauth.account.models import EmailAddress
from allauth.socialaccount.signals import pre_social_login
from django.test import Client

from tests.live.services import GITHUB, for_each


@pytest.fixture
def visitor(service, clean_slate, receiver, settings):
    """Yield a browser session at NotifyKit. Afterwards, withdraw any access that GitHub has granted."""
    from allauth.socialaccount.providers.github.views import GitHubOAuth2Adapter

    tokens = []

    def keep_token(sociallogin, **_):
        tokens.append(sociallogin.token.token)

    settings.SIGNUP_OPEN = True
    pre_social_login.connect(keep_token)
    yield Client(HTTP_HOST=f"127.0.0.1:{receiver.port}")
    pre_social_login.disconnect(keep_token)
    app = service.read("CLIENT_ID"), service.read("CLIENT_SECRET")
    for token in tokens:
        url = f"{GitHubOAuth2Adapter.api_url}/applications/{app[0]}/grant"
        requests.delete(url, auth=app, json={"access_token": token}, timeout=30).raise_for_status()


@for_each([GITHUB])
def test_github_knows_the_app_and_a_made_up_code_signs_nobody_in(visitor):
    query = parse_qs(urlsplit(visitor.post("/accounts/github/login/").url).query)

    page = visitor.get("/accounts/github/login/callback/", {"code": "made-up", "state": query["state"]})

    # With a wrong id, secret or callback, GitHub names that instead.
    assert "bad_verification_code" in str(page.context["auth_error"]["exception"])
    assert not page.wsgi_request.user.is_authenticated


@for_each([GITHUB])
def test_a_newcomer_is_signed_in_with_their_verified_address(ask_person, visitor):
    callback = ask_person(visitor.post("/accounts/github/login/").url)

    user = visitor.get(callback, follow=True).wsgi_request.user

    assert user.is_authenticated
    assert EmailAddress.objects.get(user=user, email=user.email).verified
