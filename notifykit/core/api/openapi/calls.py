"""What a view says about itself. These only keep notes, and change nothing of how a request is handled."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from rest_framework import serializers

from notifykit.core.api.fields import Fields, Schema

Method = TypeVar("Method", bound=Callable[..., Any])
AnyField = serializers.Field[Any, Any, Any, Any]
Reply = serializers.Serializer[Any]


@dataclass(frozen=True)
class Page:
    """A list of these, as `notifykit.core.api.pagination` gives it."""

    of: type[Reply]


@dataclass(frozen=True)
class Media:
    """A body that no serializer describes: a JSON Schema for each content type."""

    schemas: Mapping[str, Fields]


class Variants(serializers.Field):  # type: ignore[type-arg]
    """One of several schemas, told apart by `type`. With `partial`, every field may be left out."""

    def __init__(self, name: str, schemas: Callable[[], Mapping[str, type[Schema]]], *, partial: bool = False) -> None:
        super().__init__()
        self.name, self.schemas, self.partial = name, schemas, partial


@dataclass(frozen=True)
class Call:
    summary: str
    gives: type[Reply] | Page | Media
    takes: type[Schema] | Variants | Media | Callable[[Any], type[Schema]] | None
    query: type[Schema] | None
    status: int
    errors: Sequence[int]
    idempotent: bool
    dry_run: bool
    if_async: type[Reply] | None


def documented(
    summary: str,
    *,
    gives: type[Reply] | Page | Media,
    takes: type[Schema] | Variants | Media | Callable[[Any], type[Schema]] | None = None,
    query: type[Schema] | None = None,
    status: int = 200,
    errors: Sequence[int] = (),
    idempotent: bool = False,
    dry_run: bool = False,
    if_async: type[Reply] | None = None,
) -> Callable[[Method], Method]:
    """Describe a view's method. Its docstring becomes the description, and `summary` the operation's id.

    `errors` lists only those that do not follow from needing a key, taking input or having a path parameter.
    For a view that serves several paths, `summary` may name `{view.attribute}`, and `takes` be a function of the view.
    `if_async` is the reply to `Prefer: respond-async`, for a call that takes it.
    """
    return noting("call", Call(summary, gives, takes, query, status, errors, idempotent, dry_run, if_async))


def shown_as(field: AnyField) -> Callable[[Method], Method]:
    """Say what the method of a `SerializerMethodField` gives, where its annotation cannot."""
    return noting("shown_as", field)


def noting(name: str, note: object) -> Callable[[Method], Method]:
    def decorate(method: Method) -> Method:
        setattr(method, name, note)
        return method

    return decorate


class Received(Reply):
    received = serializers.BooleanField()


SIGNED_POST = Media({"application/json": {"description": "As its sender writes and signs it."}})
