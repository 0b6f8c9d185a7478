"""Workflows to start from, each with its templates and its topic. Adding one changes nothing that a tenant has."""

from collections.abc import Container
from itertools import count
from typing import NamedTuple

from django.db import transaction

from content.api import TemplateFields
from content.library import current, save
from content.models import Layout, Template
from content.starter import STARTER_NAME
from notifykit.core.api.fields import Fields, validated
from recipients.models import Topic
from recipients.topics import TopicFields, save_topic
from tenants.lifecycle import lock_tenant
from tenants.models import Tenant
from workflows.library import save_workflow
from workflows.models import Workflow


class Starter(NamedTuple):
    """Its `topic`, `templates` and `steps` are as the API takes them."""

    name: str
    title: str
    description: str
    topic_key: str
    topic: Fields
    templates: dict[str, Fields]
    steps: list[Fields]

    @property
    def has_required_topic(self) -> bool:
        return bool(self.topic.get("required"))


AUTHOR = '{{ actor.name | default: "Someone" }}'
COMMENT_DIGEST = Starter(
    name="new-comment",
    title="Comment digest",
    description="Rings the bell for each comment, and mails one digest of a thread if any went unread.",
    topic_key="comments",
    topic={"name": "Comments", "description": "When someone comments on a thread that you follow"},
    templates={
        "comment": {"feed": {"title": f"{AUTHOR} commented", "body": "{{ data.text | truncate: 500 }}"}},
        "comment-digest": {
            "subject": "{{ digest.count }} new comment{% if digest.count > 1 %}s{% endif %}",
            "html": "<h1>While you were away</h1>\n"
            "{% for item in digest.items %}\n"
            '<p><strong>{{ item.actor.name | default: "Someone" }}</strong><br>{{ item.data.text }}</p>\n'
            "{% endfor %}\n",
        },
    },
    steps=[
        {"id": "bell", "type": "feed", "template": "comment"},
        {"id": "gather", "type": "digest", "seconds": 600, "key": "data.threadId"},
        {"id": "mail", "type": "email", "template": "comment-digest", "if": "steps.bell.read == false"},
    ],
)

CODE = "Your code is {{ data.code }}. Do not share it."
URGENT = {"template": "one-time-code", "sensitive": True, "priority": "critical", "expiresIn": 300}
UNTIL_DELIVERED = {"type": "wait", "for": "delivered", "seconds": 30, "cancelUnsent": True}
ONE_TIME_CODE = Starter(
    name="one-time-code",
    title="One-time code",
    description="Tries push, then SMS, then email, until a code is delivered. Remove a channel that has no provider.",
    topic_key="security",
    topic={"name": "Security", "description": "Codes for signing in", "required": True},
    templates={
        "one-time-code": {
            "subject": "Your one-time code",
            "html": "<p>Your code is:</p>\n<h1>{{ data.code }}</h1>\n"
            "<p>If you did not ask for it, ignore this email.</p>\n",
            "sms": {"text": CODE},
            "push": {"title": "Your one-time code", "body": CODE},
        }
    },
    steps=[
        {"id": "push", "type": "push", **URGENT},
        {"id": "push-arrived", "step": "push", **UNTIL_DELIVERED},
        {"id": "text", "type": "sms", **URGENT, "if": "steps.push.delivered == false"},
        {"id": "text-arrived", "step": "text", **UNTIL_DELIVERED},
        {
            "id": "mail",
            "type": "email",
            **URGENT,
            "if": "steps.push.delivered == false and steps.text.delivered == false",
        },
    ],
)

HELLO = '<p>Hello, {{ subscriber.name | default: "there" }}.</p>\n'
ONBOARDING = Starter(
    name="onboarding",
    title="Onboarding series",
    description="Welcomes someone, sends a tip on a weekday morning, and checks in unless they have set up by then.",
    topic_key="onboarding",
    topic={"name": "Getting started", "description": "A few tips in your first week"},
    templates={
        "onboarding-welcome": {
            "subject": "Welcome",
            "html": f"{HELLO}<p>Thank you for joining us. Your account is ready.</p>\n",
        },
        "onboarding-tip": {
            "subject": "One thing to try today",
            "html": f"{HELLO}<p>A good first step is to finish your profile. It takes two minutes.</p>\n",
        },
        "onboarding-check-in": {
            "subject": "Can we help?",
            "html": f"{HELLO}<p>If anything is in your way, reply to this email and tell us.</p>\n",
        },
    },
    steps=[
        {"id": "welcome", "type": "email", "template": "onboarding-welcome"},
        {"id": "one-day", "type": "delay", "seconds": 86400},
        {"id": "morning", "type": "delay", "at": "09:00", "days": ["mon", "tue", "wed", "thu", "fri"]},
        {"id": "tip", "type": "email", "template": "onboarding-tip"},
        {"id": "three-days", "type": "delay", "seconds": 3 * 86400},
        {"id": "check-in", "type": "email", "template": "onboarding-check-in", "if": "subscriber.data.setUp != true"},
    ],
)
STARTERS = {starter.name: starter for starter in (COMMENT_DIGEST, ONE_TIME_CODE, ONBOARDING)}


@transaction.atomic
def add_starter(tenant: Tenant, starter: Starter) -> Workflow:
    """Add a starter's workflow, templates and topic. One whose name is taken gets a number, such as `comment-2`."""
    lock_tenant(tenant)
    templates = {name: add_template(tenant, name, fields) for name, fields in starter.templates.items()}
    steps = [step | {"template": templates[step["template"]]} if "template" in step else step for step in starter.steps]
    # A deleted workflow's name is taken too, because its runs and its counts go by it.
    taken = set(Workflow.objects.filter(tenant=tenant, name__startswith=starter.name).values_list("name", flat=True))
    body = {"description": starter.description, "topic": topic_for(tenant, starter), "steps": steps}
    return save_workflow(tenant, free_name(starter.name, taken), body, replacing=0)


def add_template(tenant: Tenant, name: str, fields: Fields) -> str:
    if "subject" in fields and current(Layout, tenant).filter(name=STARTER_NAME).exists():
        fields = fields | {"layout": STARTER_NAME}
    # Also the deleted ones: a step or a program that still names one must not start sending this.
    taken = set(Template.objects.filter(tenant=tenant, name__startswith=name).values_list("name", flat=True))
    return save(Template(tenant=tenant, name=free_name(name, taken), **validated(TemplateFields, fields))).name


def topic_for(tenant: Tenant, starter: Starter) -> str:
    """Return the key of the starter's topic. One that the tenant has is used if it is on, and required alike."""
    topics = {topic.key: topic for topic in Topic.objects.filter(tenant=tenant, key__startswith=starter.topic_key)}
    unfit = {
        key
        for key, topic in topics.items()
        if topic.deleted_at or not topic.on_by_default or topic.required != starter.has_required_topic
    }
    if (key := free_name(starter.topic_key, unfit)) not in topics:
        save_topic(tenant, key, validated(TopicFields, starter.topic), only_new=True)
    return key


def free_name(name: str, taken: Container[str]) -> str:
    names = (f"{name}-{number}" if number > 1 else name for number in count(1))
    return next(each for each in names if each not in taken)
