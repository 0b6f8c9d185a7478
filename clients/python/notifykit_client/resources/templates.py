from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from notifykit_client.resources.base import Resource
from notifykit_client.wire import load, segment


@dataclass(frozen=True)
class TemplateSummary:
    name: str
    subject: str
    updated_at: datetime
    layout: str | None


@dataclass(frozen=True)
class TemplateVersion(TemplateSummary):
    html: str
    text: str
    locales: dict[str, dict[str, str]]


@dataclass(frozen=True)
class Template(TemplateVersion):
    variables: list[str]


@dataclass(frozen=True)
class Preview:
    subject: str
    html: str
    text: str


class Templates(Resource):
    def list(self) -> Iterator[TemplateSummary]:
        return self._each(TemplateSummary, "templates")

    def get(self, name: str) -> Template:
        return load(Template, self._call("GET", f"templates/{segment(name)}"))

    def save(
        self,
        name: str,
        *,
        subject: str,
        html: str | None = None,
        text: str | None = None,
        layout: str | None = None,
        locales: dict[str, dict[str, str]] | None = None,
    ) -> Template:
        path = f"templates/{segment(name)}"
        return load(
            Template, self._call("PUT", path, subject=subject, html=html, text=text, layout=layout, locales=locales)
        )

    def versions(self, name: str) -> Iterator[TemplateVersion]:
        """Yield the earlier versions, newest first."""
        return self._each(TemplateVersion, f"templates/{segment(name)}/versions")

    def preview(
        self,
        name: str,
        variables: dict[str, Any] | None = None,
        *,
        locale: str | None = None,
        subscriber: str | None = None,
    ) -> Preview:
        path = f"templates/{segment(name)}/preview"
        return load(Preview, self._call("POST", path, variables=variables, locale=locale, subscriber=subscriber))

    def delete(self, name: str) -> None:
        self._call("DELETE", f"templates/{segment(name)}")
