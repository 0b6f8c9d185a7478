"""Filters and a paginator for the console's list of failed jobs. None of them reads the whole table."""

from functools import cached_property
from typing import Any

from django.contrib import admin
from django.contrib.admin.options import IncorrectLookupParameters
from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import HttpRequest

from jobs.channels import CHANNELS
from jobs.models import Job
from jobs.monitoring.backlog import FAILED_INDEX, some_error_codes
from notifykit.core.ids import parse_id
from tenants.models import Tenant

Choices = list[tuple[str, str]]

MAX_COUNT = 10_000


class ExactFilter(admin.SimpleListFilter):
    parameter_name: str

    def queryset(self, request: HttpRequest, queryset: QuerySet[Job]) -> QuerySet[Job]:
        return queryset.filter(**{self.parameter_name: self.value()}) if self.value() else queryset


class ChannelFilter(ExactFilter):
    title = parameter_name = "channel"

    def lookups(self, request: HttpRequest, model_admin: Any) -> Choices:
        return [(name, channel.label or name) for name, channel in CHANNELS.items()]


class CauseFilter(ExactFilter):
    title, parameter_name = "cause", "error_code"

    def lookups(self, request: HttpRequest, model_admin: Any) -> Choices:
        codes = some_error_codes() | {self.value()}
        return [(code, code) for code in sorted(filter(None, codes))]


class TenantFilter(ExactFilter):
    """Lists only the chosen tenant, since there may be thousands. Links in the rows choose one."""

    title = parameter_name = "tenant"

    def lookups(self, request: HttpRequest, model_admin: Any) -> Choices:
        if not (chosen := self.value()):
            return []
        tenant_id = parse_id(chosen.strip())
        if not tenant_id or not (tenant := Tenant.objects.filter(id=tenant_id).first()):
            raise IncorrectLookupParameters
        return [(chosen, tenant.name)]


class LabelFilter(ExactFilter):
    """Lists only the chosen label of events, since there may be thousands. Links in the rows choose one."""

    def lookups(self, request: HttpRequest, model_admin: Any) -> Choices:
        return [(chosen, chosen)] if (chosen := self.value()) else []


class ConsumerFilter(LabelFilter):
    title = parameter_name = "consumer"


class EventTypeFilter(LabelFilter):
    title, parameter_name = "event type", "event_type"


class EndpointFilter(LabelFilter):
    title, parameter_name = "endpoint", "endpoint_id"

    def lookups(self, request: HttpRequest, model_admin: Any) -> Choices:
        if (chosen := self.value()) and not parse_id(chosen):
            raise IncorrectLookupParameters
        return super().lookups(request, model_admin)


class DismissedFilter(admin.SimpleListFilter):
    title = parameter_name = "dismissed"

    def lookups(self, request: HttpRequest, model_admin: Any) -> Choices:
        return [("yes", "Yes")]

    def choices(self, changelist: Any) -> Any:
        default, *others = super().choices(changelist)
        return [{**default, "display": "No"}, *others]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Job]) -> QuerySet[Job]:
        return queryset.filter(dismissed=self.value() == "yes")


class AtLeast(int):
    """A count that stopped early, and says so wherever Django's templates print it."""

    def __str__(self) -> str:
        return f"{int(self):,}+"


class CappedPaginator(Paginator):  # type: ignore[type-arg]
    @cached_property
    def count(self) -> int:
        rows: Any = self.object_list
        if issubclass(rows.model, Job):  # The admin pages a job's history with this too.
            rows = rows.order_by(*FAILED_INDEX)
        count: int = rows.values("pk")[: MAX_COUNT + 1].count()
        return AtLeast(MAX_COUNT) if count > MAX_COUNT else count
