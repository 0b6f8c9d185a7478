"""Reads settings from the environment and `.env`. A refusal never repeats the value, which may hold a password."""

import base64
import os
import re
from collections.abc import Callable
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from pathlib import Path
from typing import TypeVar
from urllib.parse import SplitResult, urlsplit

from django.http.request import split_domain_port
from dotenv.parser import parse_stream

T = TypeVar("T")

ENCRYPTION_KEY_BYTES = 32
MIN_SECRET_KEY_LENGTH = 32
MAX_HOURS = 365 * 24
MAX_SECONDS = 86_400
PLANS_FOR_SALE = ("indie", "startup")
LOCAL_NAMES = ("localhost", "127.0.0.1", "[::1]")


class BadSetting(Exception):
    """Its message is one line that names the setting."""


class Environment:
    def __init__(self) -> None:
        self.values = dict(os.environ)
        self.known: set[str] = set()
        self.fill_from(Path(self.values.get("NOTIFYKIT_ENV_FILE") or ".env"))

    def fill_from(self, path: Path) -> None:
        """Take from a file of NAME=value lines, if there is one, what is not set yet."""
        try:
            with path.open(encoding="utf-8-sig") as file:
                lines = list(parse_stream(file))
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            return
        except OSError as error:
            raise BadSetting(f"Cannot read {path}: {error.strerror}.") from None
        except UnicodeDecodeError:
            raise BadSetting(f"Cannot read {path}: save it as UTF-8.") from None
        for line in lines:
            if line.error:  # Skipping it could mean starting on the wrong database.
                raise BadSetting(f"Cannot read {path}: line {line.original.line} is not NAME=value.")
        self.values |= {line.key: line.value for line in lines if line.key and line.value and not self._text(line.key)}

    def read(self, name: str, parse: Callable[[str], T], default: T) -> T:
        """A blank value counts as unset. `parse` raises ValueError with the rest of a sentence about the setting."""
        self.known.add(name)
        text = self._text(name)
        try:
            return parse(text) if text else default
        except ValueError as error:
            raise BadSetting(f"{name} {error}.") from None

    def read_together(self, *names: str) -> list[str]:
        """Settings that mean nothing without each other."""
        self.known.update(names)
        texts = [self._text(name) for name in names]
        if any(texts) and not all(texts):
            raise BadSetting(f"Set {' and '.join(names)} together.")
        return texts

    def _text(self, name: str) -> str:
        return self.values.get(name, "").strip()


def folder(text: str) -> Path:
    return Path(text).expanduser().absolute()


def is_open(text: str) -> bool:
    if text.lower() not in ("open", "closed"):
        raise ValueError("must be open or closed")
    return text.lower() == "open"


def one_of(*words: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text.lower() not in words:
            raise ValueError(f"must be {', '.join(words[:-1])} or {words[-1]}")
        return text.lower()

    return parse


def bearer_token(text: str) -> str:
    if not re.fullmatch(r"[!-~]+", text):
        raise ValueError("must be ASCII without blanks; make one: openssl rand -hex 24")
    return text


def seconds(text: str) -> float:
    return duration(text, "seconds", most=MAX_SECONDS, example=30)


def hours(text: str) -> float:
    return duration(text, "hours", most=MAX_HOURS, example=72)


def duration(text: str, unit: str, *, most: int, example: int) -> float:
    try:
        if 0 < float(text) <= most:
            return float(text)
    except ValueError:
        pass
    raise ValueError(f"must be a number of {unit} above 0 and up to {most}, such as {example} or 0.5")


def networks(text: str) -> list[IPv4Network | IPv6Network]:
    try:
        return [ip_network(item) for item in _items(text)]
    except ValueError as error:
        raise ValueError(f"must be comma-separated networks, such as 10.0.0.0/8,::1/128, but {error}") from None


def dns_server(text: str) -> tuple[str, int]:
    try:
        url = urlsplit(f"//{text}")
        return str(ip_address(url.hostname or "")), url.port or 53
    except ValueError:
        raise ValueError("must be an IP address and perhaps a port, such as 10.0.0.2 or [fd00::2]:5353") from None


def secret_key(text: str) -> str:
    if len(text) < MIN_SECRET_KEY_LENGTH:
        raise ValueError(f"must have {MIN_SECRET_KEY_LENGTH} characters or more; make one: openssl rand -base64 32")
    return text


def encryption_keys(text: str) -> list[bytes]:
    try:
        keys = [base64.b64decode(item, altchars=b"-_", validate=True) for item in _items(text)]
    except ValueError:
        keys = []
    if {len(key) for key in keys} != {ENCRYPTION_KEY_BYTES}:
        raise ValueError("must be comma-separated keys of 32 bytes in base64; make one: openssl rand -base64 32")
    return keys


def paystack_key(text: str) -> str:
    if not re.fullmatch(r"sk_(test|live)_[!-~]+", text):
        raise ValueError("must be the secret key, which begins with sk_test_ or sk_live_")
    return text


def polar_version(text: str) -> str:
    if not re.fullmatch(r"[0-9]{4}-[0-9]{2}", text):
        raise ValueError("must be a year and a month, such as 2026-10")
    return text


def products(text: str) -> dict[str, str]:
    pairs = [item.partition("=") for item in _items(text)]
    ids = {plan.strip().lower(): product.strip() for plan, _, product in pairs}
    known = all(plan in PLANS_FOR_SALE and re.fullmatch(r"[\w-]{1,100}", ids[plan], re.ASCII) for plan in ids)
    if not (ids and known and len(set(ids.values())) == len(pairs)):
        raise ValueError("must give indie, startup or both an id of its own, such as indie=ID1,startup=ID2")
    return ids


def http_url(text: str) -> str:
    split_url(text, "https", "http")
    return text


def public_url(text: str) -> str:
    url = split_url(text, "https", "http")
    if url.path.strip("/") or url.query or url.fragment or "@" in url.netloc or not url.netloc.isascii():
        raise ValueError("must be only a scheme, an ASCII host and perhaps a port, such as https://notify.example.com")
    return f"{url.scheme}://{url.netloc.lower()}"


def host_of(url: str) -> str:
    """As a Host header writes it, without the port."""
    return split_domain_port(urlsplit(url).netloc)[0]


def split_url(text: str, *schemes: str) -> SplitResult:
    try:
        url = urlsplit(text)
        if url.scheme in schemes and url.hostname and url.port != 0 and len(text.split()) == 1:
            return url
    except ValueError:
        pass
    raise ValueError(f"must be a URL that begins with {schemes[0]}:// or {schemes[1]}:// and has a valid host and port")


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]
