from dataclasses import replace
from datetime import UTC, datetime

import pytest

from notifykit_client import Email
from tests.support.dates import LATER_YEAR

pytestmark = pytest.mark.only_on("embedded")


def test_a_layout_and_a_translation_are_saved_used_and_listed(live, sandbox):
    live.layouts.save("brand", text="Old {{ content }}")
    assert live.layouts.save("brand", text="{{ shop }}: {{ content }}").variables == ["shop"]
    live.templates.save("hello", subject="Hi", text="Hi")
    live.templates.save("hello", subject="Hi", text="Hello", layout="brand", locales={"de": {"text": "Hallo"}})

    assert live.templates.preview("hello", {"shop": "S"}, locale="de").text == "S: Hallo"
    job_id = sandbox.send(Email(to="ada@example.com", template="hello", variables={"shop": "S"}, locale="de")).job_id
    assert sandbox.jobs.get(job_id).payload["text"] == "S: Hallo"
    assert [(version.text, version.layout) for version in live.templates.versions("hello")] == [("Hi", None)]
    assert [version.text for version in live.layouts.versions("brand")] == ["Old {{ content }}"]

    live.templates.delete("hello")
    live.layouts.delete("brand")
    assert [layout.name for layout in live.layouts.list()] == [live.layouts.get("default").name]


def test_a_template_is_saved_previewed_used_and_deleted(live, sandbox):
    assert live.templates.save("welcome", subject="Hi, {{ first_name }}", text="Hello").variables == ["first_name"]
    assert live.templates.preview("welcome", {"first_name": "Ada"}).subject == "Hi, Ada"
    assert [template.name for template in live.templates.list()] == [live.templates.get("welcome").name]

    email = Email(to="ada@example.com", template="welcome", variables={"first_name": "Kim"}, marketing=True)
    job_id = sandbox.send(replace(email, send_at=datetime(LATER_YEAR, 1, 1, tzinfo=UTC))).job_id
    assert sandbox.jobs.get(job_id).payload["subject"] == "Hi, Kim"

    live.templates.delete("welcome")
    assert list(live.templates.list()) == []


def test_a_template_is_previewed_for_a_subscriber(live):
    live.subscribers.save("ada", name="Ada", locale="de")
    live.templates.save("hello", subject="Hi", text="Hi", locales={"de": {"subject": "Hallo, {{ subscriber.name }}"}})

    assert live.templates.preview("hello", subscriber="ada").subject == "Hallo, Ada"
