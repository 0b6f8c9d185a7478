"""A tenant's SMS settings: its daily cap, and the countries that it sends to."""

from functools import partial
from typing import Any
from uuid import UUID

from django.db import transaction
from rest_framework import serializers
from rest_framework.exceptions import ValidationError

from jobs.actions import end_reschedules, in_batches
from jobs.models import Job, State
from notifykit.core.api.fields import BoundedListField, Fields, Schema, SingleLineField, StrictIntegerField
from sms.models import DEFAULT_DAILY_CAP, SmsSettings
from tenants.models import Tenant

CAP_REACHED = "sms_cap_reached"  # The code of a refusal, and of a job that waits for room.
MAX_DAILY_CAP = 100_000_000


class CountryField(SingleLineField):
    def to_internal_value(self, data: object) -> str:
        import phonenumbers  # Late, so that a process which meets no number never pays for it.

        code = super().to_internal_value(data).upper()
        if code not in phonenumbers.SUPPORTED_REGIONS:
            raise ValidationError("must be a country's ISO code of two letters, such as US, or GB for the UK")
        return code


class SettingFields(Schema):
    smsDailyCap = StrictIntegerField(
        min_value=0,
        max_value=MAX_DAILY_CAP,
        required=False,
        label="Daily cap",
        style={"help": f"In segments, for a UTC day. Empty means {DEFAULT_DAILY_CAP:,}, and 0 stops all SMS."},
        help_text=f"The most SMS segments in a UTC day. `null` restores the default of {DEFAULT_DAILY_CAP:,}.",
    )
    smsCountries = BoundedListField(
        CountryField(),
        max_length=300,
        required=False,
        label="Countries",
        style={"help": "Those that SMS may go to, such as US, GB. Empty allows all, and the word none allows none."},
        help_text="The ISO codes of the countries that SMS may go to. `null` allows all, and an empty list none.",
    )


class SmsSettingsSerializer(serializers.Serializer[Any]):
    smsDailyCap = serializers.IntegerField(source="daily_cap", help_text="In segments.")
    smsCountries = serializers.ListField(
        child=serializers.CharField(), source="countries", allow_null=True, help_text="Null allows all."
    )


def settings_of(tenant_id: UUID) -> SmsSettings:
    return SmsSettings.objects.filter(tenant=tenant_id).first() or SmsSettings(tenant_id=tenant_id)


def locked_settings(tenant_id: UUID) -> SmsSettings:
    SmsSettings.objects.bulk_create([SmsSettings(tenant_id=tenant_id)], ignore_conflicts=True)
    return SmsSettings.objects.select_for_update().get(tenant=tenant_id)


def read_settings(tenant: Tenant) -> Fields:
    return dict(SmsSettingsSerializer(settings_of(tenant.id)).data)


@transaction.atomic
def change_settings(tenant: Tenant, given: Fields) -> None:
    """Save those of `SettingFields` that are given. None restores a default."""
    settings = locked_settings(tenant.id)
    if "smsDailyCap" in given:
        settings.daily_cap = DEFAULT_DAILY_CAP if given["smsDailyCap"] is None else given["smsDailyCap"]
        held = Job.objects.filter(tenant=tenant, state=State.SCHEDULED, error_code=CAP_REACHED)
        transaction.on_commit(partial(in_batches, end_reschedules, held))  # Later, because jobs are locked first.
    if "smsCountries" in given:
        settings.countries = None if given["smsCountries"] is None else sorted(set(given["smsCountries"]))
    settings.save()
