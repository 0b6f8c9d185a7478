"""Pauses, campaigns and retention."""

from functools import partial
from uuid import UUID

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from jobs import pauses
from jobs.api import serializers as replies
from jobs.api.serializers import Shape, TextOrNull
from jobs.campaigns import find_campaign, show_campaigns
from jobs.channels import CHANNELS
from jobs.models import Campaign
from jobs.options import CampaignName
from jobs.retention import MAX_CONTENT_DAYS, keep_content_for
from notifykit.core.api.fields import (
    AwareDateTimeField,
    KeywordField,
    Schema,
    SingleLineField,
    StrictIntegerField,
    validated,
)
from notifykit.core.api.openapi.calls import Page, documented
from notifykit.core.api.pagination import PageQuery, page_of
from tenants.api import TenantAPIView


class NewPause(Schema):
    channel = KeywordField(list(CHANNELS), required=False)
    campaign = CampaignName(required=False)
    destination = SingleLineField(max_length=8192, required=False)
    reason = SingleLineField(max_length=200, required=False)


class PauseShape(Shape):
    id = serializers.UUIDField()
    channel = TextOrNull()
    campaign = TextOrNull()
    destination = TextOrNull()
    reason = TextOrNull()
    by = serializers.ChoiceField(["tenant", "operator"])
    createdAt = AwareDateTimeField(source="created_at")


class Settings(Schema):
    contentRetentionDays = StrictIntegerField(min_value=0, max_value=MAX_CONTENT_DAYS)


class PauseListView(TenantAPIView):
    @documented("List pauses", query=PageQuery, gives=Page(PauseShape))
    def get(self, request: Request) -> Response:
        query = validated(PageQuery, request.query_params)
        return Response(
            page_of(pauses.visible_pauses(self.tenant), query, lambda rows: PauseShape(rows, many=True).data)
        )

    @documented("Pause sending", takes=NewPause, gives=PauseShape, status=201)
    def post(self, request: Request) -> Response:
        """Holds the jobs that match every field given. With none, it holds them all."""
        return Response(PauseShape(pauses.pause(self.tenant, **validated(NewPause, request.data))).data, status=201)


class PauseView(TenantAPIView):
    @documented("Remove a pause", gives=PauseShape)
    def delete(self, request: Request, pause_id: UUID) -> Response:
        pauses.resume_own(pause := pauses.find_pause(self.tenant, pause_id))
        return Response(PauseShape(pause).data)


class CampaignListView(TenantAPIView):
    @documented("List campaigns", query=PageQuery, gives=Page(replies.CampaignShape))
    def get(self, request: Request) -> Response:
        campaigns = Campaign.objects.filter(tenant=self.tenant).order_by("-id")
        query = validated(PageQuery, request.query_params)
        return Response(page_of(campaigns, query, partial(show_campaigns, self.tenant)))


class CampaignView(TenantAPIView):
    @documented("Get a campaign", gives=replies.CampaignShape)
    def get(self, request: Request, name: str) -> Response:
        return Response(show_campaigns(self.tenant, [find_campaign(self.tenant, name)])[0])


class SettingsView(TenantAPIView):
    @documented("Get the settings", gives=replies.SettingsShape)
    def get(self, request: Request) -> Response:
        return Response({"contentRetentionDays": self.tenant.content_days})

    @documented("Change the settings", takes=Settings, gives=replies.SettingsShape)
    def patch(self, request: Request) -> Response:
        settings = validated(Settings, request.data)
        keep_content_for(self.tenant, settings["contentRetentionDays"])
        return Response(settings)
