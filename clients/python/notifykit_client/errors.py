from dataclasses import dataclass, field

# 403s that another message from the same tenant need not get.
MESSAGE_CODES = {"domain_unverified", "not_in_plan", "no_provider", "sms_cap_reached"}
# 400s that every message would get.
SET_UP_CODES = {"wrong_address", "unexpected_reply"}


class NotifyKitError(Exception):
    """The root of this package's errors. None of them holds the API key."""


@dataclass(eq=False)
class ApiError(NotifyKitError):
    """An error response. `code` is `unexpected_reply` if something other than NotifyKit answered, such as a proxy."""

    status: int
    code: str
    message: str
    details: list[dict[str, str]] = field(default_factory=list)
    retry_after: float | None = None
    job_id: str | None = None

    def __post_init__(self) -> None:
        self.args = (self.status, self.code, self.message)  # What pickle calls the class with.

    def __str__(self) -> str:
        return f"{self.message} ({self.status} {self.code})"

    @property
    def is_about_the_message(self) -> bool:
        """Return False if the next message would fail too, because of the key, the quota, the rate or the server."""
        if self.status == 400:
            return self.code not in SET_UP_CODES
        return self.status in (409, 413) or self.code in MESSAGE_CODES


class Unreachable(NotifyKitError):
    """No connection could be made."""


class NoReply(Unreachable):
    """The request was sent and no reply came, so it may have been carried out."""


class SpoolError(NotifyKitError):
    """The spool's file cannot be read or written."""


class InvalidSignature(NotifyKitError):
    """The webhook is forged, changed, unsigned or stale."""
