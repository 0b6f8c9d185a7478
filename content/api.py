"""The API's calls on templates and layouts."""

from functools import cache
from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.exceptions import ValidationError
from rest_framework.request import Request
from rest_framework.response import Response

from content.composing import preview_parts, schemas_with_parts
from content.fields import MAX_SUBJECT, TemplateName, Variables
from content.library import current, delete, earlier_versions, find, find_template, save
from content.models import Layout, Template, Version
from content.rendering import Rendered, preview, variables_of
from content.subscribers import encode_subscriber
from notifykit.core.api.fields import AwareDateTimeField, Fields, Schema, SingleLineField, TextField, validated
from notifykit.core.api.pagination import PageQuery, serialized_page
from notifykit.core.locales import LocaleField, Locales
from recipients.audience import Audience
from recipients.keys import SubscriberIdField
from tenants.api import TenantAPIView

MAX_SOURCE = 250_000
MAX_SHORT_SOURCE = 10_000
MAX_SOURCE_IN_ALL = 600_000  # However it is escaped, it fits the limit on a request's body.
LARGE_FIELDS = ("html", "text", "locales", "sealed_sample")


class NameFields(Schema):
    name = TemplateName()


class LayoutLocaleFields(Schema):
    html = TextField(max_length=MAX_SOURCE, required=False, allow_blank=True, trim_whitespace=False)
    text = TextField(max_length=MAX_SOURCE, required=False, allow_blank=True, trim_whitespace=False)


class ChannelPartsFields(Schema):
    """The base of the schemas of a template's parts for one channel. Blank parts are dropped."""

    needed: tuple[str, ...]

    def validate(self, attrs: Fields) -> Fields:
        parts = {name: source for name, source in attrs.items() if source.strip()}
        if parts and not parts.keys() & set(self.needed):
            raise ValidationError(f"needs {' or '.join(self.needed)}")
        return parts


@cache
def parts_schema(channel: str) -> type[ChannelPartsFields]:
    schema = schemas_with_parts()[channel]
    options = {"max_length": MAX_SHORT_SOURCE, "required": False, "allow_blank": True, "trim_whitespace": False}
    fields = {part: TextField(**options) for part in schema.parts}
    return type(f"{channel.title()}PartsFields", (ChannelPartsFields,), {**fields, "needed": schema.needed})


class WithChannelParts(Schema):
    def get_fields(self) -> dict[str, Any]:
        return super().get_fields() | {name: parts_schema(name)(required=False) for name in schemas_with_parts()}


class TemplateLocaleFields(LayoutLocaleFields, WithChannelParts):
    subject = SingleLineField(max_length=MAX_SUBJECT, required=False, allow_blank=True)


def check_body(attrs: Fields) -> None:
    if not any(attrs.get(part, "").strip() for part in ("html", "text")):
        raise ValidationError({"html": "is required, unless text is given"})


def check_size(version: Version) -> None:
    if sum(len(source) for parts in version.parts_by_locale.values() for source in parts.values()) > MAX_SOURCE_IN_ALL:
        raise ValidationError({"locales": f"all parts together must be at most {MAX_SOURCE_IN_ALL:,} characters"})


class LayoutFields(LayoutLocaleFields):
    locales = Locales(child=LayoutLocaleFields(), required=False, help_text="Translated parts, by locale.")

    example = {"html": "<style>p { color: #333333 }</style>{{ content }}<p>Shop, 1 High Street</p>"}

    def validate(self, attrs: Fields) -> Fields:
        attrs |= {part: "" for part in Layout.PARTS if not attrs.get(part, "").strip()}
        check_body(attrs)
        check_size(Layout(**attrs))
        return attrs


