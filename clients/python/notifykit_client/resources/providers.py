from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, TypedDict, Unpack

from notifykit_client.resources.base import Resource
from notifykit_client.wire import load, segment


class ProviderFields(TypedDict, total=False):
    name: str
    marketing: bool
    api_key: str
    account_token: str
    event_secret: str
    host: str
    port: int
    username: str
    password: str
    security: Literal["starttls", "tls", "none"]


@dataclass(frozen=True)
class Provider:
    name: str
    channel: str
    type: str
    credentials: dict[str, Any]
    status: str
    held_until: datetime | None
    problems: list[dict[str, Any]]
    marketing: bool
    manages_domains: bool
    events: dict[str, Any] | None
    created_at: datetime


class Providers(Resource):
    def list(self, *, channel: str | None = None) -> Iterator[Provider]:
        return self._each(Provider, "providers", channel=channel)

    def add(self, type: str, **fields: Unpack[ProviderFields]) -> Provider:
        return load(Provider, self._call("POST", "providers", type=type, **fields))

    def change(self, type: str, **fields: Unpack[ProviderFields]) -> Provider:
        """`type` is the provider's name, which by default is its type. So it is in `remove` and `order`."""
        return load(Provider, self._call("PATCH", f"providers/{segment(type)}", **fields))

    def remove(self, type: str) -> None:
        self._call("DELETE", f"providers/{segment(type)}")

    def order(self, *types: str) -> None:
        self._call("PUT", "providers/order", order=types)
