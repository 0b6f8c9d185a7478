import csv

import pytest
from urllib3 import encode_multipart_formdata

from recipients.suppressions.files import MAX_ROWS
from tests.support.people import add_topic
from tests.support.suppressions import entries, listed
from tests.support.workbooks import workbook

ANN, BOB, CY = "ann@mail.example", "bob@mail.example", "cy@mail.example"
CLEAN = f"email,reason\n{ANN},hard_bounce\n{BOB},complaint\n"
SAVED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "semicolons": "sep=;\n" + CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "typed": f'E-mail , Reason\n {ANN.upper()} , Hard bounce\n"Lund, Bob <{BOB}>", "COMPLAINT"',
    "blank rows": CLEAN.replace("\n", "\n\n,\n"),
    "title": "Email list; March, 2026\n\n" + CLEAN,
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "Unicode Text": CLEAN.replace(",", "\t").encode("utf-16"),
    "joined": CLEAN + CLEAN,
}
EXPORTS = {
    "SendGrid": (f'status,reason,email,created\n5.1.1,"550 no,\nnever",{ANN},1790000000', {ANN: "hard_bounce"}),
    "Resend": (
        f"id,email,origin,source_id,created_at\n1,{ANN},bounce,9,\n2,{BOB},complaint,9,\n3,{CY},manual,,",
        {ANN: "hard_bounce", BOB: "complaint", CY: "manual"},
    ),
    "Postmark": (
        f"Email Address,Suppression Reason,Origin\n{ANN},HardBounce,Recipient\n"
        f"{BOB},ManualSuppression,Recipient\n{CY},ManualSuppression,Customer",
        {ANN: "hard_bounce", BOB: "unsubscribe", CY: "manual"},
    ),
}
REFUSED = {
    "empty": (b"", "file: is empty"),
    "no header": (f"{ANN}\n{BOB}", "no column headed 'email'"),
    "two address columns": (f"email,recipient\n{ANN},{BOB}", "emailColumn: is required"),
    "a heading twice": (f"email,E-mail\n{ANN},{BOB}", "'email', 'E-mail'"),
    "UTF-16 with no mark": (CLEAN.encode("utf-16-le"), "CSV UTF-8"),
    "Windows-1252, far down": ((CLEAN * 500 + f"Zoë <{CY}>,manual").encode("cp1252"), "CSV UTF-8"),
    "an open quote": (f'email,reason,note\n{ANN},manual,"oh\n{BOB},manual,', "row 2: has a double quote"),
    "an endless line": (CLEAN + "," * 200_000, "line longer than"),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_gives_the_same_list(api, upload, form):
    assert upload(SAVED[form]).data == {"added": 2, "alreadyListed": 0}
    assert listed(api) == {ANN: "hard_bounce", BOB: "complaint"}


@pytest.mark.parametrize("provider", EXPORTS)
def test_a_providers_export_imports_as_it_is(api, upload, provider):
    content, expected = EXPORTS[provider]

    upload(content)

    assert listed(api) == expected


@pytest.mark.parametrize(
    "content", [f"email,created\n{ANN},1790000000", f"status,reason,email,created\n4.0.0,Blocked,{ANN},1790000000"]
)
def test_an_export_that_does_not_show_its_reason_must_be_given_one(api, upload, content):
    assert "give the import a reason" in upload(content).body["error"]

    body, content_type = encode_multipart_formdata({"file": ("list.csv", content), "reason": "complaint"})
    api.post("/suppressions/import", raw=body, headers={"Content-Type": content_type})

    expected = {"email": ANN, "reason": "complaint", "createdAt": "2026-09-21T14:13:20.000Z"}
    assert api.get("/suppressions").data["data"] == [{"channel": "email", "address": ANN, "topic": None, **expected}]


@pytest.mark.both_setups
def test_a_rows_own_reason_comes_before_the_imports(api, upload):
    api.post("/suppressions", {"email": BOB})

    assert upload(f"{CLEAN}{CY},", "?reason=unsubscribe").data == {"added": 2, "alreadyListed": 1}
    assert sorted(entries(api)) == [(ANN, "hard_bounce"), (BOB, "complaint"), (BOB, "manual"), (CY, "unsubscribe")]


def test_bad_rows_are_named_as_a_spreadsheet_numbers_them_and_nothing_is_stored(api, upload):
    reply = upload(f"My list\n{CLEAN}\ncy at home,manual\n{CY},spite\n,manual\n{CY},manual,{ANN}\n")

    assert [problem["field"] for problem in reply.body["details"]] == ["row 6", "row 7", "row 8", "row 9"]
    assert (reply.status_code, listed(api)) == (400, {})


@pytest.mark.parametrize("fault", REFUSED)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(api, upload, fault):
    content, cause = REFUSED[fault]

    reply = upload(content, "?reason=manual")

    assert cause in reply.body["error"]
    assert (reply.status_code, listed(api)) == (400, {})


@pytest.mark.parametrize("content_type", ["multipart/form-data", "multipart/form-data; boundary=x"])
def test_a_form_without_a_file_is_refused(api, content_type):
    assert api.post("/suppressions/import", raw=CLEAN, headers={"Content-Type": content_type}).status_code == 400


def test_a_workbook_is_imported_in_one_pass(api, upload, monkeypatch):
    from openpyxl.reader.excel import ExcelReader

    content, loads, read = workbook(*csv.reader(CLEAN.splitlines())), [], ExcelReader.read
    monkeypatch.setattr(ExcelReader, "read", lambda reader: loads.append(read(reader)))

    upload(content)

    assert (listed(api), len(loads)) == ({ANN: "hard_bounce", BOB: "complaint"}, 1)


def test_too_many_rows_are_refused_before_any_is_checked(upload):
    assert upload("email\n" + "x\n" * (MAX_ROWS + 1), "?reason=manual").status_code == 413


@pytest.mark.both_setups
def test_an_export_holds_no_formula_and_imports_back_unchanged(api, make_api, upload, export):
    odd = [f"{start}a@mail.example" for start in ("=", "+", "-", "'=", "'")]
    for email in odd:
        api.post("/suppressions", {"email": email, "reason": "complaint"})
    upload("email\n" + "".join(f"n{number}@mail.example\n" for number in range(2100)), "?reason=manual")
    exported, other = export(), make_api()

    assert upload(exported, client=other).data["added"] == 2105
    assert export(other) == exported
    assert listed(other, "reason=complaint").keys() == set(odd)
    assert not [cell for row in csv.reader(exported.splitlines()) for cell in row if cell.startswith(tuple("=+-@"))]


@pytest.mark.both_setups
def test_every_reason_and_its_date_survive_an_import_and_an_export(upload, export, monkeypatch):
    monkeypatch.setattr("recipients.suppressions.files.EXPORT_BATCH", 2)  # So that a piece ends within an address.
    rows = [(ANN, "complaint"), (ANN, "manual"), (ANN, "unsubscribe"), (BOB, "hard_bounce"), (BOB, "unsubscribe")]
    lines = [f"{email},{reason},2026-01-0{day}T10:00:00.000Z" for day, (email, reason) in enumerate(rows, start=1)]

    assert upload("\n".join(["email,reason,created_at", *reversed(lines)])).data == {"added": 2, "alreadyListed": 0}
    assert export().splitlines()[1:] == [f"{line}," for line in lines]


@pytest.mark.both_setups
def test_an_unsubscribes_topic_survives_an_import_and_an_export(api, upload, export, monkeypatch):
    monkeypatch.setattr("recipients.suppressions.files.EXPORT_BATCH", 1)
    add_topic(api, "news")
    lines = ["email,reason,created_at,topic_key"]
    lines += [f"{ANN},unsubscribe,2026-01-01T10:00:00.000Z,{topic}" for topic in ("", "news", "tips")]
    assert "row 4: has the topic_key 'tips'" in upload("\n".join(lines)).body["error"]

    add_topic(api, "tips")
    upload("\n".join(lines))
    assert export().splitlines() == lines

    upload(f"email,reason,Topic\n{BOB},unsubscribe,Weekly digest")
    assert export().splitlines()[-1].endswith("Z,")
