"""The whole OpenAPI document."""

from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.settings import patched_settings

from notifykit import __version__
from notifykit.core.api.fields import Fields
from notifykit.core.api.openapi.envelopes import error_responses
from notifykit.core.api.openapi.topics import INTRODUCTION, SECTIONS

OPTIONS = {
    "OAS_VERSION": "3.1.0",
    "TITLE": "NotifyKit",
    "VERSION": __version__,
    "DESCRIPTION": INTRODUCTION,
    "TAGS": [{"name": name, "description": about} for name, (about, *_) in SECTIONS.items()],
    "SERVERS": [{"url": "/api/v1"}],
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "SCHEMA_PATH_PREFIX_TRIM": True,
    "SORT_OPERATIONS": False,
    "CAMELIZE_NAMES": True,
    "COMPONENT_SPLIT_REQUEST": True,
    "COMPONENT_SPLIT_PATCH": False,
    "ENUM_GENERATE_CHOICE_DESCRIPTION": False,
    "POSTPROCESSING_HOOKS": [],
    "APPEND_COMPONENTS": {
        "responses": error_responses(),
        "securitySchemes": {
            "ApiKey": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
            "Bearer": {"type": "http", "scheme": "bearer", "description": "The same key, as a bearer token."},
        },
    },
}


def build_document() -> Fields:
    """For one thread at a time: drf-spectacular's options are global."""
    with patched_settings(OPTIONS):
        document: Fields = SchemaGenerator().get_schema(public=True)  # type: ignore[no-untyped-call]
    return document
