import pytest
from urllib3 import encode_multipart_formdata

from jobs.models import Job
from operations.models import Operation
from operations.running import run_operations
from operations.storing import seal, unseal
from tests.support.workbooks import workbook

CLEAN = "Email,First name\nada@example.com,Zoë\n"
TWO = "Work Email,Home Email,First name\nwork@example.com,ada@example.com,Zoë\n"
SAME = {
    "work": ("First name;Work Email\nZoë;ada@example.com", {}),
    "contacts": ("First name,E-mail 1 - Label,E-mail 1 - Value,E-mail 2 - Value\nZoë,Email,ada@example.com,", {}),
    "Russian": ("Список\n\nПочта\tFirst name\nada@example.com\tZoë", {}),
    "recipient's name": ("Recipient,Email,First name\nAda L,ada@example.com,Zoë", {}),
    "recipient's name, other heading": ("Recipient,Courriel,First name\nAda L,ada@example.com,Zoë", {}),
    "unused clash": ("Email,Order,Order #,First name\nada@example.com,a,1,Zoë", {}),
    "title": ("Emails\nFirst name,Email\nZoë,Ada <ada@example.com>", {}),
    "padded title": ("Emails,\n,\nCorreo,First name\nada@example.com,Zoë", {}),
    "address in a note": (f"Exported by,me@example.com\n{CLEAN}", {}),
    "other addresses": ("Manager,Email,First name\nboss@example.com,ada@example.com,Zoë", {}),
    "chosen": (TWO, {"emailColumn": "home email"}),
    "chosen twin": (TWO.replace("Work ", "").replace("Home ", ""), {"emailColumn": "Email (column 2)"}),
    "Windows": (CLEAN.encode("cp1252"), {"encoding": "CP1252"}),
    "Mac": (CLEAN.encode("mac-roman"), {"encoding": "macintosh"}),
    "Unicode Text": (CLEAN.replace(",", "\t").encode("utf-16"), {}),
    "a mark overrules": (CLEAN.encode("utf-8-sig"), {"encoding": "windows-1252"}),
}
REFUSED = {
    "two candidates": (TWO, {}, "emailColumn", "Give one of: 'Work Email', 'Home Email'"),
    "no candidate": ("Name,City\nAda,Lagos", {}, "emailColumn", "'Name', 'City'"),
    "a blank rival": ("Work Email,Manager\n,boss@example.com", {}, "emailColumn", "no column plainly"),
    **{
        f"{heading} with {cell!r}": (f"{heading},Manager Email\n{cell},boss@example.com", {}, "emailColumn", heading)
        for heading, cell in [("Work Email", ""), ("Work Email", "n/a"), ("Correo", ""), ("Email (private)", "")]
    },
    "a blank first address": ("E-mail 1,E-mail 2\n,boss@example.com", {}, "emailColumn", "no column plainly"),
    "a sparse rival": (
        "Work Email,Manager\nada@example.com,boss@example.com\nnone,boss@example.com",
        {},
        "emailColumn",
        "Give one of: 'Work Email', 'Manager'",
    ),
    "a name that is an address": (
        "Recipient,Work Email\nAda,ada@example.com\nbo@home.example,bo@example.com",
        {},
        "emailColumn",
        "Give one of: 'Recipient', 'Work Email'",
    ),
    "no such column": (TWO, {"emailColumn": "Mail"}, "emailColumn", "'Work Email', 'Home Email', 'First name'"),
    "no header": ("ada@example.com\nnope\nbo@example.com", {}, "file", "nor any heading above"),
    "used clash": ("Email,First name,first_name\na@example.com,A,B", {}, "file", "'First name', 'first_name'"),
    "undeclared": (CLEAN.encode("cp1252"), {}, "encoding", "such as windows-1252"),
    "wrong": (CLEAN.encode("cp1252"), {"encoding": "utf-8"}, "encoding", "not text in utf-8"),
    "unknown": (CLEAN, {"encoding": "unicode_escape"}, "encoding", "must be one of"),
}


def start_upload(api, content):
    body, kind = encode_multipart_formdata({"file": ("people", content), "template": "sale", "skipInvalid": "true"})
    api.post("/campaigns/sale/recipients", raw=body, headers={"Content-Type": kind, "Prefer": "respond-async"})
    return Operation.objects.get()


def test_each_form_reads_like_the_clean_file(upload):
    for form, (content, fields) in SAME.items():
        reply = upload(content, dryRun="true", **fields)

        assert reply.status_code == 200, (form, reply.body)
        assert (reply.data["valid"], reply.data["invalid"], reply.data["preview"]["subject"]) == (1, 0, "Hi Zoë"), form
        assert "ada@example.com" in reply.data["preview"]["to"], form


def test_what_the_file_does_not_show_is_asked_for_by_its_field(upload):
    for fault, (content, fields, field, cause) in REFUSED.items():
        [problem] = upload(content, **fields).body["details"]

        assert (problem["field"], cause in problem["message"]) == (field, True), (fault, problem)


def test_no_other_column_is_mailed_in_place_of_a_bad_email_column(upload):
    report = upload("Email,Manager,First name\nnope,boss@example.com,Zoë", dryRun="true").data

    assert (report["valid"], report["invalid"]) == (0, 1)


def test_a_bad_first_row_is_not_taken_for_the_header(upload):
    report = upload("Correo,First name\nnope,Bo\nada@example.com,Zoë\ncy@example.com,Cy", dryRun="true").data

    assert (report["valid"], [error["row"] for error in report["errors"]]) == (2, [2])


@pytest.mark.parametrize("form", ["workbook", "UTF-16"])
def test_an_erasure_finds_a_person_in_a_waiting_file(api, mailer, form):
    rows = [line.split(",") for line in CLEAN.splitlines()]
    operation = start_upload(api, workbook(*rows) if form == "workbook" else CLEAN.encode("utf-16"))

    api.post("/erasures", {"email": "ada@example.com"})
    list(run_operations())

    operation.refresh_from_db()
    assert (operation.status, Job.objects.count()) == ("failed", 0)


def test_a_file_that_an_earlier_release_counted_is_counted_again(api, mailer):
    operation = start_upload(api, f"Emails,\n{CLEAN}")
    Operation.objects.update(stage="checking", total=2, sealed=seal(operation, unseal(operation)))

    list(run_operations())

    assert Job.objects.count() == 1
