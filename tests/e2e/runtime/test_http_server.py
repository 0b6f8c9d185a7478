import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPConnection, HTTPResponse
from pathlib import Path
from urllib.request import urlopen

import pytest
from django.contrib.staticfiles import finders

from notifykit.core.server.threads import THREADS

pytestmark = pytest.mark.only_on("embedded")

EMAIL = json.dumps({"to": "ada@example.com", "subject": "Hello", "body": "Hello"}).encode()
POST = b"POST /api/v1/notifications/email HTTP/1.1\r\nHost: localhost\r\n"
PING = b"GET /api/v1/ping HTTP/1.1\r\nHost: localhost\r\n"
MEGABYTE = b" " * 2**20


@pytest.fixture
def api(first_start):
    return first_start.api(first_start.printed["API key"])


def connect(deployment):
    return socket.create_connection(("127.0.0.1", deployment.port), timeout=20)


def test_a_chunked_body_is_read(first_start):
    api = first_start.api(first_start.create_tenant().tenant["testApiKey"])

    assert api.post("/notifications/email", raw=iter([EMAIL[:9], EMAIL[9:]])).status_code == 202


@pytest.mark.parametrize("frame", [b"".join, iter], ids=["with a length", "chunked"])
def test_a_body_past_the_limit_gets_a_413_in_the_envelope(api, frame):
    reply = api.post("/notifications/email", raw=frame([MEGABYTE] * 30))

    assert (reply.status_code, reply.body["code"]) == (413, "too_large")
    assert "20 MB" in reply.body["error"]


def test_a_client_that_asks_first_is_refused_before_it_sends_a_huge_body(first_start):
    with connect(first_start) as client:
        client.sendall(POST + b"Content-Length: 9000000000\r\nExpect: 100-continue\r\n\r\n")

        assert client.recv(12) == b"HTTP/1.1 413"


def test_one_connection_serves_many_requests(first_start):
    connection = HTTPConnection("127.0.0.1", first_start.port, timeout=20)
    for method, path, status in [("HEAD", "ping", 200), ("GET", "nowhere", 404), ("GET", "ping", 200)]:
        connection.request(method, f"/api/v1/{path}")
        reply = connection.getresponse()
        reply.read()
        assert (reply.status, reply.will_close) == (status, False)
    connection.close()


def test_a_few_pipelined_requests_are_answered_in_order(first_start):
    with connect(first_start) as client, client.makefile("rb") as replies:
        client.sendall(PING + b"\r\n" + POST + b"Content-Length: 2\r\n\r\n{}" + PING + b"Connection: close\r\n\r\n")

        assert re.findall(rb"HTTP/1.1 (\d+)", replies.read()) == [b"200", b"401", b"200"]


REFUSED = {
    "a header without end": (PING + b"X-Long: " + b"a" * 1_000_000, 431),
    "a long header": (PING + b"X-Long: " + b"a" * 66_000 + b"\r\n\r\n", 431),
    "many headers": (PING + b"A: b\r\n" * 200 + b"\r\n", 431),
    "a long pipeline": ((PING + b"\r\n") * 17, 400),
    "two lengths": (POST + b"Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", 400),
    "a trailer": (POST + b"Transfer-Encoding: chunked\r\n\r\n0\r\nX-Forwarded-For: 192.0.2.1\r\n\r\n", 400),
    "a tunnel": (b"CONNECT localhost:1 HTTP/1.1\r\n\r\n", 400),
    "TLS": (b"\x16\x03\x01\x02\x00", 400),
}


@pytest.mark.parametrize(("data", "status"), REFUSED.values(), ids=REFUSED)
def test_what_cannot_be_served_is_refused_in_the_envelope(first_start, data, status):
    with connect(first_start) as client, HTTPResponse(client) as reply:
        client.sendall(data)
        reply.begin()

        assert (reply.status, json.load(reply)["success"], reply.will_close) == (status, False, True)


def test_an_offer_of_http2_does_not_cost_a_request_its_body(first_start):
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAEAAEAA"}
    headers = {"X-API-Key": first_start.create_tenant().tenant["testApiKey"], "Content-Type": "application/json"}

    with closing(HTTPConnection("127.0.0.1", first_start.port, timeout=20)) as client:
        for _ in range(2):
            client.request("POST", "/api/v1/notifications/email", EMAIL, headers | offer)
            reply = client.getresponse()

            assert (reply.status, json.load(reply)["success"]) == (202, True)


def test_a_header_with_an_underscore_is_not_read_as_one_with_a_hyphen(api):
    assert api.get("/ping", headers={"X-Request-Id": "from-a-client"}).headers["X-Request-Id"] == "from-a-client"
    assert api.get("/ping", headers={"X_Request_Id": "from-a-client"}).headers["X-Request-Id"] != "from-a-client"


def test_a_large_file_arrives_whole(first_start):
    name = "drf_spectacular_sidecar/swagger-ui-dist/swagger-ui-bundle.js"

    with urlopen(f"{first_start.url}/static/{name}", timeout=20) as reply:
        assert reply.read() == Path(finders.find(name)).read_bytes()


def test_clients_that_never_finish_a_request_delay_nobody(first_start, api):
    with ExitStack() as stack:
        for _ in range(100):
            stack.enter_context(connect(first_start)).sendall(POST + b"Content-Length: 100\r\n\r\n{")

        assert api.get("/ping").status_code == 200


def test_logins_that_hang_at_an_smtp_server_delay_nobody(api):
    with ThreadPoolExecutor(3 * THREADS) as clients, ExitStack() as stack:
        silent = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        silent.settimeout(20)
        provider = {"type": "SMTP", "host": "127.0.0.1", "port": silent.getsockname()[1], "security": "none"}
        checks = [clients.submit(api.post, "/providers", provider) for _ in range(3 * THREADS)]
        for _ in checks:
            stack.enter_context(silent.accept()[0])

        assert api.get("/ping").status_code == 200
        assert not any(check.done() for check in checks)


def test_an_escaped_slash_stays_in_its_id_and_leads_to_no_other_call(api):
    assert api.put("/subscribers/kim", {}).status_code in (200, 201)

    assert api.get("/subscribers/kim/preferences").status_code == 200
    assert api.get("/subscribers/kim%2fpreferences").status_code == 404
    assert api.put("/event-types/order%2Fpaid", {}).data["type"] == "order/paid"


def test_on_loopback_a_strange_host_name_is_refused(api):
    assert api.get("/ping", headers={"Host": "rebound.example.com"}).status_code == 400


@pytest.mark.parametrize("parameter", ["charset=hex", "charset=utf-16", "name*=unknown''%ff"])
def test_no_charset_in_the_content_type_changes_how_a_request_is_read(first_start, parameter):
    headers = {"X-API-Key": first_start.printed["API key"], "Content-Type": f"application/json; {parameter}"}

    with closing(HTTPConnection("127.0.0.1", first_start.port, timeout=20)) as client:
        client.request("GET", "/api/v1/notifications/jobs?limit=7", headers=headers)

        assert json.load(client.getresponse())["data"]["pagination"]["limit"] == 7
