import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from tests.support.pages import form_on
from tests.support.people import add_topic

pytestmark = pytest.mark.both_setups


def upload(pages, text, **fields):
    return pages.post("suppressions/import/", file=SimpleUploadedFile("list.csv", text.encode()), **fields).text


def test_addresses_are_added_found_and_removed(pages):
    def found(**query):
        return [entry.address for entry in pages.get("suppressions/", **query).context["page"]]

    pages.post("suppressions/", email="Ada <ADA@example.com>")
    pages.post("suppressions/", email="kim@example.com", reason="complaint")
    assert (found(q="Ada"), found(reason="complaint"), found(q="\0")) == (["ada@example.com"], ["kim@example.com"], [])

    pages.post("suppressions/remove/", email="ada@example.com")
    assert found() == ["kim@example.com"]
    assert list(pages.post("suppressions/", email="nobody").context["form"].errors) == ["email"]


def test_bad_rows_are_named_and_nothing_is_imported(pages, tenant):
    page = upload(pages, "email\nada@example.com\nnobody\n", reason="manual")

    assert "Row 3:" in page
    assert not tenant.suppressions.exists()


def test_what_is_imported_is_exported(pages):
    assert "1 added, 0 already listed" in upload(pages, "\ufeffEmail,Reason\r\nada@example.com,complaint\r\n")

    assert b"ada@example.com,complaint," in pages.get("suppressions/export/").getvalue()


def test_an_erased_address_is_hidden_until_it_is_searched_for(pages, test_api):
    test_api.send_email()
    pages.post("suppressions/", email="ada@example.com")
    assert list(pages.post("suppressions/erase/", email="ada").context["form"].errors) == ["email"]

    page = pages.post("suppressions/erase/", email="ada@example.com", confirmed="yes").text

    assert "Cancelled: 1." in page
    assert "suppressions/remove/" not in page
    assert 'name="address" value="ada@example.com"' in pages.get("suppressions/", q="ADA@example.com").text


def test_each_entry_is_removed_alone_and_the_page_says_what_remains(pages, tenant):
    def remove(reason):
        return pages.post("suppressions/remove/", email="ada@example.com", reason=reason).text

    for reason in "unsubscribe", "manual", "hard_bounce":
        page = pages.post("suppressions/", email="ada@example.com", reason=reason).text
        assert f'name="reason" value="{reason}"' in page

    assert "still gets no email, because of its other entries: hard bounce" in remove("manual")
    assert "is not blocked, but is still unsubscribed from all marketing" in remove("hard_bounce")
    remove("hard_bounce")
    assert tenant.suppressions.get().reason == "unsubscribe"
    assert "is no longer on this list" in remove("unsubscribe")


def test_an_unsubscribe_from_a_topic_is_added_shown_and_removed_alone(pages, api, tenant):
    add_topic(api, "comments")
    entry = {"email": "ada@example.com", "reason": "unsubscribe"}
    assert list(pages.post("suppressions/", **entry | {"reason": "manual"}, topic="comments").context["form"].errors)
    pages.post("suppressions/", **entry)

    page = pages.post("suppressions/", **entry, topic="comments")

    assert "is unsubscribed from the topic comments" in page.text
    assert "Topic: <code>comments</code>" in page.text
    button = form_on(pages.get("suppressions/"), pages.url("suppressions/remove/"))  # Of the last row, the oldest.
    assert "still unsubscribed from the topic comments" in pages.post("suppressions/remove/", **button).text
    pages.post("suppressions/", **entry)
    button = form_on(pages.get("suppressions/"), pages.url("suppressions/remove/"))
    assert "still unsubscribed from all marketing" in pages.post("suppressions/remove/", **button).text
    assert tenant.suppressions.get().topic == ""


def test_an_international_address_is_found_and_shown_as_it_is_written(pages):
    pages.post("suppressions/", email="anna@müller.example")

    assert ">anna@müller.example<" in pages.get("suppressions/", q="müller").text


def test_an_erasure_first_shows_what_it_would_erase(pages, test_api, worker, monkeypatch):
    test_api.send_email(to="bob@example.com", text="Ask ada@example.com")
    test_api.send_email()
    worker.drain()
    waiting = test_api.send_email()["jobId"]
    pages.post("suppressions/", email="ada@example.com", reason="complaint")

    page = pages.post("suppressions/erase/", email="Ada <ADA@example.com>")

    assert page.context["preview"] == (2, 1, 1, True, ["complaint"], 0)
    assert "2 jobs, of which 1 has not ended" in page.text
    assert test_api.job(waiting)["status"] == "pending"
    monkeypatch.setattr("recipients.preview.SPAN", 2)
    assert "0 other jobs so far" in pages.post("suppressions/erase/", email="ada@example.com").text


def test_an_address_that_matches_nothing_says_so_before_and_after(pages, test_api):
    test_api.send_email()

    assert "Nothing matches adda@example.com" in pages.post("suppressions/erase/", email="adda@example.com").text
    page = pages.post("suppressions/erase/", email="adda@example.com", confirmed="yes").text
    assert "Nothing matched" in page
    assert "Erased" not in page
