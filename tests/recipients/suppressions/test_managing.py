import pytest

from tests.support.suppressions import listed

pytestmark = pytest.mark.both_setups


def test_an_address_is_added_and_removed_in_any_spelling(api):
    reply = api.post("/suppressions", {"email": " Kim <KIM+a/b@Bücher.Example> "})

    assert (reply.status_code, reply.data["reason"]) == (201, "manual")
    assert listed(api) == listed(api, "q=Kim%2Ba/b@b%C3%BCcher.example") == {"kim+a/b@xn--bcher-kva.example": "manual"}
    assert api.delete("/suppressions/Kim+a%2Fb@b%C3%BCcher.example").data["deleted"] is True
    assert listed(api) == {}
    assert api.delete("/suppressions/kim@mail.example").status_code == 404


def test_an_address_keeps_its_first_reason_unless_that_stops_only_marketing(api):
    given = ["unsubscribe", "complaint", "manual", "unsubscribe"]

    kept = [api.post("/suppressions", {"email": "kim@mail.example", "reason": one}).data["reason"] for one in given]

    assert kept == ["unsubscribe", "complaint", "complaint", "complaint"]


def test_the_list_is_searched_filtered_and_paged_newest_first(api):
    for name, reason in ("ann", "complaint"), ("an_n", "manual"), ("bob", "manual"):
        api.post("/suppressions", {"email": f"{name}@mail.example", "reason": reason})

    assert list(listed(api, "q=AN")) == ["an_n@mail.example", "ann@mail.example"]
    assert list(listed(api, "q=_")) == list(listed(api, "q=an&reason=manual")) == ["an_n@mail.example"]
    last = api.get("/suppressions?limit=2&page=2").data
    assert ([row["email"] for row in last["data"]], last["pagination"]["total"]) == (["ann@mail.example"], 3)


@pytest.mark.parametrize(
    ("method", "path", "body", "field"),
    [
        ("POST", "", {"email": "kim"}, "email"),
        ("POST", "", {"email": "kim@mail.example", "reason": "spite"}, "reason"),
        ("GET", "?q=%00", None, "q"),
        ("GET", "?reason=spite", None, "reason"),
        ("DELETE", "/kim%00@mail.example", None, "email"),
    ],
)
def test_bad_input_is_refused_by_its_field(api, method, path, body, field):
    reply = api.request(method, f"/suppressions{path}", body)

    assert (reply.status_code, reply.body["details"][0]["field"]) == (400, field)


def test_a_list_is_closed_to_other_tenants_and_to_send_keys(api, make_api, tenant, export):
    api.post("/suppressions", {"email": "kim@mail.example"})
    other = make_api()

    assert listed(other) == {}
    assert "kim" not in export(other)
    assert other.delete("/suppressions/kim@mail.example").status_code == 404
    assert make_api(tenant=tenant, scope="send").get("/suppressions/export").status_code == 403
    assert listed(api) == {"kim@mail.example": "manual"}
