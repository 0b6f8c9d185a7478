"""Jobs' destinations as people read and type them. An endpoint's jobs store its id, but people know it by its URL."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from jobs.channels import Caller
from jobs.intake import TEST_DESTINATION, hashed
from jobs.models import endpoint_id_in
from jobs.search import newest_jobs
from notifykit.core.api.fields import Fields
from notifykit.core.ids import parse_id
from notifykit.core.net.guard import DEFAULT_PORTS, BadUrl, Target, parse_url
from providers.routing import ALL_PROVIDERS, PLATFORM_PROVIDERS
from push.intake import AND
from tenants.models import Tenant
from webhooks.models import Endpoint
from webhooks.sending import path_of

NAMES = {
    ALL_PROVIDERS: "your providers, in order",
    PLATFORM_PROVIDERS: "this service's providers",
    TEST_DESTINATION: "the test inbox",
}
HOST = re.compile(r"[^\s/@]*[.:][^\s/@]+(/\S*)?")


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
    described = {key: Destination("a deleted endpoint" if id else NAMES.get(key, key)) for key, id in ids.items()}
    endpoints = tenant.endpoints.filter(id__in=[id for id in ids.values() if id])
    return described | {endpoint.destination: Destination(endpoint_name(endpoint), endpoint) for endpoint in endpoints}


def route_in_words(key: str) -> str:
    """Return the destination of a job that goes through providers. A push's has one for each service of its devices."""
    return " and ".join(NAMES.get(part, part) for part in key.split(AND))


def filters_for_destination(caller: Caller, text: str) -> Fields | None:
    """Return the filters for the jobs to a URL, a host, an endpoint's id or a consumer, if the text may be one."""
    tenant = caller.tenant
    if newest_jobs(caller, {"consumer": text}, 1):  # Its endpoints may have been deleted.
        return {"consumer": text}
    if endpoint_id := endpoint_id_in(text) or parse_id(text):
        return {"endpointId": endpoint_id}
    if not (targets := targets_in(text)):
        return None
    hosts = [str(target.origin) for target in targets]
    filters: Fields = {"destinations": hosts + [endpoint.destination for endpoint in endpoints_at(tenant, targets)]}
    path = path_of(targets[0])
    # An event's job has no path, because its endpoint has.
    return filters if path == "/" else {**filters, "paths": [hashed(path), ""]}


def targets_in(text: str) -> list[Target]:
    """Return the URL that the text is. One that lacks a scheme stands for both."""
    with suppress(BadUrl):
        if HOST.fullmatch(text):
            return [parse_url(f"{scheme}://{text}") for scheme in DEFAULT_PORTS]
        return [parse_url(text)]
    return []


def endpoints_at(tenant: Tenant, targets: Sequence[Target]) -> list[Endpoint]:
    """Return the endpoints at any of these URLs, whatever their queries. A URL with no path stands for its host."""

    def matches(own: Target) -> bool:
        return any(own.origin == target.origin and path_of(target) in ("/", path_of(own)) for target in targets)

    return [endpoint for endpoint in tenant.endpoints.all() if matches(endpoint.target)]
