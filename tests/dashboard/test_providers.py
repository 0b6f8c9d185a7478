import pytest

from tests.support.vendors import connect


def test_a_key_is_checked_and_never_shown_again(pages, tenant, vendor):
    wrong, right = vendor.make_key(), vendor.provider["apiKey"]

    refused = pages.post(f"providers/add/{vendor.type}/", apiKey=wrong)
    assert refused.context["form"].errors
    assert wrong not in refused.text

    added = pages.post(f"providers/add/{vendor.type}/", apiKey=right)
    assert "is connected" in added.text
    assert right not in added.text + pages.get(f"providers/{vendor.type}/").text

    assert "checked and saved" in pages.post(f"providers/{vendor.type}/", apiKey="").text
    assert tenant.providers.get().unseal()["apiKey"] == right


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
        [(_, cards, _)] = pages.post(path, **fields).context["sections"]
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
