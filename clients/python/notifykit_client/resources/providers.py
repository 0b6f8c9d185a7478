from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, TypedDict, Unpack

from notifykit_client.resources.base import Resource
from notifykit_client.wire import load, segment


class ProviderFields(TypedDict, total=False):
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
    def list(self) -> Iterator[Provider]:
        return self._each(Provider, "providers")

    def add(self, type: str, **fields: Unpack[ProviderFields]) -> Provider:
        return load(Provider, self._call("POST", "providers", type=type, **fields))

    def change(self, type: str, **fields: Unpack[ProviderFields]) -> Provider:
        return load(Provider, self._call("PATCH", f"providers/{segment(type)}", **fields))

    def remove(self, type: str) -> None:
        self._call("DELETE", f"providers/{segment(type)}")

    def order(self, *types: str) -> None:
        self._call("PUT", "providers/order", order=types)
