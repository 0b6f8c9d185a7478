from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from notifykit_client.resources.base import Resource
from notifykit_client.wire import load, segment


@dataclass(frozen=True)
class Record:
    type: str
    name: str
    value: str
    priority: int | None
    status: str
    found: list[str]


@dataclass(frozen=True)
class DomainStatus:
    name: str
    type: str
    status: Literal["pending", "verified", "unmanaged"]
    message: str | None
    problem: str | None
    records: list[Record]
    checked_at: datetime | None


@dataclass(frozen=True)
class Domain:
    domain: str
    status: Literal["pending", "verified", "unchecked"]
    providers: list[DomainStatus]
    created_at: datetime


@dataclass(frozen=True)
class CheckedDomain(Domain):
    dmarc: bool | None


class Domains(Resource):
    def list(self) -> Iterator[Domain]:
        return self._each(Domain, "domains")

    def add(self, domain: str) -> Domain:
        return load(Domain, self._call("POST", "domains", domain=domain))

    def get(self, domain: str) -> Domain:
        return load(Domain, self._call("GET", f"domains/{segment(domain)}"))

    def verify(self, domain: str) -> CheckedDomain:
        return load(CheckedDomain, self._call("POST", f"domains/{segment(domain)}/verify"))

    def remove(self, domain: str) -> dict[str, str]:
        """Remove a domain. Return the reason for each provider that still has it, by the provider's name."""
        return dict(self._call("DELETE", f"domains/{segment(domain)}")["leftAt"])
