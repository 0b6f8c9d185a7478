import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from ipaddress import ip_network

import pytest
import trustme

from notifykit.core.net import http, keepalive, sockets
from tests.support.receiver import Reply


def post(url, **options):
    return http.request("POST", url, headers={}, body=b"{}", **options)


@pytest.fixture
def names(monkeypatch):
    """A resolver that knows only what the test tells it, and never answers for dead.test."""
    names, over = {}, threading.Event()

    def getaddrinfo(host, port, **options):
        if host == "dead.test":
            over.wait()
        if host not in names:
            raise socket.gaierror
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (address, 0)) for address in names[host]]

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    yield names
    over.set()


@pytest.fixture
def make_tls_receiver(make_receiver, tmp_path, monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    sockets.tls_context.cache_clear()

    def make_tls_receiver(name):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert(name).configure_cert(context)
        return make_receiver(context)

    yield make_tls_receiver
    sockets.tls_context.cache_clear()


def test_a_name_is_judged_again_on_each_connection(names, receiver, settings):
    receiver.reply_with(Reply(headers={"Connection": "close"}))
    names["shop_1"] = ["127.0.0.1"]
    assert post(f"http://shop_1:{receiver.port}").status == 200

    settings.ALLOWED_NETWORKS = []
    with pytest.raises(http.Blocked) as raised:
        post(f"https://shop_1:{receiver.port}")

    assert "127.0.0.1" not in str(raised.value)
    assert len(receiver.connections) == 1


def test_a_blocked_answer_is_passed_over(names, receiver, settings):
    settings.ALLOWED_NETWORKS = [ip_network("127.0.0.2")]
    names["shop.test"] = ["127.0.0.1", "127.0.0.2"]

    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.2", receiver.port))
        with pytest.raises(http.ConnectFailed, match="refused"):
            post(f"http://shop.test:{receiver.port}")

    assert receiver.connections == []


def test_the_next_address_is_tried_when_one_refuses(names, receiver):
    names["shop.test"] = ["127.0.0.2", "127.0.0.1"]

    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.2", receiver.port))
        assert post(f"http://shop.test:{receiver.port}").status == 200


def test_a_dead_resolver_ends_at_the_deadline_and_holds_up_no_other_name(names, receiver):
    names["shop.test"] = ["127.0.0.1"]

    with ThreadPoolExecutor(40) as threads:
        errors = [threads.submit(post, "https://dead.test", timeout=0.1) for _ in range(40)]

    assert {str(error.exception()) for error in errors} == {"Could not connect to dead.test: timed out"}
    assert post(f"http://shop.test:{receiver.port}").status == 200


def test_an_error_names_the_host_and_no_more_of_the_url(names):
    with pytest.raises(http.ConnectFailed) as raised:
        post("https://ada:hunter2@missing.test/token?key=secret")

    assert str(raised.value) == "Could not connect to missing.test: the name could not be resolved"


def test_a_guarded_request_never_takes_an_unguarded_connection(receiver, settings):
    settings.ALLOWED_NETWORKS = []
    assert post(receiver.url, guarded=False).status == 200

    with pytest.raises(http.Blocked):
        post(receiver.url)


def test_a_certificate_must_be_for_the_name_in_the_url(names, make_tls_receiver):
    receiver = make_tls_receiver("shop.test")
    names["shop.test"] = names["other.test"] = ["127.0.0.1"]

    assert [post(f"https://shop.test:{receiver.port}").status for _ in range(2)] == [200, 200]
    with pytest.raises(http.BadCertificate, match="mismatch"):
        post(f"https://other.test:{receiver.port}")
    assert [request.headers["Host"] for request in receiver.received] == [f"shop.test:{receiver.port}"] * 2


def test_a_reply_that_drips_over_tls_ends_at_the_deadline(make_tls_receiver):
    def drip(request):
        while True:
            request.connection.sendall(b"\r\n")
            threading.Event().wait(0.02)

    receiver = make_tls_receiver("127.0.0.1")
    receiver.respond = drip

    with pytest.raises(http.ReplyLost, match="timed out"):
        post(receiver.url, timeout=1)


def test_a_handshake_that_drips_ends_at_the_deadline():
    def drip():
        with suppress(OSError), server.accept()[0] as connection:
            connection.sendall(b"\x16\x03\x03\x3f\xff")  # The start of a long handshake record
            while True:
                connection.sendall(b"\x00")
                threading.Event().wait(0.02)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=drip, daemon=True).start()
        with pytest.raises(http.ConnectFailed, match="timed out"):
            post(f"https://127.0.0.1:{server.getsockname()[1]}", timeout=0.5)


def test_a_connection_is_used_again_and_closed_once_it_has_stood_idle(receiver, wait_until):
    for _ in range(3):
        post(receiver.url)

    [connection] = receiver.connections
    wait_until(lambda: connection.fileno() == -1)


def test_a_connection_that_the_server_closed_while_idle_costs_nothing(receiver, wait_until):
    post(receiver.url)
    receiver.connections[0].shutdown(socket.SHUT_RDWR)
    wait_until(lambda: receiver.connections[0].fileno() == -1)

    assert post(receiver.url).status == 200
    assert len(receiver.received) == 2


def test_idle_connections_are_bounded_across_hosts(make_receiver, monkeypatch, wait_until):
    monkeypatch.setattr(http, "idle", keepalive.IdleConnections())
    monkeypatch.setattr(keepalive, "MAX_IDLE", 2)
    first, *others = [make_receiver() for _ in range(3)]

    for receiver in [first, *others, first]:
        post(receiver.url)

    assert len(first.connections) == 2


def test_threads_that_share_connections_each_get_their_own_reply(receiver):
    receiver.respond = lambda request: Reply(body=request.target)

    with ThreadPoolExecutor(16) as threads:
        bodies = list(threads.map(lambda number: post(f"{receiver.url}/{number}").body, range(300)))

    assert bodies == [b"/%d" % number for number in range(300)]


def test_cookies_proxies_and_netrc_play_no_part(receiver, make_receiver, monkeypatch, tmp_path):
    proxy = make_receiver()
    (tmp_path / "netrc").write_text("default login ada password hunter2")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", "")
    receiver.reply_with(Reply(headers={"Set-Cookie": "session=1"}))

    post(receiver.url)
    post(receiver.url)

    assert set(receiver.received[1].headers) == {"Host", "Content-Length", "User-Agent", "Accept-Encoding"}
    assert proxy.connections == []


def test_a_header_with_a_line_break_is_never_sent(receiver):
    with pytest.raises(http.ConnectFailed, match="header"):
        http.request("GET", receiver.url, headers={"Authorization": "key\r\nX-Other: 1"})

    assert receiver.connections == []
