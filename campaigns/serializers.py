"""The report on an upload, as the API returns it and its operation stores it."""

from typing import Any

from rest_framework import serializers

from campaigns.rows import MAX_LISTED

MEMBER = "In a list: the member's id."


class BadRowSerializer(serializers.Serializer[Any]):
    row = serializers.IntegerField(help_text="As the spreadsheet numbers it, or the position in the list.")
    subscriber = serializers.CharField(required=False, help_text=MEMBER)
    message = serializers.CharField()


class SkippedRowSerializer(BadRowSerializer):
    reason = serializers.ChoiceField(["repeated", "already_mailed", "suppressed", "no_address"])


class RowPreviewSerializer(serializers.Serializer[Any]):
    row = serializers.IntegerField()
    subscriber = serializers.CharField(required=False, help_text=MEMBER)
    to = serializers.CharField()
    subject = serializers.CharField()
    html = serializers.CharField()
    text = serializers.CharField()


class UploadReportSerializer(serializers.Serializer[Any]):
    valid = serializers.IntegerField(help_text="The rows to mail: not bad, repeated, already mailed or suppressed.")
    invalid = serializers.IntegerField()
    repeated = serializers.IntegerField()
    alreadyMailed = serializers.IntegerField(source="already_mailed")
    unreceived = serializers.IntegerField(
        help_text="The rows whose earlier email cannot have arrived. They are already mailed or, with `resend`, valid."
    )
    suppressed = serializers.IntegerField()
    noAddress = serializers.IntegerField(source="no_address", help_text="Members of a list who have no address.")
    remaining = serializers.IntegerField(required=False, help_text="Of a list: the members who are not counted yet.")
    operation = serializers.URLField(required=False, help_text="Of a long list: where the whole report will be.")
    queued = serializers.IntegerField(help_text="The jobs that were made. 0 in a dry run.")
    skipped = SkippedRowSerializer(many=True, help_text=f"The first {MAX_LISTED} for each reason.")
    preview = RowPreviewSerializer(allow_null=True, help_text="The first email.")

    def get_fields(self) -> dict[str, Any]:
        return {
            **super().get_fields(),
            "errors": BadRowSerializer(many=True, help_text=f"The first {MAX_LISTED} bad rows."),
        }
