import pytest

from jobs.models import Campaign, Job
from tests.support.campaigns import people

MIXED = (
    "Spring list\n\nE-mail ;First name\nada@example.com;Ada\n\nnope;Bo\ncy@example.com;\n"
    "ADA@example.com;Ada\ngone@example.com;Di\nold@example.com;Ed\n"
)


def test_each_row_gets_the_template_as_low_priority_marketing_mail(upload, api, mailer, worker):
    reply = upload("email,First name,City\nada@example.com,Ada <3,Lagos\nBo <bo@example.com>,Bo,\n")
    worker.drain()

    assert (reply.status_code, reply.data["queued"]) == (202, 2)
    assert sorted(email.html for email in mailer.received) == ["<p>Ada &lt;3 in Lagos</p>", "<p>Bo in town</p>"]
    assert [job["priority"] for job in api.get("/notifications/jobs?campaign=sale").data["data"]] == [10, 10]


def test_the_unsubscribe_link_names_its_own_job_and_address(upload, mailer, worker):
    from recipients.unsubscribe import read_token

    upload(people(1))
    worker.drain()

    link, address = read_token(mailer.received[0].headers["List-Unsubscribe"].strip("<>").rpartition("/")[2])
    assert (link.job_id, address) == (Job.objects.get().id, "p0@example.com")


def test_a_dry_run_accounts_for_every_row_by_its_number_and_sends_nothing(upload, api):
    upload("email,first_name\nold@example.com,Ed\n")
    api.post("/suppressions", {"email": "gone@example.com", "reason": "unsubscribe"})

    reply = upload(MIXED, dryRun="true")

    assert (reply.status_code, reply.data["valid"], reply.data["invalid"], reply.data["queued"]) == (200, 1, 2, 0)
    assert [error["row"] for error in reply.data["errors"]] == [6, 7]
    assert reply.data["errors"][1]["message"] == "First name is empty, and the template needs it"
    skipped = [(one["row"], one["reason"]) for one in reply.data["skipped"]]
    assert skipped == [(8, "repeated"), (9, "suppressed"), (10, "already_mailed")]
    assert (reply.data["preview"]["to"], reply.data["preview"]["subject"]) == ("ada@example.com", "Hi Ada")
    assert Job.objects.count() == 1


def test_a_bad_last_row_refuses_the_whole_file_unless_it_is_to_be_skipped(upload):
    content = people(300) + "nope,Bo\n"

    refused = upload(content)
    assert (refused.status_code, refused.body["details"][1]["field"]) == (400, "row 302")
    assert (Job.objects.count(), Campaign.objects.count()) == (0, 0)

    assert upload(content, skipInvalid="true").data["queued"] == Job.objects.count() == 300


def test_errors_are_capped_and_counted(upload):
    report = upload("email,first_name\n" + "nope,Bo\n" * 130, dryRun="true").data

    assert (len(report["errors"]), report["invalid"]) == (100, 130)


@pytest.mark.parametrize(
    "content",
    [
        "\ufeffemail,first_name\r\nada@example.com,Zoë\r\n",
        "FirstName\tEmail Address\n Zoë \t ada@example.com\n\t\n",
        'Our list;\n;\n"E-mail ";"FIRST NAME"\nada@example.com;Zoë',
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(upload, content):
    report = upload(content, dryRun="true").data

    assert (report["valid"], report["preview"]["to"], report["preview"]["subject"]) == (1, "ada@example.com", "Hi Zoë")


@pytest.mark.parametrize(
    ("content", "fields", "cause"),
    [
        ("email,name\na@example.com,A\n", {"skipInvalid": "true"}, "no column for first_name"),
        ("email,first_name\n", {}, "has no rows"),
        ("email,first_name\na@example.com,Zoë\n".encode("cp1252"), {}, "CSV UTF-8"),
        (people(1), {"template": "other"}, "no template called other"),
        (people(1), {"dryRun": "maybe"}, "dryRun: must be"),
        (people(1), {"dryrun": "true"}, "did you mean dryRun"),
        (people(1), {"sendAt": "2999-01-01T00:00"}, "needs an offset"),
        (people(1), {"sendAt": "2999-01-01T00:00Z"}, "at most 5 years"),
        (people(1), {"provider": "resend", "skipInvalid": "true"}, "RESEND is not set up"),
    ],
)
def test_a_fault_of_the_whole_upload_is_one_error(upload, content, fields, cause):
    reply = upload(content, **fields)

    assert (reply.status_code, len(reply.body["details"]), Job.objects.count()) == (400, 1, 0)
    assert cause in reply.body["error"]


def test_too_many_rows_are_refused(upload):
    reply = upload("email\n" + "x\n" * 200_001)

    assert (reply.status_code, "200,000" in reply.body["error"]) == (413, True)
