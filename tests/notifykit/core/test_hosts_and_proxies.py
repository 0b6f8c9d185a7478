from ipaddress import ip_network

import pytest
from django.test import Client

HTTPS = {"X-Forwarded-Proto": "https"}


@pytest.fixture
def get(settings):
    settings.PUBLIC_URL = "https://notify.example.com"
    settings.ALLOWED_HOSTS = ["notify.example.com", "localhost"]
    settings.TRUSTED_PROXIES = [ip_network("10.0.0.0/8")]

    def get(path, *, peer="10.0.0.1", host="notify.example.com", headers=None):
        return Client().get(path, headers={"Host": host, **(headers or {})}, REMOTE_ADDR=peer)

    return get


def test_https_through_a_trusted_proxy_is_served(get):
    assert get("/api/v1/ping", headers=HTTPS).status_code == 200


def test_a_proxy_that_is_not_trusted_is_named_and_not_sent_round_in_circles(get):
    reply = get("/admin/", peer="192.0.2.7", headers=HTTPS)

    assert (reply.status_code, reply.text) == (400, "The proxy at 192.0.2.7 is not in NOTIFYKIT_TRUSTED_PROXIES.")


def test_plain_http_redirects_a_page_and_refuses_an_api_call(get):
    assert get("/admin/?a=1")["Location"] == "https://notify.example.com/admin/?a=1"
    assert "Use https://notify.example.com" in get("/api/v1/ping").json()["error"]


def test_the_machines_own_name_works_without_https(get):
    assert get("/api/v1/ping", host="localhost:8000").status_code == 200


@pytest.mark.parametrize("host", ["other.example.com", "not a host"])
def test_another_host_name_is_refused_in_the_envelope(get, host):
    reply = get("/api/v1/ping", host=host, headers=HTTPS)

    assert (reply.status_code, reply.json()["code"]) == (400, "wrong_address")
    assert "NOTIFYKIT_URL" in reply.json()["error"]


def test_health_answers_on_any_host_without_a_redirect(get):
    assert get("/api/v1/health/simple", host="10.1.2.3:8000").status_code == 200


@pytest.mark.parametrize(
    ("peer", "forwarded_for", "client"),
    [
        ("10.0.0.1", "192.0.2.7", "192.0.2.7"),
        ("10.0.0.1", "198.51.100.1, 192.0.2.7, 10.0.0.2", "192.0.2.7"),
        ("::ffff:10.0.0.1", "2001:db8::1", "2001:db8::1"),
        ("10.0.0.1", "unknown", "10.0.0.1"),
        ("192.0.2.7", "198.51.100.1", "192.0.2.7"),
    ],
)
def test_the_client_is_the_nearest_address_that_is_not_a_trusted_proxy(get, peer, forwarded_for, client):
    reply = get("/api/v1/health/simple", peer=peer, headers={"X-Forwarded-For": forwarded_for})

    assert reply.wsgi_request.META["REMOTE_ADDR"] == client


def test_an_api_path_is_never_redirected(get):
    assert get("/api/v1/ping/", headers=HTTPS).status_code == 404
