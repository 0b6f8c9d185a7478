"""A provider, in the words of its card."""

from datetime import datetime

from notifykit.core.fields import Fields
from providers.adapters import BAD_KEY, POLICY_REFUSED, QUOTA_SPENT, SENDER_REFUSED
from providers.events.registering import event_setup
from providers.health import SENDER_PROBLEM, seconds_held, status_of
from providers.models import Provider

LABELS = {
    "apiKey": "Key",
    "accountToken": "Account token",
    **{name: name.title() for name in ("host", "port", "security", "username", "password")},
}
HEADLINES = {
    BAD_KEY: "It refuses your credentials. Check the account, or change them here.",
    QUOTA_SPENT: "Its quota is spent. Wait for the reset, or raise your plan there.",
    SENDER_REFUSED: "It cannot send from {subject}. Verify that domain.",
    SENDER_PROBLEM: "It refuses a sender at {subject}. Allow that sender there, or send from another.",
    POLICY_REFUSED: "It has refused several emails in a row from {subject}. Check the account and its rules.",
    "bad_certificate": "Its TLS certificate is not trusted.",
    "blocked_address": "Its address is one that this installation may not reach.",
}


def card_of(provider: Provider) -> Fields:
    return {
        "provider": provider,
        "status": status_of(provider),
        "is_held": bool(seconds_held(provider)),
        "credentials": {label: provider.masked[name] for name, label in LABELS.items() if provider.masked.get(name)},
        "events": event_setup(provider),
        "problems": [
            {
                "headline": HEADLINES[problem["code"]].format(subject=subject),
                "message": problem["message"],
                "since": datetime.fromisoformat(problem["since"]),
            }
            for subject, problem in provider.problems.items()
        ],
    }
