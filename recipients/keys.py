"""The fields with which a request names a subscriber, a topic or a list. Each becomes part of a path."""

import re
from typing import Any

from rest_framework.exceptions import ValidationError

from notifykit.core.api.fields import SingleLineField
from recipients.models import KEY_LENGTH, SUBSCRIBER_ID_LENGTH

KEY = re.compile(rf"[\w-][\w.-]{{0,{KEY_LENGTH - 1}}}", re.ASCII)
UNDECODED = re.compile("%[89A-F][0-9A-F]")  # What Django leaves in a path of the bytes that are not UTF-8.
RESERVED_IDS = ("batch", "import", "export")


class KeyField(SingleLineField):
    """The key of a topic or a list."""

    def to_internal_value(self, data: object) -> str:
        key = super().to_internal_value(data)
        if not KEY.fullmatch(key):
            characters = "ASCII letters, digits, dots, dashes or underscores"
            raise ValidationError(f"must be 1 to {KEY_LENGTH} {characters}, and not start with a dot")
        return key


class SubscriberIdField(SingleLineField):
    def __init__(self, **options: Any) -> None:
        super().__init__(max_length=SUBSCRIBER_ID_LENGTH, **options)

    def to_internal_value(self, data: object) -> str:
        text = super().to_internal_value(data)
        if "/" in text or text in (".", ".."):
            raise ValidationError("must not contain / or be only dots, because it becomes part of a path")
        if UNDECODED.search(text):
            raise ValidationError("must be text in UTF-8, with no percent escape such as %E9 left in it")
        if text in RESERVED_IDS:
            raise ValidationError(f"must not be {text}, which is the name of a call")
        return text
