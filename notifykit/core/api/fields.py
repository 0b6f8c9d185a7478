"""Strict input: nothing is coerced, unknown fields are rejected, and `null` means absent."""

import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from difflib import get_close_matches
from functools import cache
from typing import Any, ClassVar

from django.core.validators import ProhibitNullCharactersValidator
from django.http import QueryDict
from rest_framework import serializers
from rest_framework.exceptions import ErrorDetail, ValidationError
from rest_framework.validators import ProhibitSurrogateCharactersValidator

from notifykit.core.api.parsing import MAX_RAW_BYTES, Layout, RawJson
from notifykit.core.errors import Invalid, Problem

Fields = dict[str, Any]

UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
LINK = re.compile(r"(?:https?://[^\s/\\?#]|/(?![/\\]))\S*", re.IGNORECASE)  # Browsers read // and /\ as another site.
CONTROL = re.compile("[\x00-\x08\x0a-\x1f\x7f\x85\u2028\u2029]")


def storable(text: str, limit: int) -> str:
    """Return text from another service, cut to `limit` and safe for any database."""
    return UNSTORABLE.sub("\ufffd", text[:limit])


class TextField(serializers.CharField):
    default_error_messages = {"blank": "must not be empty", "max_length": "must be at most {max_length} characters"}

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        # DRF looks for surrogates a character at a time. The search below does the work of both, far faster.
        replaced = ProhibitNullCharactersValidator, ProhibitSurrogateCharactersValidator
        self.validators = [validator for validator in self.validators if not isinstance(validator, replaced)]

    def to_internal_value(self, data: object) -> str:
        if not isinstance(data, str):
            raise ValidationError("must be a string")
        if found := UNSTORABLE.search(data):
            raise ValidationError(f"must not contain the character U+{ord(found[0]):04X}")
        return data.strip() if self.trim_whitespace else data


class SingleLineField(TextField):
    """Text that is safe in a header, a name or a key."""

    def to_internal_value(self, data: object) -> str:
        text = super().to_internal_value(data)
        if CONTROL.search(text):
            raise ValidationError("must not contain a line break or a control character")
        return text


class LinkField(SingleLineField):
    """Where a person is taken: an HTTP or HTTPS URL, or a path in the tenant's own app."""

    def __init__(self, **options: Any) -> None:
        super().__init__(max_length=2048, help_text="An http or https URL, or a path that starts with /.", **options)

    def to_internal_value(self, data: object) -> str:
        if not LINK.fullmatch(link := super().to_internal_value(data)):
            raise ValidationError("must be an http or https URL, or a path that starts with one /, without blanks")
        return link


class StrictIntegerField(serializers.IntegerField):
    default_error_messages = {"min_value": "must be at least {min_value}", "max_value": "must be at most {max_value}"}

    def to_internal_value(self, data: object) -> int:
        if isinstance(data, float) and data.is_integer():
            return int(data)
        if not isinstance(data, int) or isinstance(data, bool):
            raise ValidationError("must be a whole number")
        return data


class StrictBooleanField(serializers.BooleanField):
    def to_internal_value(self, data: object) -> bool:
        if not isinstance(data, bool):
            raise ValidationError("must be true or false")
        return data


class KeywordField(serializers.ChoiceField):
    """One of a fixed list of words, in any case."""

    def to_internal_value(self, data: object) -> str:
        for word in self.choices:
            if isinstance(data, str) and len(data) == len(word) and data.lower() == word.lower():
                return str(word)
        raise ValidationError(f"must be one of {', '.join(self.choices)}")


class AwareDateTimeField(serializers.DateTimeField):
    def to_internal_value(self, value: Any) -> datetime:
        try:
            moment = datetime.fromisoformat(value[:100].upper())
        except (AttributeError, KeyError, TypeError, ValueError):
            raise ValidationError("must be an ISO 8601 time, such as 2027-01-05T10:00:00Z") from None
        if moment.tzinfo is None:
            raise ValidationError("needs an offset, such as Z or +05:30")
        if not 1970 <= moment.year <= 9000:
            raise ValidationError("must be between the years 1970 and 9000")
        return moment.astimezone(UTC)

    def to_representation(self, value: Any) -> Any:
        return value  # The envelope writes every time in one way.


