"""Decides where a tenant's URL leads, and whether we may connect: to public addresses with TLS, or where allowed."""

import re
import socket
import string
from contextlib import suppress
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import NamedTuple
from urllib.parse import quote

import idna
from django.conf import settings

Address = IPv4Address | IPv6Address

# Written out because `is_global` differs between Python releases, and is true for multicast and site-local addresses.
NOT_PUBLIC = [
    ip_network(network)
    for network in (
        *("0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16"),  # This host and this link
        *("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10"),  # Private and carrier-grade NAT
        *("192.0.0.0/24", "198.18.0.0/15", "224.0.0.0/3"),  # Protocols, benchmarks, multicast and reserved
        *("192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24", "2001:db8::/32", "3fff::/20"),  # Documentation
        *("192.88.99.0/24", "2002::/16", "2001::/23"),  # 6to4 and Teredo, which tunnel to any IPv4 address
    )
]
GLOBAL_IPV6 = ip_network("2000::/3")
NAT64 = ip_network("64:ff9b::/96")

# These hand out a cloud machine's credentials, so allowing a network around one does not allow it.
METADATA = {
    ip_address(address)
    for address in (
        *("169.254.169.254", "169.254.170.2", "169.254.170.23", "fd00:ec2::254", "fd00:ec2::23"),
        *("168.63.129.16", "100.100.100.200", "192.0.0.192", "fd20:ce::254"),
    )
}

DEFAULT_PORTS = {"https": 443, "http": 80}
URL = re.compile(r"(?P<scheme>https?)://(?P<authority>[^/?#]*)(?P<path>[^#]*)", re.IGNORECASE | re.ASCII)
HOST_AND_PORT = re.compile(r"(\[[0-9A-Fa-f.]*:[0-9A-Fa-f:.]*\]|[^:]*)(?::([0-9]{0,5}))?")
NAME = re.compile(r"(?:[a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}\.?")
MAX_NAME_LENGTH = 253


class Blocked(Exception):
    """The host is not allowed. The message omits its address, which would map the operator's network for a tenant."""

    def __init__(self, host: str, *, plain: bool) -> None:
        super().__init__(
            f"{host} can be reached without TLS only if its network is in NOTIFYKIT_ALLOWED_NETWORKS"
            if plain
            else f"{host} is not a public address, and its network is not in NOTIFYKIT_ALLOWED_NETWORKS"
        )


class BadUrl(ValueError):
    """The URL is invalid. The message does not quote it, since it may hold a token."""


class Origin(NamedTuple):
    scheme: str
    host: str
    port: int

    def __str__(self) -> str:
        return f"{self.scheme}://{self.bracketed_host}:{self.port}"

    @property
    def plain(self) -> bool:
        return self.scheme == "http"

    @property
    def bracketed_host(self) -> str:
        return f"[{self.host}]" if ":" in self.host else self.host

    @property
    def host_header(self) -> str:
        return self.bracketed_host if self.port == DEFAULT_PORTS[self.scheme] else f"{self.bracketed_host}:{self.port}"


class Target(NamedTuple):
    origin: Origin
    path: str  # With its query, as it goes on the wire.
    login: str  # What stood before the @, still percent-encoded.
    url: str  # As it was written, less the login and the fragment.


def permitted(address: Address, *, plain: bool) -> bool:
    """Return whether a tenant may reach the address. `plain` means without TLS."""
    if isinstance(address, IPv6Address):
        carries_ipv4 = address.ipv4_mapped is not None or address in NAT64
        address = IPv4Address(address.packed[-4:]) if carries_ipv4 else IPv6Address(address.packed)
    if address in METADATA:
        return ip_network(address) in settings.ALLOWED_NETWORKS
    return any(address in network for network in settings.ALLOWED_NETWORKS) or (not plain and is_public(address))


def is_public(address: Address) -> bool:
    return (address.version == 4 or address in GLOBAL_IPV6) and not any(address in network for network in NOT_PUBLIC)


def parse_ip_literal(host: str) -> Address | None:
    """Return the address that a host spells out, or None for a name."""
    if ":" in host:
        with suppress(ValueError):
            return IPv6Address(host.strip("[]"))
    with suppress(OSError, ValueError):
        return IPv4Address(socket.inet_aton(host.removesuffix(".")))  # Reads 127.1 and 0x7f000001 as resolvers do.
    return None


def check_literal(host: str, *, plain: bool) -> None:
    """Raise `Blocked` if that is certain without a look-up. A name is checked each time that we connect to it."""
    address = parse_ip_literal(host)
    if address is None:
        if plain and not settings.ALLOWED_NETWORKS:
            raise Blocked(host, plain=plain)
    elif not permitted(address, plain=plain):
        raise Blocked(host, plain=plain)


def parse_url(url: str) -> Target:
    """Split an outbound URL. Its path and query are often signed, so they are never normalised."""
    parts = URL.match(url)
    if not parts:
        raise BadUrl("must start with https://")
    login, _, netloc = parts["authority"].rpartition("@")
    host_and_port = HOST_AND_PORT.fullmatch(netloc)
    if not host_and_port or "\\" in login:  # Browsers take a backslash for a slash, and so would see another host.
        raise BadUrl("does not have a valid host and port")
    scheme = parts["scheme"].lower()
    port = int(host_and_port[2] or DEFAULT_PORTS[scheme])
    if not 0 < port < 65536:
        raise BadUrl("must have a port from 1 to 65535")
    path = quote(parts["path"], safe=string.punctuation)
    return Target(
        origin=Origin(scheme, ascii_host(host_and_port[1]), port),
        path=path if path.startswith("/") else f"/{path}",
        login=login,
        url=f"{parts['scheme']}://{netloc}{parts['path']}",
    )


@lru_cache(maxsize=1024)
def ascii_host(text: str) -> str:
    """Return the host's canonical spelling, so that two spellings do not make two destinations."""
    try:
        host = text.lower() if text.isascii() else idna.encode(text, uts46=True).decode()
    except UnicodeError:
        raise BadUrl("does not have a valid host") from None
    is_name = len(host) <= MAX_NAME_LENGTH and NAME.fullmatch(host)
    if (is_name or host.startswith("[")) and (address := parse_ip_literal(host)) is not None:
        return str(address)
    if not is_name:
        raise BadUrl("does not have a valid host")
    return host
