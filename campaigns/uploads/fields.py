from typing import Any

from jobs.options import CampaignName, SendAt
from notifykit.core.fields import Choice, Schema
from providers.fields import MailboxField, TemplateName
from providers.models import Provider


class Switch(Choice):
    """A flag in a form, where everything is text."""

    def __init__(self) -> None:
        super().__init__(["true", "false", "1", "0"], default=False)

    def run_validation(self, *data: Any) -> bool:
        return super().run_validation(*data) in ("true", "1")


class UploadFields(Schema):
    campaign = CampaignName()
    template = TemplateName()
    replyTo = MailboxField(required=False)
    provider = Choice(Provider.Type.values, required=False)
    fallback = Choice(Provider.Type.values, required=False)
    sendAt = SendAt(required=False)
    skipInvalid = Switch()
    dryRun = Switch()

    def get_fields(self) -> dict[str, Any]:
        return {**super().get_fields(), "from": MailboxField(required=False)}
