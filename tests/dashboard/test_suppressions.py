import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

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

    page = pages.post("suppressions/erase/", email="ada@example.com").text

    assert "Cancelled: 1." in page
    assert "suppressions/remove/" not in page
    assert 'name="email" value="ada@example.com"' in pages.get("suppressions/", q="ADA@example.com").text
