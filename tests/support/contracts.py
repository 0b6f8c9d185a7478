"""What must hold at a fake and at the real service alike. The contract tests and `tests/live` both use these."""

from base64 import b64encode

from billing import actions
from jobs.outcomes import Accepted

FILE = bytes(range(256))
TEXT = "Grüße 🚚 東京"
CHAT_TEXT = (
    f"{TEXT} & **not bold**\n\n# <https://example.com|a label> [a label](https://example.com) <at>Ada</at> <@U0>\n"
    "{{DATE(2027-01-05T10:00:00Z)}} https://example.com/a_b_c?x=1&y=2"
)
# An email's fields, but for its addresses.
EVERY_PART = {
    "subject": TEXT,
    "html": f'<p>{TEXT}</p><img src="cid:logo">',
    "text": TEXT,
    "headers": {"X-Shop": "東京", "X-Order": "17"},
    "attachments": [
        {"filename": "logo.png", "content": b64encode(FILE).decode(), "contentId": "logo"},
        {"filename": "Grüße 東京.pdf", "content": b64encode(FILE).decode()},
    ],
}


def assert_key_is_refused(api, provider):
    """Check that a provider with a wrong key is not stored, and return the reply."""
    reply = api.post("/providers", provider)
    assert (reply.status_code, reply.body.get("code")) == (400, "provider_refused"), reply
    assert not api.tenant.providers.exists()
    return reply


def assert_domain_is_made(adapter, keys, name):
    """Create a domain whose records are not in the DNS, check that it is found and pending, and return it."""
    assert adapter.find_domain(keys, name) is None
    made = adapter.create_domain(keys, name)
    assert made.records
    assert all(f".{record.name}".endswith(f".{name}") and record.value for record in made.records), made
    assert adapter.find_domain(keys, name) == made
    assert not adapter.verify_domain(keys, name, made.id).verified
    return made


def assert_domain_is_deleted(adapter, keys, name, made):
    for _ in range(2):
        adapter.delete_domain(keys, made.id)
    assert adapter.verify_domain(keys, name, made.id) is None


def assert_checkout_grants_nothing(shop, gateway, plan="indie"):
    """Start a checkout, check that reconciling it unpaid changes nothing, and return its URL."""
    url = shop.checkout(gateway, plan)
    actions.reconcile(shop.tenant)
    assert (shop.status, shop.payments) == (("free", "free"), [])
    return url


def assert_room_takes_text(service, url):
    """Post markup, and then the longest text that the service is said to take. Return that text."""
    longest = "x" * (service.max_size - service.size("x") + 1)
    for text in CHAT_TEXT, longest:
        call = service.post(url, text)
        assert isinstance(call.outcome, Accepted), call
    return longest


def assert_wrong_token_is_refused(service, url):
    call = service.post(url, TEXT)
    assert getattr(call.outcome, "code", "") in ("room_gone", "room_refused"), call