class TemplateFields(LayoutLocaleFields, WithChannelParts):
    """It needs one channel's parts. Those of email are `subject`, with `html` or `text`."""

    subject = SingleLineField(max_length=MAX_SUBJECT, required=False, allow_blank=True)
    locales = Locales(child=TemplateLocaleFields(), required=False, help_text="Translated parts, by locale.")

    example = {"subject": "Welcome, {{ name }}", "html": "<p>Hello, {{ name }}.</p>"}

    def get_fields(self) -> dict[str, Any]:
        layout = TemplateName(source="layout_name", required=False, help_text="The name of the layout to put it in.")
        return {**super().get_fields(), "layout": layout}  # As an attribute, its name would be that of a method.

    def validate(self, attrs: Fields) -> Fields:
        channels = {name: parts for name in schemas_with_parts() if (parts := attrs.pop(name, None))}
        if not channels or any(attrs.get(part, "").strip() for part in (*Template.PARTS, "layout_name")):
            if not attrs.get("subject"):
                raise ValidationError({"subject": "is required"})
            check_body(attrs)
        else:
            attrs |= dict.fromkeys(Template.PARTS, "")
        for locale, translated in attrs.get("locales", {}).items():
            for name in translated:
                if not (attrs["subject"] if name in Template.PARTS else name in channels):
                    problem = "translates a part that the template itself does not have"
                    raise ValidationError({"locales": {locale: {name: problem}}})
        attrs["channels"] = channels
        check_size(Template(**attrs))
        return attrs


class TemplatePreviewFields(Schema):
    variables = Variables(required=False)
    locale = LocaleField(required=False, help_text="Such as `de-CH`, which falls back to `de`.")
    subscriber = SubscriberIdField(required=False, help_text="The id of a subscriber to render it for.")

    example = {"variables": {"name": "Ada"}}


class Parts(serializers.DictField):
    child = serializers.CharField()


class LayoutLocaleSerializer(serializers.Serializer[Any]):
    html = serializers.CharField(required=False)
    text = serializers.CharField(required=False)


class TemplateLocaleSerializer(LayoutLocaleSerializer):
    subject = serializers.CharField(required=False)

    def get_fields(self) -> dict[str, Any]:
        return super().get_fields() | {name: Parts(required=False) for name in schemas_with_parts()}


class LayoutSummarySerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    updatedAt = AwareDateTimeField(source="created_at")


class TemplateSummarySerializer(LayoutSummarySerializer):
    subject = serializers.CharField()
    layout = serializers.SerializerMethodField()

    def get_layout(self, template: Template) -> str | None:
        return template.layout_name or None


class LayoutVersionSerializer(LayoutSummarySerializer):
    html = serializers.CharField(allow_blank=True)
    text = serializers.CharField(allow_blank=True)
    locales = Locales(child=LayoutLocaleSerializer())


class TemplateVersionSerializer(TemplateSummarySerializer):
    html = serializers.CharField(allow_blank=True)
    text = serializers.CharField(allow_blank=True)
    locales = Locales(child=TemplateLocaleSerializer())

    def get_fields(self) -> dict[str, Any]:
        """Another channel's parts are left out if it has none."""
        parts = {name: Parts(source=f"channels.{name}", required=False) for name in schemas_with_parts()}
        return super().get_fields() | parts


class WithVariables(serializers.Serializer[Any]):
    variables = serializers.SerializerMethodField(help_text="The variables that it reads, optional or not.")

    def get_variables(self, version: Version) -> list[str]:
        return sorted(variables_of(version))


class LayoutSerializer(LayoutVersionSerializer, WithVariables):
    pass


class TemplateSerializer(TemplateVersionSerializer, WithVariables):
    pass


class RenderedTemplateSerializer(serializers.Serializer[Any]):
    subject = serializers.CharField(allow_blank=True, help_text="Empty, like both bodies, if it has no email.")
    html = serializers.CharField(allow_blank=True)
    text = serializers.CharField(allow_blank=True)

    def get_fields(self) -> dict[str, Any]:
        """Another channel is left out if the template has no parts for it."""
        return super().get_fields() | {name: serializers.DictField(required=False) for name in schemas_with_parts()}


class RemovedTemplateSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    deleted = serializers.BooleanField()


class RemovedLayoutSerializer(RemovedTemplateSerializer):
    pass


def checked_name(name: str) -> str:
    return str(validated(NameFields, {"name": name})["name"])


class TemplatesView(TenantAPIView):
    @extend_schema(summary="List templates", parameters=[PageQuery], responses=TemplateSummarySerializer(many=True))
    def get(self, request: Request) -> Response:
        templates = current(Template, self.tenant).defer(*LARGE_FIELDS)
        return serialized_page(templates, validated(PageQuery, request.query_params), TemplateSummarySerializer)


