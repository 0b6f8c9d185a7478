import re

from django.test import Client

from tests.dashboard.accounts.conftest import confirmed, sign_in

ACCOUNT_PAGES = ("email", "password/change", "password/reset", "reauthenticate", "2fa", "2fa/totp/activate", "logout")


def test_headings_labels_and_buttons_are_in_sentence_case_without_placeholders(ada):
    client = confirmed(sign_in(ada.email).client)
    pages = [client.get(f"/accounts/{path}/") for path in ACCOUNT_PAGES]
    pages.append(Client().post("/accounts/password/reset/", {"email": ada.email}, follow=True))

    for page in pages:
        texts = re.findall(r"<(?:title|h1|h2|label|button)\b[^>]*>\s*([^<]+)", page.text)
        assert texts
        assert [text for text in texts if re.search(r"\w[ -][A-Z][a-z]+\b", text)] == []
        assert "placeholder=" not in page.text


def test_signing_in_is_not_announced(ada):
    assert "Successfully" not in sign_in(ada.email).text
