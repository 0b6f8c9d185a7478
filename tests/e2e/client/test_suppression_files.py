from datetime import UTC, datetime, timedelta

import pytest

from notifykit_client import ApiError, Email, NotifyKit

pytestmark = pytest.mark.only_on("embedded")


def test_one_tenants_export_is_anothers_import(server):
    old, new = (NotifyKit(server.url, server.create_tenant().tenant["apiKey"]) for _ in range(2))
    old.suppressions.import_csv(b"email\nada@example.com\nkim@example.com\n", reason="complaint")
    new.suppressions.add("kim@example.com")

    imported = new.suppressions.import_csv(old.suppressions.export_csv())

    assert (imported.added, imported.already_listed) == (1, 1)
    reasons = {one.email: one.reason for one in new.suppressions.list()}
    assert reasons == {"ada@example.com": "complaint", "kim@example.com": "manual"}


def test_a_bad_row_is_named(live):
    with pytest.raises(ApiError, match=r"(?i)row 3"):
        live.suppressions.import_csv(b"email\nlee@example.com\nnobody\n", reason="manual")


def test_erasing_a_person_cancels_their_waiting_mail(live, sandbox):
    email = Email(to="gone@example.com", subject="Hello", text="Hello.", send_at=datetime.now(UTC) + timedelta(days=1))
    job_id = sandbox.send(email).job_id

    erased = live.erasures.erase("gone@example.com")

    assert (erased.jobs, erased.cancelled, erased.kept_for_others) == (1, 1, 0)
    assert sandbox.jobs.get(job_id).status == "cancelled"
