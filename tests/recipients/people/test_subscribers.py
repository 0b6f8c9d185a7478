from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connections

from recipients.models import Subscriber
from tests.support.people import add_list, add_subscriber, choose

ADA = {
    "email": "Ada@bücher.example",
    "phone": "+447400123456",
    "name": "Ada Lovelace",
    "locale": "de-CH",
    "timeZone": "Europe/Zurich",
    "data": {"plan": "pro", "address": {"city": "Bern", "zip": "3000"}},
}


def details(subscriber):
    return {name: subscriber[name] for name in ADA}


def found(api, query):
    return sorted(row["id"] for row in api.get(f"/subscribers?q={query}").data["data"])


def test_a_subscriber_is_stored_in_one_spelling(api):
    typed = {"email": " Ada <Ada@Bücher.example> ", "phone": "0044 (0)7400 123-456", "locale": "de_ch"}

    add_subscriber(api, **ADA | typed | {"timeZone": "europe/zurich"})

    assert details(api.get("/subscribers/ada").data) == ADA


def test_put_replaces_the_details_and_keeps_preferences_and_lists(api):
    add_subscriber(api, **ADA)
    add_list(api, "readers", "ada")
    choose(api, channels={"sms": False})

    assert details(add_subscriber(api)) == dict.fromkeys(ADA) | {"email": "ada@example.com", "data": {}}
    assert api.get("/subscribers/ada/preferences").data["channels"] == {"sms": False}
    assert api.get("/lists/readers").data["size"] == 1


def test_patch_merges_and_null_clears(api):
    add_subscriber(api, **ADA)

    reply = api.patch("/subscribers/ada", {"phone": None, "name": "", "data": {"plan": None, "address": {"zip": "1"}}})

    assert details(reply.data) == ADA | {"phone": None, "name": None, "data": {"address": {"city": "Bern", "zip": "1"}}}
    assert api.patch("/subscribers/nobody", {"name": "Kim"}).status_code == 404


def test_data_keeps_its_digits_through_a_merge(api):
    api.put("/subscribers/ada", raw='{"data": {"id": 9007199254740993, "price": 10.50}}')

    reply = api.patch("/subscribers/ada", {"data": {"city": "東京"}})

    assert '"data":{"id":9007199254740993,"price":10.50,"city":"東京"}' in reply.content.decode()


def test_merges_cannot_grow_data_past_its_limit(api):
    add_subscriber(api, data={"a": "x" * 20_000})

    reply = api.patch("/subscribers/ada", {"data": {"b": "x" * 20_000}})

    assert (reply.status_code, reply.body["details"][0]["field"]) == (413, "data")


def test_data_and_the_chat_url_are_encrypted_and_the_url_is_never_shown(api):
    url = "https://hooks.slack.com/services/T0/B0/secret"
    shown = add_subscriber(api, chatUrl=url, data={"note": "secret"})

    add_subscriber(api, chatUrl=shown["chatUrl"], data=shown["data"])

    assert shown["chatUrl"] == "********"
    assert Subscriber.objects.get().chat_url == url
    assert "secret" not in str(
        [bytes(value) if isinstance(value, memoryview) else value for value in Subscriber.objects.values_list().get()]
    )


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        ("email", "ada", "not an email address"),
        ("email", "a@example.com, b@example.com", "one address"),
        ("phone", "07400 123456", "country code"),
        ("phone", "+44 7400 1234567890", "too many digits"),
        ("phone", "4.474E+11", "spreadsheet"),
        ("phone", "+44 20 7946 0958 ext. 12", "extension"),
        ("name", "Ada\r\nBcc: x@example.com", "line break"),
        ("locale", "German", "locale"),
        ("timeZone", "CEST", "time zone"),
        ("chatUrl", "hooks.slack.com/x", "incoming webhook"),
        ("data", [1], "JSON object"),
        ("data", {"a": "\x00"}, "U+0000"),
        ("emial", None, "did you mean email"),
    ],
)
def test_a_bad_field_is_named(api, field, value, cause):
    reply = api.put("/subscribers/ada", {field: value})

    assert (reply.status_code, reply.body["details"][0]["field"]) == (400, field)
    assert cause in reply.body["error"]


def test_a_batch_makes_and_merges_or_changes_nothing(api):
    add_subscriber(api, name="Ada")
    good = [{"id": "ada", "locale": "fr"}, {"id": "kim", "name": "Kim"}, {"id": "kim", "data": {"n": 1}}]

    refused = api.post("/subscribers/batch", {"subscribers": [*good, {"id": "a/b"}, {"email": "x@example.com"}, 3]})
    assert [each["field"] for each in refused.body["details"]] == [f"subscribers.{at}" for at in ("3.id", "4.id", 5)]
    assert found(api, "") == ["ada"]

    assert api.post("/subscribers/batch", {"subscribers": good}).data == {"created": 1, "updated": 1}
    rows = {row["id"]: (row["name"], row["locale"], row["data"]) for row in api.get("/subscribers").data["data"]}
    assert rows == {"ada": ("Ada", "fr", {}), "kim": ("Kim", None, {"n": 1})}


@pytest.mark.both_setups
def test_a_full_batch_fits_and_so_does_a_full_list_of_members(api):
    people = [{"id": f"u{n}", "email": f"u{n}@example.com", "data": {"n": n}} for n in range(1001)]

    assert api.post("/subscribers/batch", {"subscribers": people}).status_code == 413
    assert api.post("/subscribers/batch", {"subscribers": people[:1000]}).data["created"] == 1000
    add_list(api, "all", *(person["id"] for person in people[:1000]))
    assert api.get("/lists/all").data["size"] == 1000


@pytest.mark.both_setups
def test_simultaneous_batches_lose_no_field(api):
    def save(number):
        ids = ["a", "b", "c"][:: 1 if number % 2 else -1]
        try:
            return api.post(
                "/subscribers/batch", {"subscribers": [{"id": id, "data": {f"k{number}": 1}} for id in ids]}
            )
        finally:
            connections.close_all()

    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(save, range(6)))

    assert sum(reply.data["created"] for reply in replies) == 3
    assert [len(row["data"]) for row in api.get("/subscribers").data["data"]] == [6, 6, 6]


@pytest.mark.both_setups
def test_search_finds_any_part_whatever_its_case_or_accents(api, make_api):
    add_subscriber(api, "u-1", **ADA)
    add_subscriber(api, "u_2", name="Zoë Łoś")
    add_subscriber(make_api(), "u-3", name="Zoë")

    for query in "LOVE", "lovelace ada", "bücher", "xn--bcher", "07400 123456", "U-1":
        assert found(api, query) == ["u-1"], query
    for query in "zoe", "ZOË los", "u_":
        assert found(api, query) == ["u_2"], query
    assert found(api, "%25") == []


def test_only_a_live_full_key_of_the_tenant_reaches_subscribers(api, test_api, make_api, tenant):
    add_subscriber(api)

    for client in test_api, make_api(tenant=tenant, scope="send"):
        assert client.put("/subscribers/ada", {}).status_code == 403
        assert client.post("/subscribers/batch", {"subscribers": [{"id": "ada"}]}).status_code == 403
        assert client.patch("/subscribers/ada/preferences", {}).status_code == 403
    assert make_api().get("/subscribers/ada").status_code == 404


@pytest.mark.parametrize(("phone", "problem"), [("+49 30 1234567890123", "too many"), ("+1 253 0000", "wrong number")])
def test_a_number_that_is_not_e164_is_refused(api, phone, problem):
    reply = api.put("/subscribers/ada", {"phone": phone})

    assert reply.status_code == 400
    assert problem in reply.body["error"]
