"""The API's calls on a tenant's settings."""

from collections.abc import Callable, Mapping
from itertools import chain
from typing import Any

from django.conf import settings
from django.db import transaction
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.exceptions import ValidationError
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.allowlist import MAX_ENTRIES, normalize_entry, set_allowlist
from jobs.channels import CHANNELS
from jobs.retention import MAX_CONTENT_DAYS, keep_content_for
from notifykit.core.api.fields import (
    BoundedListField,
    Fields,
    Schema,
    SingleLineField,
    StrictBooleanField,
    StrictIntegerField,
    TextField,
    validated,
)
from tenants import branding
from tenants.api import TenantAPIView
from tenants.lifecycle import set_strict_event_types
from tenants.models import Tenant

OF_CHANNELS = [channel.settings for channel in CHANNELS.values() if channel.settings]
REMOVED_BY_NULL = ("onlyDeliverTo", *branding.SETTINGS, *(name for each in OF_CHANNELS for name in each.names))


class ParsedText(TextField):
    """Text that a function reads, or refuses with a `ValueError`."""

    def __init__(self, parse: Callable[[str], object], **options: Any) -> None:
        super().__init__(**options)
        self.parse = parse

    def to_internal_value(self, data: object) -> Any:
        try:
            return self.parse(super().to_internal_value(data))
        except ValueError as error:
            raise ValidationError(str(error)) from None


class ParsedLine(ParsedText, SingleLineField):
    pass


@extend_schema_field({"type": "string", "minLength": 1, "contentEncoding": "base64"})
class LogoField(ParsedText):
    pass


class Settings(Schema):
    contentRetentionDays = StrictIntegerField(min_value=0, max_value=MAX_CONTENT_DAYS, required=False)
    onlyDeliverTo = BoundedListField(
        ParsedLine(normalize_entry),
        max_length=MAX_ENTRIES,
        required=False,
        help_text="The addresses, phone numbers, domains and hosts that live jobs may reach. All else goes to the test "
        "inbox, so an empty list delivers to nobody. Here `null` is not the same as absent: it switches the list off.",
    )
    strictEventTypes = StrictBooleanField(
        required=False, help_text="Refuse an event whose type is not in the catalogue, once that has any."
    )
    brandColor = ParsedLine(branding.normalize_color, required=False, help_text="In hex. `null` removes it.")
    logo = LogoField(
        branding.decode_logo,
        required=False,
        help_text=f"A PNG, JPEG, GIF, WebP or SVG image of up to {branding.MAX_LOGO_BYTES // 1024} KB, in base64 or as "
        "a data URL. `null` removes it.",
    )
    portalOrigins = BoundedListField(
        ParsedLine(branding.normalize_origin),
        max_length=branding.MAX_ORIGINS,
        required=False,
        help_text="The sites that may embed the portal, such as `https://app.shop.example`. `null` removes them all.",
    )

    example = {"contentRetentionDays": 7}

    def get_fields(self) -> dict[str, Any]:
        of_channels = (each.schema().get_fields().items() for each in OF_CHANNELS)
        return super().get_fields() | dict(chain.from_iterable(of_channels))

    def to_internal_value(self, data: object) -> Fields:
        fields = super().to_internal_value(data)
        named = [name for name in REMOVED_BY_NULL if isinstance(data, Mapping) and name in data]
        return dict.fromkeys(named) | fields


class OwnSettingsSerializer(serializers.Serializer[Any]):
    contentRetentionDays = serializers.IntegerField(source="content_days")
    onlyDeliverTo = serializers.ListField(
        child=serializers.CharField(), source="allowlist", allow_null=True, help_text="Null while it is off."
    )
    strictEventTypes = serializers.BooleanField(source="strict_event_types")
    brandColor = serializers.SerializerMethodField(help_text="As `#rrggbb`.")
    logoUrl = serializers.SerializerMethodField(help_text="It needs no key, and changes with the logo.")
    portalOrigins = serializers.ListField(child=serializers.CharField(), source="portal_origins")

    def get_brandColor(self, tenant: Tenant) -> str | None:
        return branding.brand_of(tenant).color or None

    def get_logoUrl(self, tenant: Tenant) -> str | None:
        path = branding.brand_of(tenant).logo_path
        return settings.PUBLIC_URL + path if path else None


class SettingsSerializer(OwnSettingsSerializer):
    """A tenant's settings."""

    def get_fields(self) -> dict[str, Any]:
        of_channels = (each.serializer().get_fields().items() for each in OF_CHANNELS)
        return super().get_fields() | dict(chain.from_iterable(of_channels))


@extend_schema(tags=["Account"])
class SettingsView(TenantAPIView):
    @extend_schema(summary="Get the settings", responses=SettingsSerializer)
    def get(self, request: Request) -> Response:
        shown = dict(OwnSettingsSerializer(Tenant.objects.get(id=self.tenant.id)).data)  # The key's copy is cached.
        for each in OF_CHANNELS:
            shown |= each.read(self.tenant)
        return Response(shown)

    @extend_schema(summary="Change the settings", request=Settings, responses=SettingsSerializer)
    def patch(self, request: Request) -> Response:
        """Changes those that are given, and returns them all."""
        given = validated(Settings, request.data)
        with transaction.atomic():
            if "contentRetentionDays" in given:
                keep_content_for(self.tenant, given["contentRetentionDays"])
            if "onlyDeliverTo" in given:
                set_allowlist(self.tenant, given["onlyDeliverTo"])
            if "strictEventTypes" in given:
                set_strict_event_types(self.tenant, strict=given["strictEventTypes"])
            branding.change_branding(self.tenant, given)
            for each in OF_CHANNELS:
                if theirs := {name: given[name] for name in each.names if name in given}:
                    each.change(self.tenant, theirs)
        return self.get(request)
