"""The reference's own words: its introduction, its sections and the parameters in paths."""

from notifykit.core.api.fields import Fields

INTRODUCTION = """\
Takes an email or a webhook, and gets it delivered.

- Send your key as `X-API-Key` or as `Authorization: Bearer`. Nothing sent with a test key (`nh_test_…`) leaves: it
  goes to your inbox.
- A JSON reply is `{success: true, data, timestamp}` or `{success: false, error, code, details, timestamp}`.
- Unknown fields are refused, `null` means absent, and words from a fixed list may be in any case.
- Times are ISO 8601. Those that you send need an offset, and those that you get are in UTC.
- A list gives at most 100 items a page, whatever its `limit`.
- After a 429 or a 5xx, repeat the request. With an `Idempotency-Key`, that never sends twice.
"""

# Each section's description, and how its paths start. The longest start that matches wins.
SECTIONS = {
    "Sending": ("A 202 means that the job is stored, and will end completed, failed or cancelled.", "notifications"),
    "Jobs": ("What became of each message.", "notifications/jobs", "inbox"),
    "Templates": ("Subjects and bodies in Liquid, which an email names and fills with variables.", "templates"),
    "Campaigns": ("A campaign exists from the first job that names it.", "campaigns"),
    "Operations": ("Long work that a call has left to the background.", "operations"),
    "Pauses": ("A pause holds the jobs that match it, until it is removed.", "pauses"),
    "Providers": ("The services that your email leaves through, tried in order.", "providers", "sender"),
    "Domains": ("The domains that you send from.", "domains"),
    "Suppressions": ("Addresses that get no email.", "suppressions"),
    "Signing": ("The secret that signs your webhooks.", "signing-secret"),
    "Account": ("Usage, retention and erasure.", "usage", "settings", "erasures"),
    "Service": ("Whether NotifyKit is up.", "ping", "info", "health"),
    "Callbacks": ("What providers and payment gateways post to NotifyKit.", "webhooks", "payment"),
}

PATH_PARAMETERS: dict[str, Fields] = {
    "job_id": {"description": "The `jobId` that sending gave."},
    "operation_id": {"description": "The `id` that a call with `Prefer: respond-async` gave."},
    "provider_name": {"description": "The provider's `name`, which by default is its `type`.", "example": "sendgrid"},
    "domain": {"example": "shop.example"},
    "address": {"example": "ada@example.com"},
}


def tag_for(path: str) -> str:
    starts = {start: name for name, (_, *starts) in SECTIONS.items() for start in starts if path.startswith(start)}
    return starts[max(starts, key=len)] if starts else path.partition("/")[0].capitalize()
