from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TypedDict, TypeVar, Unpack

from notifykit_client.resources.base import Resource
from notifykit_client.wire import Fields, load, segment, to_json

Parts = dict[str, str]  # One channel's, such as {"text": "Hello"}.
Version = TypeVar("Version", bound="TemplateVersion")


class TemplateParts(TypedDict, total=False):
    subject: str | None
    html: str | None
    text: str | None
    sms: Parts | None
    push: Parts | None
    chat: Parts | None
    feed: Parts | None
    layout: str | None
    locales: dict[str, dict[str, Any]] | None


@dataclass(frozen=True)
class TemplateSummary:
    name: str
    subject: str
    updated_at: datetime
    layout: str | None


@dataclass(frozen=True)
class TemplateVersion(TemplateSummary):
    """`other_channels` has the parts for channels that this client does not know, so that `save` keeps them."""

    html: str
    text: str
    locales: dict[str, dict[str, Any]]
    sms: Parts | None = field(default=None, kw_only=True)
    push: Parts | None = field(default=None, kw_only=True)
    chat: Parts | None = field(default=None, kw_only=True)
    feed: Parts | None = field(default=None, kw_only=True)
    other_channels: dict[str, Parts] = field(default_factory=dict, kw_only=True)


@dataclass(frozen=True)
class Template(TemplateVersion):
    variables: list[str]


@dataclass(frozen=True)
class Preview:
    subject: str
    html: str
    text: str
    sms: dict[str, Any] | None = None
    push: dict[str, Any] | None = None
    chat: dict[str, Any] | None = None
    feed: dict[str, Any] | None = None


class Templates(Resource):
    def list(self) -> Iterator[TemplateSummary]:
        return self._each(TemplateSummary, "templates")

    def get(self, name: str) -> Template:
        return load_template(Template, self._call("GET", f"templates/{segment(name)}"))

    def save(self, name: str | TemplateVersion, **parts: Unpack[TemplateParts]) -> Template:
        """Make a template, or replace all its parts. Given one that was read, keep its parts that are not passed."""
        kept: Fields = {}
        if isinstance(name, TemplateVersion):
            kept = {part: getattr(name, part) for part in TemplateParts.__annotations__} | name.other_channels
            name = name.name
        body = to_json({part: value for part, value in {**kept, **parts}.items() if value is not None})
        return load_template(Template, self._transport.call("PUT", f"templates/{segment(name)}", body).data)

    def versions(self, name: str) -> Iterator[TemplateVersion]:
        """Yield the earlier versions, newest first."""
        return (load_template(TemplateVersion, row) for row in self._each(dict, f"templates/{segment(name)}/versions"))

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


def load_template(kind: type[Version], data: Fields) -> Version:
    others = {name: data[name] for name in data.keys() - TemplateParts.__annotations__ if isinstance(data[name], dict)}
    return load(kind, data | {"otherChannels": others})
