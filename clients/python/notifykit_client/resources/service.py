from dataclasses import dataclass
from typing import Literal

from notifykit_client.resources.base import Resource
from notifykit_client.wire import load


@dataclass(frozen=True)
class Info:
    name: str
    version: str
    description: str
    documentation: str


@dataclass(frozen=True)
class Health:
    status: Literal["ok", "degraded"]
    database: str
    broker: str
    workers: int


class Service(Resource):
    def ping(self) -> None:
        self._call("GET", "ping")

    def info(self) -> Info:
        return load(Info, self._call("GET", "info"))

    def health(self) -> Health:
        """Report on the database, the broker and the workers. Raises `ApiError` if jobs cannot be accepted."""
        return load(Health, self._call("GET", "health"))

    def check_process(self) -> None:
        """Return if the web process is up, whatever the state of the database."""
        self._call("GET", "health/simple")
