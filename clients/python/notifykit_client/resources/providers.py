from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, TypedDict, Unpack

from notifykit_client.resources.base import Resource, exactly_one
from notifykit_client.wire import Fields, camel, load, segment, to_fields, to_json

LIMITS = ("rate_limit", "max_connections")


class RateLimit(TypedDict):
    count: int
    seconds: int


class OAuth(TypedDict, total=False):
    provider: Literal["microsoft", "google"]
    tenant_id: str
    client_id: str
    client_secret: str
    refresh_token: str
    service_account: dict[str, Any] | str


class ProviderFields(TypedDict, total=False):
    marketing: bool
    rate_limit: RateLimit | None
    max_connections: int | None
    api_key: str
    account_token: str
    event_secret: str
    domain: str
    region: str
    access_key_id: str
    secret_access_key: str
    configuration_set: str
    topic_arn: str
    host: str
    port: int
    username: str
    password: str
    oauth: OAuth
    return_path: str
    security: Literal["starttls", "tls", "none"]
    account_sid: str
    auth_token: str
    from_: str
    messaging_service_sid: str
    messaging_profile_id: str
    service_account: dict[str, Any] | str
    subject: str
    private_key: str
    public_key: str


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
    rate_limit: RateLimit | None
    max_connections: int | None
    manages_domains: bool
    send_rate: float | None
    notice: str | None
    events: dict[str, Any] | None
    created_at: datetime


class Providers(Resource):
    def list(self, *, channel: str | None = None) -> Iterator[Provider]:
        return self._each(Provider, "providers", channel=channel)

    def add(self, type: str, *, name: str | None = None, **fields: Unpack[ProviderFields]) -> Provider:
        """Add a provider. Its name is its type by default, so a second provider of a type needs one."""
        return load(Provider, self._call("POST", "providers", type=type, name=name, **with_oauth_renamed(fields)))

    def change(self, name: str | None = None, *, type: str | None = None, **fields: Unpack[ProviderFields]) -> Provider:
        """Change the fields that are passed. A limit that is passed as None is removed.

        Here and in `remove`, `type` is an alias of `name`.
        """
        removed = {camel(limit): None for limit in LIMITS if limit in fields}
        body = to_json(removed | to_fields(with_oauth_renamed(fields)))
        return load(Provider, self._transport.call("PATCH", path_of(name, type), body).data)

    def remove(self, name: str | None = None, *, type: str | None = None) -> None:
        self._call("DELETE", path_of(name, type))

    def order(self, *names: str) -> None:
        """Set the order in which one channel's providers are tried."""
        self._call("PUT", "providers/order", order=names)


def with_oauth_renamed(fields: ProviderFields) -> Fields:
    return {**fields, "oauth": to_fields(oauth)} if (oauth := fields.get("oauth")) else dict(fields)


def path_of(name: str | None, type: str | None) -> str:
    return f"providers/{segment(exactly_one(name=name, type=type), reserved=['order'])}"
