def test_a_domain_is_added_verified_and_removed(pages, api, vendor, nameserver):
    api.post("/providers", vendor.provider)

    page = pages.post("domains/", domain=" Shop.Example ").text
    assert all(record["value"] in page for record in vendor.domains["shop.example"].records)
    assert "_dmarc.shop.example" in page
    assert "is missing" in pages.post("domains/shop.example/verify/").text

    vendor.publish_dns("shop.example")
    nameserver.publish("TXT", "_dmarc.shop.example", "v=DMARC1; p=none")
    page = pages.post("domains/shop.example/verify/").text
    assert "ready to send from" in page
    assert "A DMARC policy covers" in page
    assert ": verified" in pages.get("domains/").text

    assert "No domains yet" in pages.post("domains/shop.example/remove/").text
    assert not vendor.domains


def test_a_domain_without_a_provider_says_what_to_do(pages):
    assert "No provider yet" in pages.post("domains/", domain="shop.example").text
    assert "already added" in pages.post("domains/", domain="shop.example").text


def test_a_url_is_refused_beside_the_field(pages):
    assert list(pages.post("domains/", domain="https://shop.example").context["form"].errors) == ["domain"]


def test_no_page_calls_a_domain_verified_that_nobody_checked(pages, api, smtp, resend, nameserver):
    api.post("/providers", smtp.provider)

    assert "This domain is unchecked" in pages.post("domains/", domain="shop.example").text
    assert "Nothing was checked" in pages.post("domains/shop.example/verify/").text
    assert ">Unchecked<" in pages.get("domains/").text
    overview = pages.get().text
    assert "shop.example is unchecked" in overview
    assert "is not verified" not in overview

    api.post("/providers", resend.provider)
    assert ">Pending<" in pages.get("domains/").text
    assert "No provider has verified this domain" in pages.get("domains/shop.example/").text
    assert "sends only through providers that we cannot ask" in pages.get().text
