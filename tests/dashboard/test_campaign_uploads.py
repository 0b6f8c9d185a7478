from datetime import UTC, datetime

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from emails.models import DefaultSender
from jobs.models import Job
from providers.models import Provider
from tests.support.dates import LATER_YEAR

pytestmark = pytest.mark.usefixtures("mailer")


def check(pages, content="email,first_name\nada@example.com,<b>Ada\nnope,Bo\n"):
    file = SimpleUploadedFile("people.csv", content.encode())
    return pages.post("campaigns/upload/", campaign="sale", template="sale", file=file)


def test_a_file_is_reviewed_and_then_sent_once_however_often_the_button_is_pressed(pages):
    review = check(pages)
    path = review.request["PATH_INFO"]

    assert "Skip 1 bad row and send 1 email" in review.text
    assert "Hi &lt;b&gt;Ada" in review.text
    assert pages.get(f"{path}preview/").text == "<p>&lt;b&gt;Ada in town</p>"
    assert Job.objects.count() == 0

    assert "Queued 1 email." in pages.post(path).text
    assert "0 of 1 done" in pages.post(path).text


def test_it_can_be_sent_later_in_the_readers_zone_but_not_in_the_past(pages):
    path = check(pages).request["PATH_INFO"]
    pages.client.cookies["notifykit_zone"] = "Africa/Lagos"

    assert "That time has passed" in pages.post(path, send_at="2020-01-01T09:00").text
    pages.post(path, send_at=f"{LATER_YEAR}-01-01T09:00")
    assert Job.objects.get().due_at == datetime(LATER_YEAR, 1, 1, 8, tzinfo=UTC)


def test_a_discarded_file_cannot_be_sent(pages):
    path = check(pages).request["PATH_INFO"]
    pages.post(f"{path}discard/")

    assert "Choose the file again" in pages.post(path).text
    assert Job.objects.count() == 0


def test_a_missing_column_is_named_on_the_form(pages):
    assert "Has no column for first_name" in check(pages, "email\nada@example.com\n").text


def test_the_link_in_a_preview_unsubscribes_nobody(pages, api):
    api.put("/templates/sale", {"subject": "Hi", "html": "{{ unsubscribe_url }}"})
    link = pages.get(f"{check(pages).request['PATH_INFO']}preview/").text

    assert "This link does not work" in pages.client.post(link.removeprefix("https://notify.example")).text
    assert api.get("/suppressions").data["data"] == []


def test_what_is_not_set_up_is_said_before_the_upload_and_without_naming_api_calls(pages, settings):
    assert "notice warn" not in pages.get("campaigns/upload/").text

    settings.PUBLIC_URL = "http://notify.example"
    assert "NOTIFYKIT_URL" in pages.get("campaigns/upload/").text
    assert "until NOTIFYKIT_URL is" in check(pages).text

    DefaultSender.objects.all().delete()
    assert "choose a default sender" in check(pages).context["form"].errors["from"][0]

    Provider.objects.all().delete()
    assert "Add a provider" in pages.get("campaigns/upload/").text
    assert "until an email provider is set up" in check(pages).text
