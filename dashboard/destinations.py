"""Readable names for jobs' destinations. An endpoint's jobs store its id, but people know it by its host."""

from collections.abc import Iterable
from typing import NamedTuple

from tenants.models import Tenant
from webhooks.models import Endpoint, endpoint_id_in


class Destination(NamedTuple):
    name: str
    endpoint: Endpoint | None = None

    def __str__(self) -> str:
        return self.name


def endpoint_name(endpoint: Endpoint) -> str:
    host = endpoint.target.origin.host_header
    return f"{host} ({endpoint.consumer})" if endpoint.consumer else host


def describe_destinations(tenant: Tenant, keys: Iterable[str]) -> dict[str, Destination]:
    ids = {key: endpoint_id_in(key) for key in keys}
    described = {key: Destination("a deleted endpoint" if id else key) for key, id in ids.items()}
    endpoints = tenant.endpoints.filter(id__in=[id for id in ids.values() if id])
    return described | {endpoint.destination: Destination(endpoint_name(endpoint), endpoint) for endpoint in endpoints}
