from dataclasses import replace
from datetime import UTC, datetime

import pytest

from notifykit_client import Email
from tests.support.dates import LATER_YEAR

pytestmark = pytest.mark.only_on("embedded")


def test_a_template_is_saved_previewed_used_and_deleted(live, sandbox):
    assert live.templates.save("welcome", subject="Hi, {{ first_name }}", text="Hello").variables == ["first_name"]
    assert live.templates.preview("welcome", {"first_name": "Ada"}).subject == "Hi, Ada"
    assert [template.name for template in live.templates.list()] == [live.templates.get("welcome").name]

    email = Email(to="ada@example.com", template="welcome", variables={"first_name": "Kim"}, marketing=True)
    job_id = sandbox.send(replace(email, send_at=datetime(LATER_YEAR, 1, 1, tzinfo=UTC))).job_id
    assert sandbox.jobs.get(job_id).payload["subject"] == "Hi, Kim"

    live.templates.delete("welcome")
    assert list(live.templates.list()) == []
