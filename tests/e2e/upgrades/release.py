"""What is known about the installation that version 0.1.0 wrote, and about the names that have changed since."""

import json
from pathlib import Path

FOLDER = Path(__file__).parent / "0.1.0"
FACTS = json.loads((FOLDER / "facts.json").read_bytes()) | json.loads((FOLDER / "additions.json").read_bytes())
OPERATOR_EMAIL, OPERATOR_PASSWORD = "ops@shop.example", "correct horse battery"
WEBHOOK_TOKEN = "Bearer 5ecret-header"
# Some of what it stored unencrypted. The sample and the hash are added before the upgrade.
PLAIN_TEXT = {
    "body": "<p>Hello, Ada.</p>",
    "preview": "P2 in town",
    "excerpt": '{"id": "22dd44c5-b02d-47c6-b651-0465d09fad56"}',
    "sample": '{"first_name": "Zoë\\n"}',
    "hash": "5e" * 32,
}

# A model's table, and its content type, are its app and its name.
MOVED_MODELS = {
    "campaigns_template": "content_template",
    "dashboard_backlog": "jobs_backlog",
    "dashboard_quotawarning": "billing_quotawarning",
    "dashboard_tally": "jobs_tally",
    "jobs_inboxmessage": "jobs_capturedmessage",
    "jobs_trouble": "jobs_incident",
    "providers_defaultsender": "emails_defaultsender",
    "providers_domain": "emails_domain",
    "providers_erasure": "recipients_erasure",
    "providers_hashkey": "recipients_hashkey",
    "providers_platformmessage": "emails_platformmessage",
    "providers_registration": "emails_registration",
    "providers_suppression": "recipients_suppression",
}
RENAMED_CHORES = {"expire_held_jobs": "fail_held_jobs"}


def current_name(table):
    return MOVED_MODELS.get(table, table)


def current_chore_name(name):
    function = name.rpartition(".")[2]
    return RENAMED_CHORES.get(function, function)