class OptionalText(serializers.CharField):
    """Text in a reply, which is null where the database has an empty string."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_null=True, **options)

    def to_representation(self, value: str) -> Any:
        return value or None


class RawJsonField(serializers.Field):  # type: ignore[type-arg]
    """An object or array that is kept as it was written. Its schema must be the view's `serializer_class`."""

    def __init__(self, *, max_bytes: int = MAX_RAW_BYTES, **options: Any) -> None:
        super().__init__(**options)
        self.max_bytes = max_bytes

    def to_internal_value(self, data: object) -> RawJson:
        if not isinstance(data, RawJson):
            raise ValidationError("must be a JSON object or array")
        return data


class BoundedListField(serializers.ListField):
    """A list whose length is checked before its items are."""

    default_error_messages = {"not_a_list": "must be a list", "empty": "must not be empty"}

    def __init__(self, child: serializers.Field, **options: Any) -> None:  # type: ignore[type-arg]
        child.error_messages["null"] = "must not be null"
        super().__init__(child=child, **options)

    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, list) and self.max_length and len(data) > self.max_length:
            raise ValidationError(f"must have at most {self.max_length} items")
        return super().to_internal_value(data)


class BatchField(serializers.ListField):
    """A list that arrives as `BatchItem`s. Each item's `type` names one of `schemas`."""

    def __init__(self, schemas: Mapping[str, type["Schema"]], **options: Any) -> None:
        super().__init__(**options)
        by_type = {name: schema.layout() for name, schema in schemas.items()}
        # An item of no known type keeps all of these raw, so that its error is about its type.
        raw = {name: limit for layout in by_type.values() for name, limit in layout.raw.items()}
        self.item_layout = Layout(raw, by_type=by_type)


class Schema(serializers.Serializer[Any]):
    """The fields of a request's body or query. The API reference shows `example`."""

    example: ClassVar[Fields] = {}

    @classmethod
    @cache
    def layout(cls) -> Layout:
        fields = built(cls).fields.items()
        return Layout(
            raw={name: field.max_bytes for name, field in fields if isinstance(field, RawJsonField)},
            batches={name: field.item_layout for name, field in fields if isinstance(field, BatchField)},
        )

    def to_internal_value(self, data: object) -> Fields:
        if not isinstance(data, Mapping):
            raise ValidationError({"": ["Expected a JSON object"]})
        if unknown := [name for name in data if name not in self.fields]:
            raise ValidationError({name[:100]: [self.explain_unknown(name[:100])] for name in unknown[:20]})
        given: Fields = super().to_internal_value({name: value for name, value in data.items() if value is not None})
        return given

    def explain_unknown(self, name: str) -> str:
        close = get_close_matches(name, list(self.fields), n=1)
        return f"is not a known field; did you mean {close[0]}?" if close else "is not a known field"


@cache
def built(schema: type[Schema]) -> Schema:
    return schema()  # Building the fields costs more than using them, and they keep no state.


def validated(schema: type[Schema], data: object) -> Fields:
    """Return the validated fields of a body or a query, or raise `Invalid` with every problem."""
    if isinstance(data, QueryDict):
        data = {name: value for name, value in data.dict().items() if value}
    try:
        fields: Fields = built(schema).run_validation([] if data is None else data)
    except ValidationError as error:
        raise Invalid.of(problems_in(error.detail)) from None
    return fields


def problems_in(detail: object) -> Iterator[Problem]:
    """Flatten DRF's nested errors."""
    if isinstance(detail, Mapping):
        for name, inner in detail.items():
            for problem in problems_in(inner):
                yield problem if name in ("", "non_field_errors") else problem.under(str(name))
    elif isinstance(detail, list):
        for index, inner in enumerate(detail):
            for problem in problems_in(inner):
                yield problem.under(str(index)) if isinstance(inner, Mapping) else problem
    elif isinstance(detail, ErrorDetail) and detail.code == "required":
        yield Problem("", "is required")
    else:
        yield Problem("", str(detail))


class LateSchemaField(serializers.Field):  # type: ignore[type-arg]
    """A field that describes itself when the API reference is built, by when every app has registered."""

    def json_schema(self) -> Fields:
        raise NotImplementedError
