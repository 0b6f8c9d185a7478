from base64 import b64encode
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from notifykit_client.resources.base import Resource
from notifykit_client.wire import load, to_json


@dataclass(frozen=True)
class Usage:
    plan: str
    used: int
    limit: int | None
    period_end: datetime | None


@dataclass(frozen=True)
class Branding:
    brand_color: str | None
    logo_url: str | None
    portal_origins: list[str]


class Account(Resource):
    def usage(self) -> Usage:
        return load(Usage, self._call("GET", "usage"))

    def sender(self) -> str | None:
        sender: str | None = self._call("GET", "sender")["from"]
        return sender

    def set_sender(self, address: str) -> None:
        self._call("PUT", "sender", from_=address)

    def clear_sender(self) -> None:
        self._call("DELETE", "sender")

    def content_retention_days(self) -> int:
        return int(self._call("GET", "settings")["contentRetentionDays"])

    def set_content_retention_days(self, days: int) -> None:
        self._call("PATCH", "settings", content_retention_days=days)

    def only_deliver_to(self) -> list[str] | None:
        entries: list[str] | None = self._call("GET", "settings").get("onlyDeliverTo")
        return entries

    def set_only_deliver_to(self, entries: list[str] | tuple[str, ...] | None) -> None:
        """Deliver only to these addresses, numbers, domains and hosts. An empty list means nobody, and None anyone."""
        self._set("onlyDeliverTo", entries)

    def strict_event_types(self) -> bool:
        return bool(self._call("GET", "settings")["strictEventTypes"])

    def set_strict_event_types(self, strict: bool) -> None:
        """Refuse events whose type is not in the catalogue, once that has any."""
        self._call("PATCH", "settings", strict_event_types=strict)

    def sms_daily_cap(self) -> int:
        return int(self._call("GET", "settings")["smsDailyCap"])

    def set_sms_daily_cap(self, segments: int | None) -> None:
        """Send at most this many segments in a UTC day. None restores the default."""
        self._set("smsDailyCap", segments)

    def sms_countries(self) -> list[str] | None:
        countries: list[str] | None = self._call("GET", "settings")["smsCountries"]
        return countries

    def set_sms_countries(self, countries: list[str] | tuple[str, ...] | None) -> None:
        """Send SMS only to the countries with these ISO codes. An empty list means none, and None all."""
        self._set("smsCountries", countries)

    def feed_retention_days(self) -> int:
        return int(self._call("GET", "settings")["feedRetentionDays"])

    def set_feed_retention_days(self, days: int | None) -> None:
        """Keep feed items for this long. None restores the default."""
        self._set("feedRetentionDays", days)

    def branding(self) -> Branding:
        return load(Branding, self._call("GET", "settings"))

    def set_brand_color(self, color: str | None) -> Branding:
        """Set a hex colour. None removes it."""
        return self._set_branding("brandColor", color)

    def set_logo(self, image: bytes | None) -> Branding:
        """Set a PNG, JPEG, GIF, WebP or SVG image of up to 200 KB. None removes it."""
        return self._set_branding("logo", None if image is None else b64encode(image).decode())

    def set_portal_origins(self, origins: list[str] | tuple[str, ...] | None) -> Branding:
        """Let only these sites embed the portal. None, like an empty list, means none."""
        return self._set_branding("portalOrigins", origins)

    def _set_branding(self, name: str, value: object) -> Branding:
        return load(Branding, self._set(name, value))

    def _set(self, name: str, value: object) -> Any:
        """Change a setting for which None means something, and return them all."""
        return self._transport.call("PATCH", "settings", to_json({name: value})).data
