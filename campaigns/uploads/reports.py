from dataclasses import dataclass, field
from typing import Any

from rest_framework import serializers

from campaigns.uploads.rows import GoodRow
from notifykit.core.fields import Fields

MAX_LISTED = 100


@dataclass
class Report:
    """Each row is counted once, under one of the first five."""

    valid: int = 0
    invalid: int = 0
    repeated: int = 0
    already_mailed: int = 0
    suppressed: int = 0
    queued: int = 0
    errors: list[Fields] = field(default_factory=list)
    skipped: list[Fields] = field(default_factory=list)
    preview: Fields | None = None

    def refuse(self, number: int, message: str) -> None:
        self.invalid += 1
        if self.invalid <= MAX_LISTED:
            self.errors.append({"row": number, "message": message})

    def skip(self, row: GoodRow, reason: str, saying: str) -> None:
        setattr(self, reason, count := getattr(self, reason) + 1)
        if count <= MAX_LISTED:
            self.skipped.append({"row": row.number, "reason": reason, "message": f"{row.to.address} {saying}"})


class BadRow(serializers.Serializer[Any]):
    row = serializers.IntegerField(help_text="As the spreadsheet numbers it.")
    message = serializers.CharField()


class SkippedRow(BadRow):
    reason = serializers.ChoiceField(["repeated", "already_mailed", "suppressed"])


class RowPreview(serializers.Serializer[Any]):
    row = serializers.IntegerField()
    to = serializers.CharField()
    subject = serializers.CharField()
    html = serializers.CharField()
    text = serializers.CharField()


class UploadReport(serializers.Serializer[Any]):
    valid = serializers.IntegerField(help_text="The rows to mail: not bad, repeated, already mailed or suppressed.")
    invalid = serializers.IntegerField()
    repeated = serializers.IntegerField()
    alreadyMailed = serializers.IntegerField(source="already_mailed")
    suppressed = serializers.IntegerField()
    queued = serializers.IntegerField(help_text="The jobs that were made. 0 in a dry run.")
    skipped = SkippedRow(many=True, help_text=f"The first {MAX_LISTED} for each reason.")
    preview = RowPreview(allow_null=True, help_text="The first email.")

    def get_fields(self) -> dict[str, Any]:
        return {**super().get_fields(), "errors": BadRow(many=True, help_text=f"The first {MAX_LISTED} bad rows.")}
