import csv

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client

from recipients.models import Subscriber
from tests.operations.conftest import ASYNC, expire_leases, finish_all, has_done, read, work_until  # noqa: F401
from tests.support.pages import form_on
from tests.support.people import add_list, add_subscriber, add_topic, changes, choose
from tests.support.suppressions import listed
from tests.support.workbooks import workbook

pytestmark = pytest.mark.both_setups


def upload(api, content, query="", **headers):
    return api.post(f"/subscribers/import{query}", raw=content, headers={"Content-Type": "text/csv", **headers})


def export(api, query=""):
    return Client().get(f"/api/v1/subscribers/export{query}", headers={"X-API-Key": api.key}).getvalue()


def person(api, subscriber_id):
    found = api.get(f"/subscribers/{subscriber_id}").data
    return {name: value for name, value in found.items() if value and not name.endswith("At")}


def test_columns_become_fields_and_data(api):
    header = ["User ID", "Work Email", "First name", "Last name", "Mobile", "Language", "Order", "Order #"]
    row = ["007", "Zoe@example.com", "Zoë", "Li", "+44 7400 123456", "de_ch", "a", "1"]
    data = {"first_name": "Zoë", "last_name": "Li", "order": "a", "order_number": "1"}
    fields = {"email": "Zoe@example.com", "name": "Zoë Li", "phone": "+447400123456", "locale": "de-CH", "data": data}
    text = f"Emails\n{';'.join(header)}\n{';'.join(row)}".encode("cp1252")

    for content, query in (workbook(header, row), ""), (text, "?encoding=windows-1252"):
        Subscriber.objects.all().delete()
        assert upload(api, content, query).data["created"] == 1
        assert person(api, "007") == {"id": "007", **fields}


def test_a_file_needs_no_addresses(api):
    assert upload(api, "id,phone,handle,prefers\n1,+447400123456,@ada,email\n").data["created"] == 1
    assert person(api, "1")["phone"] == "+447400123456"


@pytest.mark.parametrize("language", ["German", "Deutsch"])
def test_a_language_may_be_named_and_a_payments_status_is_only_data(api, language):
    report = upload(api, f"id,email,Language,Payment status,Status\n1,a@example.com,{language},bounced,pending").data
    assert (report["optedOut"], person(api, "1")["locale"]) == (0, "de")


@pytest.mark.parametrize("data", ["[1]", "{", '{""a"":NaN}', '{""a"":' + "[" * 200 + "]" * 200 + "}"], ids=len)
def test_data_that_the_api_would_refuse_is_a_bad_row(api, data):
    assert "row 2: data_json" in upload(api, f'id,data_json\n1,"{data}"').body["error"]


def test_a_row_is_bad_if_it_makes_the_data_too_large_with_what_is_stored_or_in_earlier_rows(api):
    half = "x" * 20_000
    upload(api, f"id,a\nstored,{half}")
    rows = [f"stored,,{half}", f"new,{half},", f"new,,{half}", "new,,small", f"stored,small,{half}"]

    report = upload(api, "\n".join(["id,a,b", *rows]), "?skipInvalid=true").data

    problem = "would give its subscriber more than 32 KB of data"
    assert report["errors"] == [{"row": 2, "message": problem}, {"row": 4, "message": problem}]
    assert person(api, "new")["data"] == {"a": half, "b": "small"}
    assert person(api, "stored")["data"] == {"a": "small", "b": half}


def test_rows_without_ids_are_matched_by_address_and_blank_cells_change_nothing(api):
    add_subscriber(api, name="Ada", data={"plan": "pro"})

    report = upload(
        api, "Email,Name,Plan,City\nADA@example.com,,,Rome\nBo@example.com,Bo,,\nbo@example.com,,free,"
    ).data

    assert (report["created"], report["updated"], report["repeated"]) == (1, 1, 1)
    assert (person(api, "ada")["name"], person(api, "ada")["data"]) == ("Ada", {"plan": "pro", "city": "Rome"})
    assert (person(api, "bo@example.com")["name"], person(api, "bo@example.com")["data"]) == ("Bo", {"plan": "free"})


def test_a_bad_row_stores_nothing_unless_it_is_skipped(api):
    add_subscriber(api, "big", data={"a": "x" * 30_000})
    file = f"id,email,b\n1,a@example.com,\n2,nope,\nbig,,{'x' * 5000}\n1.2E+15,,"

    assert [error["row"] for error in upload(api, file, "?dryRun=true").data["errors"]] == [3, 4, 5]
    assert "row 3: email" in upload(api, file, "?list=new&createList=true").body["error"]
    assert (Subscriber.objects.count(), api.get("/lists/new").status_code) == (1, 404)
    assert upload(api, file, "?list=new&skipInvalid=true").body["code"] == "no_list"

    report = upload(api, file, "?list=new&createList=true&skipInvalid=true").data
    assert (report["created"], report["updated"], report["invalid"], api.get("/lists/new").data["size"]) == (1, 0, 3, 1)


def test_two_columns_of_ids_need_a_choice(api):
    file = "ID,User ID,Email\n1,u1,a@example.com"
    assert upload(api, file).body["error"].startswith("idColumn")
    upload(api, file, "?idColumn=User ID")
    assert person(api, "u1")["data"] == {"id": "1"}


