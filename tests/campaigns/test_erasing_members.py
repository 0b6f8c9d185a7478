import pytest

from campaigns import lists
from campaigns.models import Upload
from campaigns.reading import pin_template
from jobs.models import Recipient
from operations.kinds import Run, complete
from tests.campaigns.test_lists import ASYNC, counts, members, result, send, small_batches  # noqa: F401
from tests.support.leaks import tables_with

pytestmark = [pytest.mark.both_setups, pytest.mark.usefixtures("mailer")]

ADA, SHARED = "user-ada", {"email": "bo@example.com"}


def test_a_member_whose_erasure_has_only_begun_gets_no_job(api, members, send):  # noqa: F811
    members("a", "b", ADA, "d", "e")
    reply = send()
    steps = lists.queue_members(Upload.objects.get().id)
    next(steps)

    api.delete(f"/subscribers/{ADA}", headers=ASYNC)
    list(steps)

    assert not Recipient.objects.filter(key=f"{ADA}@example.com").exists()
    assert counts(result(api, reply)) == {"queued": 4, "suppressed": 1}
    assert tables_with(ADA) == set()


@pytest.mark.parametrize(
    "ada", [{}, SHARED, {"email": None}, SHARED | {"data": {}}], ids=["own", "shared", "no address", "bad row"]
)
def test_no_report_keeps_an_erased_members_id(api, pages, members, send, ada):  # noqa: F811
    members(ADA, "bo", "cy", **{ADA: ada, "cy": {"email": None}})
    started = [send(ASYNC, dryRun=True), send(ASYNC), send(ASYNC)]
    before = [counts(result(api, reply)) for reply in started]
    pages.post("campaigns/upload/", list="all", campaign="other", template="sale")
    assert {"operations_operation", "campaigns_upload"} <= tables_with(ADA)

    api.delete(f"/subscribers/{ADA}")

    assert tables_with(ADA) == set()
    assert [counts(result(api, reply)) for reply in started] == before
    assert "cy" in [note["subscriber"] for note in result(api, started[1])["skipped"]]


def test_a_failed_operation_loses_an_erased_members_id(api, members, send):  # noqa: F811
    members(ADA, "bo", **{name: {"data": {}} for name in (ADA, "bo")})
    reply = send(ASYNC)
    assert ADA in result(api, reply)["error"]

    api.delete(f"/subscribers/{ADA}")

    assert tables_with(ADA) == set()
    assert "subscriber bo: bo@example.com has no first_name" in result(api, reply)["error"]


def test_a_dry_run_forgets_a_member_who_is_erased_while_it_runs(api, tenant, members):  # noqa: F811
    members(ADA, "bo", "cy")
    run = Run(tenant, {"campaign": "sale", "list": "all", "template": "sale"})
    pin_template(run)
    steps = lists.dry_run(run)
    while not run.done:
        next(steps)

    api.delete(f"/subscribers/{ADA}")

    assert ADA not in str(complete(steps))
