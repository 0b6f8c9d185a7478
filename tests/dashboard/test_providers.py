import re

import pytest

from emails.adapters.smtp.credentials import USUAL_PORTS
from tests.support.vendors import connect


def hidden(page, name):
    return re.search(f'name="{name}" value="([^"]*)"', page.text)[1]


def stored(api, field):
    return api.get("/providers").data["data"][0]["credentials"][field]


def test_a_key_is_checked_and_never_shown_again(pages, tenant, vendor):
    wrong, right = vendor.make_key(), vendor.provider[vendor.key_field]

    def post_key(path, key):
        return pages.post(f"providers/{path}/", **vendor.provider | {vendor.key_field: key})

    refused = post_key(f"add/{vendor.type}", wrong)
    assert refused.context["form"].errors
    assert wrong not in refused.text

    added = post_key(f"add/{vendor.type}", right)
    assert "is connected" in added.text
    assert right not in added.text + pages.get(f"providers/{vendor.type}/").text

    assert "checked and saved" in post_key(vendor.type, "").text
    assert tenant.providers.get().unseal()[vendor.key_field] == right


def test_smtp_is_added_and_its_form_shows_where_it_is(pages, smtp):
    assert "is connected" in pages.post("providers/add/SMTP/", **smtp.provider).text

    assert f'value="{smtp.provider["port"]}"' in pages.get("providers/SMTP/").text


def test_a_second_provider_of_a_type_is_named_and_managed_by_that_name(pages, api, make_smtp):
    first, second = make_smtp().provider, make_smtp().provider
    pages.post("providers/add/SMTP/", **first)

    assert "Change SMTP" in pages.post("providers/add/SMTP/", **first).text
    for name in "smtp", "no blanks":
        assert pages.post("providers/add/SMTP/", **second, name=name).context["form"].errors
    assert "backup (SMTP) is connected" in pages.post("providers/add/SMTP/", **second, name="backup").text
    assert f'value="{second["port"]}"' in pages.get("providers/backup/").text
    assert "Removed backup (SMTP)" in pages.post("providers/backup/remove/").text
    assert [provider["credentials"]["port"] for provider in api.get("/providers").data["data"]] == [first["port"]]


def test_providers_are_moved_and_removed(pages, api, resend, sendgrid):
    def order_after(path, **fields):
        [(_, cards, _), *_] = pages.post(path, **fields).context["sections"]
        return [card["provider"].type for card in cards]

    connect(api, resend)
    connect(api, sendgrid)

    assert order_after("providers/RESEND/move/", way="up") == ["RESEND", "SENDGRID"]
    assert order_after("providers/RESEND/move/", way="down") == ["SENDGRID", "RESEND"]
    assert order_after("providers/RESEND/move/", way="up") == ["RESEND", "SENDGRID"]
    assert order_after("providers/RESEND/remove/") == ["SENDGRID"]


def test_a_broken_key_is_explained(pages, api, resend, sendgrid, worker):
    connect(api, resend).revoke_keys()
    connect(api, sendgrid)
    api.send_email(**{"from": "hi@shop.example"})
    worker.drain()

    assert "It refuses your credentials" in pages.get("providers/").text


def test_events_are_set_up_by_hand(pages, api, resend):
    connect(api, resend)
    assert api.get("/providers").data["data"][0]["events"]["url"] in pages.get("providers/RESEND/events/").text

    assert list(pages.post("providers/RESEND/events/", eventSecret="no").context["form"].errors) == ["eventSecret"]
    assert "Set up by you" in pages.post("providers/RESEND/events/", eventSecret="whsec_" + "A" * 32).text


def test_the_default_sender_is_set_refused_and_cleared(pages, api):
    assert 'value="Shop &lt;hi@shop.example&gt;"' in pages.post("providers/", sender="Shop <hi@shop.example>").text
    assert list(pages.post("providers/", sender="nobody").context["form"].errors) == ["sender"]
    assert api.get("/sender").data == {"from": "Shop <hi@shop.example>"}

    pages.post("providers/", sender="")
    assert api.get("/sender").data == {"from": None}


