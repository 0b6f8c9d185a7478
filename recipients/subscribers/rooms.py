"""Chat rooms' URLs and names. An incoming webhook's URL is a secret, so everything else knows a room by its name.

A name is the host and a digest, such as `hooks.slack.com~3f9a1c0de2b47785a6c1`. The digest has no key, because
suppressions and subscribers outlive every key, and a URL's token is far too long to guess. Names are stored, so the
way that they are made must not change.
"""

import hashlib
import re
from typing import Any

from rest_framework.exceptions import ValidationError

from notifykit.core.api.fields import SingleLineField
from notifykit.core.net.guard import BadUrl, Blocked, Target, check_literal, parse_url

MAX_URL_LENGTH = 2048
DIGEST_LENGTH = 20
NAME = re.compile(
    rf"(?P<host>[a-z0-9_.-]{{1,253}}|\[[0-9a-f:.]+\])(?::(?P<port>\d{{1,5}}))?~[0-9a-f]{{{DIGEST_LENGTH}}}"
)
NOT_A_URL = "must be the URL of an incoming webhook, such as https://hooks.slack.com/services/…"


class RoomUrlField(SingleLineField):
    def __init__(self, **options: Any) -> None:
        super().__init__(max_length=MAX_URL_LENGTH, **options)

    def to_internal_value(self, data: object) -> str:
        url = super().to_internal_value(data)
        try:
            permitted_room(url)
        except ValueError as error:
            raise ValidationError(str(error)) from None
        return url


def parse_room(url: str) -> Target:
    """Split a room's URL. Raise a `ValueError` that does not quote it, and that follows a field's name."""
    if len(url) > MAX_URL_LENGTH:
        raise BadUrl(f"must be at most {MAX_URL_LENGTH} characters")
    if " " in url or not url.lower().startswith(("https://", "http://")):
        raise BadUrl(NOT_A_URL)
    return parse_url(url)


def permitted_room(url: str) -> Target:
    """Split the URL of a room that is to be sent to. It also raises if the address guard is sure to block it."""
    target = parse_room(url)
    if target.login:
        raise BadUrl("must not hold a login")
    try:
        check_literal(target.origin.host, plain=target.origin.plain)
    except Blocked as error:
        raise BadUrl(str(error)) from None
    return target


def room_name(target: Target) -> str:
    scheme, _, port = target.origin
    host = target.origin.bracketed_host.removesuffix(".")
    place = host if (scheme, port) == ("https", 443) else f"{host}:{port}"
    digest = hashlib.sha256(f"notifykit room {place}{without_wait(target.path)}".encode()).hexdigest()
    return f"{place}~{digest[:DIGEST_LENGTH]}"


def without_wait(path_and_query: str) -> str:
    """Drop Discord's `wait` option, which leads to the same room. The rest of the query stays as it is."""
    path, _, query = path_and_query.partition("?")
    rest = "&".join(pair for pair in query.split("&") if pair.partition("=")[0] != "wait")
    return f"{path}?{rest}" if rest else path


def normalize_room(text: str) -> str:
    """Return the name of the room that a name or a URL stands for. It raises as `parse_room` does."""
    text = text.strip()
    if NAME.fullmatch(name := text.lower()):
        return name
    if "://" not in text:
        raise BadUrl("must be a room's name, as its jobs show it, or the URL of its incoming webhook")
    return room_name(parse_room(text))


def host_and_port(name: str) -> tuple[str, int]:
    """Return where a room is. The host is empty if the text is not a room's name."""
    match = NAME.fullmatch(name)
    return (match["host"], int(match["port"] or 443)) if match else ("", 0)