class TemplateView(TenantAPIView):
    @extend_schema(summary="Get a template", responses={200: TemplateSerializer, 400: None})
    def get(self, request: Request, name: str) -> Response:
        return Response(TemplateSerializer(find_template(self.tenant, checked_name(name))).data)

    @extend_schema(summary="Save a template", request=TemplateFields, responses=TemplateSerializer)
    def put(self, request: Request, name: str) -> Response:
        """Creates or replaces the template. Mail that is already accepted keeps its version."""
        template = save(
            Template(tenant=self.tenant, name=checked_name(name), **validated(TemplateFields, request.data))
        )
        return Response(TemplateSerializer(template).data)

    @extend_schema(summary="Delete a template", responses={200: RemovedTemplateSerializer, 400: None})
    def delete(self, request: Request, name: str) -> Response:
        delete(Template, self.tenant, checked_name(name))
        return Response({"name": name, "deleted": True})


class PreviewView(TenantAPIView):
    serializer_class = TemplatePreviewFields

    @extend_schema(summary="Preview a template", responses=RenderedTemplateSerializer)
    def post(self, request: Request, name: str) -> Response:
        template = find_template(self.tenant, checked_name(name))
        fields = validated(TemplatePreviewFields, request.data)
        reader = Audience(self.tenant).subscriber(fields)
        variables, locale = fields.get("variables"), fields.get("locale", reader.locale if reader else "")
        about: Fields = {"subscriber": encode_subscriber(reader), "time_zone": reader.time_zone} if reader else {}
        mail = preview(template, variables, locale, **about) if template.has_email else Rendered("", "", "")
        others = {name: preview_parts(template, name, variables, locale, **about) for name in template.channels}
        rendered = {"subject": mail.subject, "html": mail.html, "text": mail.plain_text(), **others}
        return Response(RenderedTemplateSerializer(rendered).data)


class TemplateVersionsView(TenantAPIView):
    @extend_schema(
        summary="List template versions", parameters=[PageQuery], responses=TemplateVersionSerializer(many=True)
    )
    def get(self, request: Request, name: str) -> Response:
        """Lists the last 20 earlier versions, newest first, each for 30 days after it was replaced."""
        versions = earlier_versions(find_template(self.tenant, checked_name(name)))
        return serialized_page(versions, validated(PageQuery, request.query_params), TemplateVersionSerializer)


class LayoutsView(TenantAPIView):
    @extend_schema(summary="List layouts", parameters=[PageQuery], responses=LayoutSummarySerializer(many=True))
    def get(self, request: Request) -> Response:
        layouts = current(Layout, self.tenant).defer(*LARGE_FIELDS)
        return serialized_page(layouts, validated(PageQuery, request.query_params), LayoutSummarySerializer)


class LayoutView(TenantAPIView):
    @extend_schema(summary="Get a layout", responses={200: LayoutSerializer, 400: None})
    def get(self, request: Request, name: str) -> Response:
        return Response(LayoutSerializer(find(Layout, self.tenant, checked_name(name))).data)

    @extend_schema(summary="Save a layout", request=LayoutFields, responses=LayoutSerializer)
    def put(self, request: Request, name: str) -> Response:
        """Creates or replaces the layout. Mail that is already accepted keeps its version."""
        layout = save(Layout(tenant=self.tenant, name=checked_name(name), **validated(LayoutFields, request.data)))
        return Response(LayoutSerializer(layout).data)

    @extend_schema(summary="Delete a layout", responses={200: RemovedLayoutSerializer, 400: None, 409: None})
    def delete(self, request: Request, name: str) -> Response:
        """A layout that a template uses cannot be deleted."""
        delete(Layout, self.tenant, checked_name(name))
        return Response({"name": name, "deleted": True})


class LayoutVersionsView(TenantAPIView):
    @extend_schema(summary="List layout versions", parameters=[PageQuery], responses=LayoutVersionSerializer(many=True))
    def get(self, request: Request, name: str) -> Response:
        """Lists the last 20 earlier versions, newest first, each for 30 days after it was replaced."""
        versions = earlier_versions(find(Layout, self.tenant, checked_name(name)))
        return serialized_page(versions, validated(PageQuery, request.query_params), LayoutVersionSerializer)