@pytest.mark.parametrize("path", ["providers/", "providers/add/RESEND/", "domains/"])
def test_the_free_plan_gets_an_explanation(make_pages, make_tenant, path):
    page = make_pages("free@example.com", tenant=make_tenant("Free", "free")).get(path)

    assert "goes through our providers" in page.text


def test_marketing_can_be_kept_off_a_provider(pages, api, smtp):
    api.post("/providers", smtp.provider)

    for allowed, offer in ("no", "Allow marketing"), ("no", "Allow marketing"), ("yes", "Keep marketing off it"):
        assert offer in pages.post("providers/SMTP/marketing/", allowed=allowed).text
        assert api.get("/providers").data["data"][0]["marketing"] is (allowed == "yes")


def test_an_emptied_port_returns_to_the_usual_one(pages, api, make_smtp, monkeypatch):
    first, usual = make_smtp(), make_smtp()
    monkeypatch.setitem(USUAL_PORTS, "starttls", usual.port)
    api.post("/providers", first.provider)

    pages.post("providers/SMTP/", host=first.host, port="", security="starttls")

    assert stored(api, "port") == usual.port


def test_a_failed_check_keeps_the_typed_username_and_shows_no_stored_one(pages, api, smtp):
    page = pages.post("providers/add/SMTP/", **smtp.provider | {"username": "typed-name", "password": "typed-secret"})
    assert 'value="typed-name"' in page.text
    assert "typed-secret" not in page.text

    api.post("/providers", smtp.provider)
    page = pages.post("providers/SMTP/", host="localhost", port=smtp.port, username="", password="typed-secret")
    assert page.context["form"].errors == {"username": ["Must be given again when host changes"]}
    assert smtp.username not in page.text + pages.get("providers/SMTP/").text


def test_postmarks_account_token_is_forgotten(pages, api, postmark):
    api.post("/providers", postmark.provider)
    assert "Forget the saved account token" in pages.get("providers/POSTMARK/").text

    pages.post("providers/POSTMARK/", forget="on")

    assert stored(api, "accountToken") is None


@pytest.mark.both_setups
def test_a_form_opened_before_a_change_does_not_undo_it(pages, api, make_smtp):
    old, new = make_smtp(), make_smtp()
    api.post("/providers", old.provider)
    version = hidden(pages.get("providers/SMTP/"), "version")
    api.patch("/providers/SMTP", {"port": new.port})
    assert hidden(pages.post("providers/SMTP/", host="", version=version), "version") == version

    page = pages.post("providers/SMTP/", host=old.host, port=old.port, version=version)

    assert "was changed after you opened the page" in page.text
    assert (stored(api, "port"), f'value="{new.port}"' in page.text) == (new.port, True)
    pages.post("providers/SMTP/", host=old.host, port=old.port, version=hidden(page, "version"))
    assert stored(api, "port") == old.port


def test_a_stale_page_does_not_replace_a_newer_sender_or_event_secret(pages, api, resend):
    connect(api, resend)
    seen, version = hidden(pages.get("providers/"), "seen"), hidden(pages.get("providers/RESEND/events/"), "version")
    api.put("/sender", {"from": "new@shop.example"})
    api.patch("/providers/RESEND", {"eventSecret": "whsec_" + "A" * 32})

    assert "nothing was saved" in pages.post("providers/", sender="old@shop.example", seen=seen).text
    assert (
        "nothing was saved"
        in pages.post("providers/RESEND/events/", eventSecret="whsec_" + "B" * 32, version=version).text
    )
    assert api.get("/sender").data == {"from": "new@shop.example"}
    assert api.tenant.providers.get().unseal()["eventSecret"] == "whsec_" + "A" * 32


@pytest.mark.both_setups
def test_a_move_is_made_once_and_not_from_a_stale_page(pages, api, smtp):
    def order():
        return "".join(provider["name"] for provider in api.get("/providers").data["data"])

    for name in "abc":
        api.post("/providers", smtp.provider | {"name": name})
    seen = hidden(pages.get("providers/"), "order")

    for _ in range(2):
        assert "Saved the order" in pages.post("providers/c/move/", way="up", order=seen).text
    assert order() == "acb"
    assert "none was moved" in pages.post("providers/b/move/", way="up", order=seen).text
    assert order() == "acb"
