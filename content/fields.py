"""The fields with which a request names a template and fills it."""

import re
from collections.abc import Mapping
from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework.exceptions import ValidationError

from notifykit.core.api.fields import RawJsonField, SingleLineField
from notifykit.core.api.parsing import RawJson

MAX_SUBJECT = 998
TEMPLATE_NAME = re.compile(r"[\w-][\w.-]{0,99}")


class TemplateName(SingleLineField):
    def to_internal_value(self, data: object) -> str:
        name = super().to_internal_value(data)
        if not TEMPLATE_NAME.fullmatch(name):
            raise ValidationError(
                "must be 1 to 100 letters, digits, dots, dashes or underscores, and not start with a dot"
            )
        return name


@extend_schema_field({"type": "object", "description": "Numbers keep their digits. At most 256 KB."})
class Variables(RawJsonField):
    def to_internal_value(self, data: object) -> Any:
        if not (isinstance(data, Mapping) or (isinstance(data, RawJson) and data.text.startswith("{"))):
            raise ValidationError("must be a JSON object")
        return data
