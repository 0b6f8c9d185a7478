"""The API's calls on templates."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.exceptions import ValidationError
from rest_framework.request import Request
from rest_framework.response import Response

from content.fields import MAX_SUBJECT, TemplateName, Variables
from content.library import current_templates, delete_template, find_template, save_template
from content.models import Template
from content.rendering import preview, variables_of
from notifykit.core.api.fields import AwareDateTimeField, Fields, Schema, SingleLineField, TextField, validated
from notifykit.core.api.pagination import PageQuery, serialized_page
from tenants.api import TenantAPIView

MAX_SOURCE = 250_000


class NameFields(Schema):
    name = TemplateName()


class TemplateFields(Schema):
    subject = SingleLineField(max_length=MAX_SUBJECT)
    html = TextField(max_length=MAX_SOURCE, required=False, allow_blank=True, trim_whitespace=False)
    text = TextField(max_length=MAX_SOURCE, required=False, allow_blank=True, trim_whitespace=False)

    example = {"subject": "Welcome, {{ name }}", "html": "<p>Hello, {{ name }}.</p>"}

    def validate(self, attrs: Fields) -> Fields:
        if not any(attrs.get(part, "").strip() for part in ("html", "text")):
            raise ValidationError({"html": "is required, unless text is given"})
        return attrs


class TemplatePreviewFields(Schema):
    variables = Variables(required=False)

    example = {"variables": {"name": "Ada"}}


class TemplateSummarySerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    subject = serializers.CharField()
    updatedAt = AwareDateTimeField(source="created_at")


class TemplateSerializer(TemplateSummarySerializer):
    html = serializers.CharField(allow_blank=True)
    text = serializers.CharField(allow_blank=True)
    variables = serializers.SerializerMethodField(help_text="The variables that it reads, optional or not.")

    def get_variables(self, template: Template) -> list[str]:
        return sorted(variables_of(template))


class RenderedTemplateSerializer(serializers.Serializer[Any]):
    subject = serializers.CharField()
    html = serializers.CharField(allow_blank=True)
    text = serializers.CharField(source="plain_text", allow_blank=True)


class RemovedTemplateSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    deleted = serializers.BooleanField()


def checked_name(name: str) -> str:
    return str(validated(NameFields, {"name": name})["name"])


class TemplatesView(TenantAPIView):
    @extend_schema(summary="List templates", parameters=[PageQuery], responses=TemplateSummarySerializer(many=True))
    def get(self, request: Request) -> Response:
        templates = current_templates(self.tenant).defer("html", "text", "sealed_sample")
        return serialized_page(templates, validated(PageQuery, request.query_params), TemplateSummarySerializer)


class TemplateView(TenantAPIView):
    @extend_schema(summary="Get a template", responses={200: TemplateSerializer, 400: None})
    def get(self, request: Request, name: str) -> Response:
        return Response(TemplateSerializer(find_template(self.tenant, checked_name(name))).data)

    @extend_schema(summary="Save a template", request=TemplateFields, responses=TemplateSerializer)
    def put(self, request: Request, name: str) -> Response:
        """Creates or replaces the template. Mail that is already accepted keeps its version."""
        template = save_template(self.tenant, checked_name(name), **validated(TemplateFields, request.data))
        return Response(TemplateSerializer(template).data)

    @extend_schema(summary="Delete a template", responses={200: RemovedTemplateSerializer, 400: None})
    def delete(self, request: Request, name: str) -> Response:
        delete_template(self.tenant, checked_name(name))
        return Response({"name": name, "deleted": True})


class PreviewView(TenantAPIView):
    serializer_class = TemplatePreviewFields

    @extend_schema(summary="Preview a template", responses=RenderedTemplateSerializer)
    def post(self, request: Request, name: str) -> Response:
        template = find_template(self.tenant, checked_name(name))
        rendered = preview(template, validated(TemplatePreviewFields, request.data).get("variables"))
        return Response(RenderedTemplateSerializer(rendered).data)
