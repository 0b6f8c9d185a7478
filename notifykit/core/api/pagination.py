"""Paginate lists by page number or, where they grow long, by cursor."""

from collections.abc import Callable, Sequence
from math import ceil
from operator import attrgetter
from typing import Any, NamedTuple, Self, TypeVar
from uuid import UUID

from django.db.models import Model, QuerySet
from rest_framework import serializers
from rest_framework.response import Response

from notifykit.core.api.fields import Fields, Schema
from notifykit.core.errors import Invalid

DEFAULT_LIMIT = 20
MAX_LIMIT = 100

Row = TypeVar("Row", bound=Model)


class PageQuery(Schema):
    page = serializers.IntegerField(min_value=1, max_value=10**9, default=1)
    limit = serializers.IntegerField(min_value=1, default=DEFAULT_LIMIT)

    def validate_limit(self, limit: int) -> int:
        return min(limit, MAX_LIMIT)


class CursorQuery(PageQuery):
    cursor = serializers.UUIDField(required=False, help_text="The `nextCursor` of the page before.")


class Span(NamedTuple):
    """Some rows of a list whose ids follow time: the newest `size` of those below `before`, after skipping `skip`."""

    size: int
    before: UUID | None = None
    skip: int = 0

    @classmethod
    def of(cls, query: Fields) -> Self:
        """Return a `CursorQuery`'s page and one more row, which shows that there is another page."""
        skip = 0 if "cursor" in query else (query["page"] - 1) * query["limit"]
        return cls(query["limit"] + 1, query.get("cursor"), skip)

    def ids_in(self, rows: QuerySet[Any], column: str = "id") -> list[UUID]:
        """Return only the ids, so that an index can answer alone."""
        if self.before:
            rows = rows.filter(**{f"{column}__lt": self.before})
        return list(rows.order_by(f"-{column}").values_list(column, flat=True)[self.skip : self.skip + self.size])


def page_of(rows: QuerySet[Row], query: Fields, show: Callable[[Sequence[Row]], Any]) -> Response:
    page, limit, total = query["page"], query["limit"], rows.count()
    pagination = {"page": page, "limit": limit, "total": total, "totalPages": ceil(total / limit)}
    return Response({"data": show(list(rows[(page - 1) * limit : page * limit])), "pagination": pagination})


def serialized_page(rows: QuerySet[Row], query: Fields, serializer: type[serializers.Serializer[Any]]) -> Response:
    return page_of(rows, query, lambda page: serializer(page, many=True).data)


def newest_first(
    rows: QuerySet[Row], query: Fields, show: Callable[[Sequence[Row]], Any], *, order: Sequence[str] = ("-pk",)
) -> Response:
    """Return a page of rows whose ids follow time. With a cursor nothing is counted or skipped, so depth is free.

    `show` may return only the first few rows. The next cursor then continues from the last of those.
    The page's ids are found first, so that an index can answer alone. `order` may steer that query to its index.
    """
    page, limit = query["page"], query["limit"]
    ids = rows.order_by(*order).values("pk")
    if "cursor" in query:
        ids, total = ids.filter(pk__lt=query["cursor"])[: limit + 1], 0
    else:
        total = rows.count()
        ids = ids[(page - 1) * limit : page * limit + 1] if total else ids.none()  # Finding none takes longest.
    found = list(rows.model._default_manager.filter(pk__in=ids).order_by("-pk"))
    return found_page(found, query, show, lambda: total)


def found_page(
    found: Sequence[Row],
    query: Fields,
    show: Callable[[Sequence[Row]], Any],
    count: Callable[[], int],
    cursor_of: Callable[[Row], object] = attrgetter("pk"),
) -> Response:
    """Return the page whose `Span` has been found. `count` returns the total, and is not called for a cursor."""
    page, limit = query["page"], query["limit"]
    pagination = {"page": None, "limit": limit, "total": None, "totalPages": None}
    if "cursor" not in query:
        total = count()
        pagination |= {"page": page, "total": total, "totalPages": ceil(total / limit)}
    shown = show(found[:limit])
    if len(shown) < len(found[:limit]):  # The next page by number would skip the rest of this one.
        if pagination["page"] and page > 1:
            raise Invalid("is too much work to show whole. Follow nextCursor instead", field="page", code="over_budget")
        pagination = dict.fromkeys(pagination) | {"limit": limit}
    next_cursor = cursor_of(found[len(shown) - 1]) if len(found) > len(shown) else None
    return Response({"data": shown, "pagination": {**pagination, "nextCursor": next_cursor}})
