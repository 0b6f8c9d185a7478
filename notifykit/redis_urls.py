"""Validates REDIS_URL, and gives redis-py and Celery's broker the same reading of it.

The broker reads a URL by rules of its own and fails on most options, so it is given them apart from the URL.
"""

import os
import ssl
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from notifykit.environment import MAX_SECONDS, require_ascii_host, split_url

Checks = dict[str, Callable[[Any], object]]

# The options that the broker can honour too. A check gets redis-py's value, and returns False or raises if it is bad.
TRANSPORT_OPTIONS: Checks = {
    "client_name": lambda name: all("!" <= character <= "~" for character in name),
    "health_check_interval": lambda seconds: seconds >= 0,
    "max_connections": lambda count: count > 0,
    "retry_on_timeout": lambda flag: isinstance(flag, bool),
    "socket_connect_timeout": lambda seconds: 0 < seconds <= MAX_SECONDS,
    "socket_keepalive": lambda flag: isinstance(flag, bool),
    "socket_timeout": lambda seconds: 0 < seconds <= MAX_SECONDS,
}
TLS_FILES = ("ssl_ca_certs", "ssl_ca_path", "ssl_certfile", "ssl_keyfile")
TLS_OPTIONS: Checks = {
    **dict.fromkeys(TLS_FILES, lambda path: os.access(path, os.R_OK)),
    "ssl_ca_data": lambda text: ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=text),
    "ssl_cert_reqs": lambda word: word in ("none", "optional", "required"),
    "ssl_check_hostname": lambda flag: isinstance(flag, bool),
    "ssl_ciphers": lambda text: ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers(text),
    "ssl_exclude_verify_flags": bool,
    "ssl_include_verify_flags": bool,
    "ssl_min_version": ssl.TLSVersion,
    "ssl_password": bool,
}
OPTIONS: Checks = {
    "db": lambda number: number >= 0,
    "username": bool,
    "password": bool,
    **TRANSPORT_OPTIONS,
    **TLS_OPTIONS,
}


def validate(url: str) -> str:
    """Return the URL, or raise ValueError with the rest of a sentence about the setting."""
    parts = split_url(url, "redis", "rediss")
    database = parts.path.strip("/")
    if database and not database.isdecimal():
        raise ValueError("must end in a database number or in nothing, such as redis://localhost:6379/0")
    require_ascii_host(str(parts.hostname))
    for name, text in parse_qsl(parts.query):
        if name not in OPTIONS and "@" in parts.query:  # The name may be a piece of a password with a ? in it.
            raise ValueError("must have its password URL-encoded, and only options that the broker can use")
        check_option(parts.scheme, name, text)
    options = parse(url)
    if "ssl_keyfile" in options and "ssl_certfile" not in options:
        raise ValueError("must have ssl_certfile to go with ssl_keyfile")
    return url


def broker_url(url: str) -> str:
    """Return the URL without options, and with its login encoded: the broker would split it at a semicolon."""
    parts, options = urlsplit(url), parse(url)
    login = ":".join(quote(options.get(name, ""), safe="") for name in ("username", "password"))
    return f"{parts.scheme}://{login}@{parts.netloc.rpartition('@')[2]}/{options.get('db', 0)}"


def transport_options(url: str) -> dict[str, Any]:
    return {name: value for name, value in parse(url).items() if name in TRANSPORT_OPTIONS}


def tls_options(url: str) -> dict[str, Any]:
    """Return the URL's TLS options on top of our defaults, or nothing for a URL without TLS."""
    if urlsplit(url).scheme != "rediss":
        return {}
    options = {name: value for name, value in parse(url).items() if name in TLS_OPTIONS}
    defaults: dict[str, Any] = {
        "ssl_cert_reqs": ssl.CERT_REQUIRED,  # Celery's default accepts any certificate.
        # These two make every Python trust the same authorities, as in `notifykit.core.net.sockets.tls_context`.
        "ssl_include_verify_flags": [ssl.VERIFY_X509_PARTIAL_CHAIN],
        "ssl_exclude_verify_flags": [ssl.VERIFY_X509_STRICT],
    }
    if ssl.VERIFY_X509_STRICT in options.get("ssl_include_verify_flags", ()):
        del defaults["ssl_exclude_verify_flags"]
    return defaults | options


def check_option(scheme: str, name: str, text: str) -> None:
    if name not in OPTIONS:
        raise ValueError(f"must not have the option {name!r}, which the broker cannot use")
    if name in TLS_OPTIONS and scheme != "rediss":
        raise ValueError(f"must begin with rediss:// to have the option {name}")
    try:
        valid = OPTIONS[name](parse(f"{scheme}://?{urlencode({name: text})}")[name]) is not False
    except (ValueError, TypeError, ssl.SSLError):
        valid = False
    if not valid:
        raise ValueError(f"must have {'a readable path' if name in TLS_FILES else 'a valid value'} for {name}")


def parse(url: str) -> dict[str, Any]:
    """Return the connection's arguments as redis-py reads them."""
    from redis.connection import parse_url  # Late, so that the embedded set-up never pays for it.

    return dict(parse_url(url))  # type: ignore[no-untyped-call]
