import pytest
from django.db import connection

from providers.base import ADAPTERS
from tenants.models import User


def test_a_new_domain_is_registered_with_every_provider(api, connect, add, sendgrid, resend, postmark):
    connect(sendgrid.provider, resend.provider, postmark.provider)

    domain = add()

    assert (domain["domain"], domain["status"]) == ("shop.example", "pending")
    assert [one["type"] for one in domain["providers"]] == ["SENDGRID", "RESEND", "POSTMARK"]
    for one, vendor in zip(domain["providers"], (sendgrid, resend, postmark), strict=True):
        assert list(vendor.domains) == ["shop.example"]
        assert (one["status"], one["problem"]) == ("pending", None)
        assert one["records"]
        assert all(record["name"].endswith(".shop.example") and record["value"] for record in one["records"])
    assert api.get("/domains").data["data"] == [domain]


def test_a_domain_that_the_provider_has_is_adopted(connect, add, vendor):
    vendor.add_domain("shop.example", verified=True)
    connect(vendor.provider)

    assert add()["status"] == "verified"


@pytest.mark.both_setups
@pytest.mark.parametrize("typed", [" Bücher.Example. ", "XN--BCHER-KVA.example", "bücher。example\n"])
def test_every_spelling_is_one_domain(api, add, show, typed):
    assert add(typed)["domain"] == "xn--bcher-kva.example"
    assert api.post("/domains", {"domain": "bücher.example"}).status_code == 409
    assert show("B%C3%9CCHER.example.")["domain"] == "xn--bcher-kva.example"


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("https://shop.example/", "not a URL"),
        ("ada@shop.example", "not an email address"),
        ("127.0.0.1", "not an IP address"),
        ("shop", "a full name"),
        ("*.shop.example", "not a domain name"),
        ("shop..example", "not a domain name"),
        ("a.example, b.example", "not a domain name"),
        ("a" * 64 + ".example", "not a domain name"),
        ("a." * 200 + "example", "at most 253"),
        (".", "not a domain name"),
        (" ", "must not be empty"),
        (7, "must be a string"),
        (None, "is required"),
    ],
)
def test_what_is_not_a_domain_is_refused_with_the_cause(api, typed, cause):
    reply = api.post("/domains", {"domain": typed})

    assert reply.status_code == 400
    assert cause in reply.content.decode()


def test_a_tenant_has_at_most_100_domains(api, add):
    for number in range(100):
        add(f"shop{number}.example")

    reply = api.post("/domains", {"domain": "more.example"})

    assert reply.status_code == 403
    assert b"at most 100 domains" in reply.content


def test_the_free_plan_and_send_keys_cannot_add_one(make_api):
    assert make_api(plan="free").post("/domains", {"domain": "shop.example"}).status_code == 403
    assert make_api(scope="send").post("/domains", {"domain": "shop.example"}).status_code == 403


def test_another_tenant_cannot_see_or_touch_it(add, make_api):
    add()
    other, path = make_api(), "/domains/shop.example"

    assert other.get("/domains").data["data"] == []
    assert {reply.status_code for reply in (other.get(path), other.post(f"{path}/verify"), other.delete(path))} == {404}


@pytest.mark.both_setups
def test_no_transaction_is_open_while_a_provider_is_asked(api, connect, add, resend, monkeypatch):
    adapter, in_transaction = ADAPTERS["RESEND"], {}

    def watch(name, real):
        def call(*arguments):
            in_transaction.setdefault(name, set()).add(connection.in_atomic_block)
            return real(*arguments)

        monkeypatch.setattr(adapter, name, call)

    names = ["find_domain", "create_domain", "verify_domain", "delete_domain"]
    for name in names:
        watch(name, getattr(adapter, name))
    add("first.example")
    connect(resend.provider)
    add()
    api.patch("/providers/RESEND", resend.provider)
    api.delete("/domains/shop.example")

    assert in_transaction == {name: {False} for name in names}


def test_the_operator_can_read_domains_but_not_change_them(connect, add, resend, tenant, client):
    connect(resend.provider)
    add()
    client.force_login(User.objects.create_superuser("ops@example.com"))
    page = f"/admin/emails/domain/{tenant.domains.get().id}/change/"

    assert b"shop.example" in client.get("/admin/emails/domain/").content
    assert b"RESEND" in client.get(page).content
    assert client.post(page, {"verified": "on"}).status_code == 403