@pytest.mark.parametrize(
    ("heading", "yes", "no", "reason"),
    [
        ("Status", "subscribed", "Unsubscribed", "unsubscribe"),
        ("UNSUB_TIME", "", "2026-01-01 10:00:00", "unsubscribe"),
        ("Email Opt Out", "FALSE", "TRUE", "unsubscribe"),
        ("Accepts Email Marketing", "yes", "no", None),
        ("Receive emails", "yes", "no", None),
        ("Marketing contact status", "Marketing contact", "Non-marketing contact", None),
        ("Status", "aktiv", "Abgemeldet", "unsubscribe"),
    ],
)
def test_people_whom_the_file_marks_get_no_marketing(api, deliver, heading, yes, no, reason):
    assert upload(api, f"id,email,{heading}\nada,ada@example.com,{no}\nbo,bo@example.com,{yes}").data["optedOut"] == 1
    upload(api, f"id,email,{heading}\nada,ada@example.com,{yes}")

    assert listed(api) == ({"ada@example.com": reason} if reason else {})
    assert changes(api) == [("marketing", None, "off", "import")]
    assert deliver(marketing=True)["errorCode"] == "suppressed"
    assert deliver(subscriber="bo", marketing=True)["status"] == "completed"


def test_a_no_to_one_sort_of_email_is_only_data(api):
    assert upload(api, "Email,Wants HTML emails\nada@example.com,no").data["optedOut"] == 0


def test_a_row_that_is_skipped_still_says_no(api):
    add_subscriber(api)
    add_subscriber(api, "bo")
    add_subscriber(api, "twin", email="bo@example.com")
    rows = "new@example.com,555 2671,unsubscribed\nada@example.com,555 2671,non-subscribed\nbo@example.com,,unconfirmed"

    assert upload(api, f"Email,Phone,Status\n{rows}", "?skipInvalid=true").data["invalid"] == 3

    assert (listed(api), Subscriber.objects.count()) == ({"new@example.com": "unsubscribe"}, 3)
    assert [changes(api, name) for name in ("ada", "bo", "twin")] == [[("marketing", None, "off", "import")]] * 3


def test_a_bounce_of_an_earlier_address_does_not_block_the_new_one(api):
    add_subscriber(api, "old@example.com", email="new@example.com")

    upload(api, "Email,Status\nold@example.com,cleaned")

    assert listed(api) == {"old@example.com": "hard_bounce"}


def test_an_export_imports_back_to_the_same_subscribers(api, make_api):
    data = {"n": 7, "text": "7", "none": None, "deep": {"list": [1, None], "none": None}, "Odd key": " x\n"}
    api.post("/suppressions", {"email": "007@example.com", "reason": "unsubscribe"})
    add_subscriber(api, "007", phone="+447400123456", name="=1+1", data=data, timeZone="Europe/Rome")
    add_subscriber(api, "-bo", email=None, chatUrl="https://chat.example/secret")
    add_topic(api)
    choose(api, "007", topics={"comments": {"email": False}}, channels={"sms": False})
    upload(api, "id,Order total,data.Email\n007,-250,x@example.com")
    exported, other = export(api), make_api()

    assert upload(other, exported).data["created"] == 2
    assert person(other, "007") == person(api, "007")
    assert other.get("/subscribers/007/preferences").data == api.get("/subscribers/007/preferences").data
    assert sorted(export(other).splitlines()) == sorted(exported.splitlines())
    cells = [cell for row in csv.reader(exported.decode().splitlines()) for cell in row]
    assert not [cell for cell in cells if cell.startswith(tuple("=+-@")) or "secret" in cell]

    add_list(api, "few", "-bo")
    assert len(export(api, "?list=few").splitlines()) == 2


def test_an_import_resumes_where_its_worker_was_lost(api, work_until):  # noqa: F811
    started = upload(api, "id,n\n" + "".join(f"{n},{n}\n" for n in range(300)), "?list=a&createList=1", **ASYNC)
    work_until(has_done(250, "importing"))
    expire_leases()
    finish_all()

    result = read(api, started)["result"]
    assert (result["created"], result["updated"], api.get("/lists/a").data["size"]) == (300, 0, 300)


def test_the_dashboard_imports_with_the_columns_that_the_user_picks(pages, api, make_pages):
    content, path = b"Nr,Email,Name,Plan\n7,ada@example.com,Ada,gold\n", "subscribers/import/"
    asked = pages.client.post(pages.url(path), {"file": SimpleUploadedFile("a", content)}, HTTP_HX_REQUEST="true")
    answers = form_on(pages.get(path)) | {"inspected": asked.context["form"].digest, "idColumn": "Nr", "new_list": "a"}

    page = pages.post(path, **answers | {"file": SimpleUploadedFile("a", content)})

    assert "data.plan" in page.text
    assert person(api, "7") == {"id": "7", "email": "ada@example.com", "name": "Ada", "data": {"plan": "gold"}}
    assert b"gold" in pages.get("subscribers/export/", list="a").getvalue()
    member = make_pages("member@example.com", role="member")
    assert member.get("subscribers/export/").getvalue().splitlines()[1] == b"7,ada@example.com,,Ada,,,"
    assert member.get(path).status_code == 403


def test_the_dashboard_lists_a_refused_files_rows_in_its_own_words(pages):
    file = SimpleUploadedFile("a", b"Email,Phone\nada@example.com,(415) 555-2671\n")

    page = pages.post("subscribers/import/", file=file).text

    assert "<dt>Row 2</dt><dd>Phone: needs a + and its country code" in page
    assert ("Choose the file again" in page, "skipInvalid" in page) == (True, False)


@pytest.mark.parametrize("footer", ["Total", "Exported on 5 January"])
def test_a_footer_does_not_become_a_subscriber(api, footer):
    reply = upload(api, f"id,email\n1,a@example.com\n2,\n{footer},")

    assert "row 4: looks like a total or a note" in reply.body["error"]
    assert "row 3" not in reply.body["error"]
