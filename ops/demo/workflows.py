"""The shop's workflows: answers to a review, with a bell and a digest, and two of the starters."""

import json
import random

from content.library import save_template
from jobs.channels import Caller
from notifykit.core.api.fields import Fields
from notifykit.core.api.parsing import RawJson
from tenants.models import Tenant
from workflows.library import save_workflow
from workflows.starters import ONBOARDING, ONE_TIME_CODE, add_starter
from workflows.triggers import accept_trigger

NAME = "review-answered"
DIGEST_SECONDS = 20
REVIEWERS = (102, 104, 105, 120)  # Number 102 has turned email off, and number 120 has left the topic's email.
ANSWERS = [
    ("Kim", "Mine took a fall, too, and has not a scratch."),
    ("Noor", "Does it keep tea warm?"),
    ("Theo", "I bought two because of this."),
    ("Yuki", "Is the green as dark as in the photo?"),
]
HOW_MANY = "{{ digest.count }} answer{% if digest.count > 1 %}s{% endif %} to your review of the {{ data.product }}"
EACH_ANSWER = "{% for item in digest.items %}{{ item.actor.name }}: {{ item.data.text }}\n{% endfor %}"
UNREAD = "steps.bell.read == false"
STEPS = [
    {"id": "bell", "type": "feed", "template": "review-answer"},
    {"id": "gather", "type": "digest", "seconds": DIGEST_SECONDS, "key": "data.product"},
    {"id": "mail", "type": "email", "template": "review-answers", "if": UNREAD},
    # The demo's mail reaches nobody, so the digest is also shown in the bell.
    {"id": "summary", "type": "feed", "template": "review-answers", "if": UNREAD},
]


def add_workflows(tenant: Tenant) -> None:
    one = {"title": "{{ actor.name }} answered your review", "body": "{{ data.text }}"}
    save_template(tenant, "review-answer", subject="", channels={"feed": one})
    summary = {"title": HOW_MANY, "body": "{{ digest.items | map: 'actor' | map: 'name' | uniq | join: ', ' }}"}
    save_template(tenant, "review-answers", subject=HOW_MANY, text=EACH_ANSWER, channels={"feed": summary})
    description = "Rings the bell for each answer, and sends one digest if any went unread."
    save_workflow(tenant, NAME, {"description": description, "topic": "reviews", "steps": STEPS})
    for number in 104, 104, 104, 120:
        answer_review(tenant, f"customer-{number}")

    trigger(tenant, add_starter(tenant, ONBOARDING).name, {"list": "regulars"})
    codes = add_starter(tenant, ONE_TIME_CODE).name
    for number in 101, 104:
        trigger(tenant, codes, f"customer-{number}", data={"code": f"482{number}"})


def answer_review(tenant: Tenant, customer: str) -> None:
    name, text = random.choice(ANSWERS)
    trigger(tenant, NAME, customer, actor={"name": name}, data={"product": "enamel mug", "text": text})


def trigger(tenant: Tenant, name: str, to: str | Fields, **objects: Fields) -> None:
    given = {field: RawJson(json.dumps(value)) for field, value in objects.items()}
    accept_trigger(Caller(tenant), name, {"to": [to], **given})
