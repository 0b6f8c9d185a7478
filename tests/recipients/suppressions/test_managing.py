from datetime import UTC, datetime
from urllib.parse import quote

import pytest

from recipients.models import Suppression
from tests.support.suppressions import entries, listed

pytestmark = pytest.mark.both_setups

KIM = "kim@mail.example"


def test_an_address_is_added_and_removed_in_any_spelling(api):
    reply = api.post("/suppressions", {"email": " Kim <KIM+a/b@Bücher.Example> "})

    assert (reply.status_code, reply.data["reason"]) == (201, "manual")
    assert listed(api) == listed(api, "q=Kim%2Ba/b@b%C3%BCcher.example") == {"kim+a/b@xn--bcher-kva.example": "manual"}
    assert api.delete("/suppressions/Kim+a%2Fb@b%C3%BCcher.example").data["deleted"] is True
    assert listed(api) == {}
    assert api.delete("/suppressions/kim@mail.example").status_code == 404


def test_an_address_has_one_entry_for_each_reason(api):
    given = ["unsubscribe", "complaint", "manual", "unsubscribe"]

    added = [api.post("/suppressions", {"email": KIM, "reason": reason}).data for reason in given]

    assert ([entry["reason"] for entry in added], added[3]) == (given, added[0])
    assert entries(api) == [(KIM, "manual"), (KIM, "complaint"), (KIM, "unsubscribe")]


@pytest.mark.parametrize("erased", [False, True])
def test_removing_an_address_takes_its_blocks_first_and_its_unsubscribe_only_then(api, erased):
    for reason in "hard_bounce", "unsubscribe", "manual":
        api.post("/suppressions", {"email": KIM, "reason": reason})
    if erased:
        api.post("/erasures", {"email": KIM})

    assert api.delete(f"/suppressions/{KIM}").data["remaining"] == ["unsubscribe"]
    assert listed(api) == {None if erased else KIM: "unsubscribe"}
    assert api.delete(f"/suppressions/{KIM}").data["remaining"] == []
    assert listed(api) == {}


def test_a_reason_removes_that_entry_alone_however_often_it_is_asked(api):
    for reason in "complaint", "unsubscribe", "manual":
        api.post("/suppressions", {"email": KIM, "reason": reason})

    assert api.delete(f"/suppressions/{KIM}?reason=manual").data["remaining"] == ["complaint", "unsubscribe"]
    assert api.delete(f"/suppressions/{KIM}?reason=manual").status_code == 404
    assert api.delete(f"/suppressions/{KIM}?reason=unsubscribe").data["remaining"] == ["complaint"]
    assert listed(api) == {KIM: "complaint"}


def test_any_part_of_an_international_domain_is_found_until_it_is_erased(api):
    for email in "anna@müller.example", "anna@muller.example":
        api.post("/suppressions", {"email": email})

    for text in "müller", "MÜLL", "mu\u0308ller", "anna@mü", "xn--mller", "Anna <anna@Müller.example>":
        assert list(listed(api, f"q={quote(text)}")) == ["anna@xn--mller-kva.example"], text
    api.post("/erasures", {"email": "anna@müller.example"})
    api.post("/suppressions", {"email": "anna@müller.example", "reason": "complaint"})
    assert entries(api, f"q={quote('müller')}") == []


def test_the_list_is_searched_filtered_and_paged_newest_first(api):
    for name, reason in ("ann", "complaint"), ("an_n", "manual"), ("bob", "manual"):
        api.post("/suppressions", {"email": f"{name}@mail.example", "reason": reason})

    assert list(listed(api, "q=AN")) == ["an_n@mail.example", "ann@mail.example"]
    assert list(listed(api, "q=_")) == list(listed(api, "q=an&reason=manual")) == ["an_n@mail.example"]
    last = api.get("/suppressions?limit=2&page=2").data
    assert ([row["email"] for row in last["data"]], last["pagination"]["total"]) == (["ann@mail.example"], 3)


def test_a_cursor_keeps_its_place_among_equal_times_when_its_entry_is_removed(api):
    for name, year in ("b", 2020), ("a", 2024), ("e", 1969), ("d", 1969), ("c", 1969):
        api.post("/suppressions", {"email": f"{name}@mail.example"})
        Suppression.objects.filter(address=f"{name}@mail.example").update(created_at=datetime(year, 1, 1, tzinfo=UTC))

    seen, cursor = "", ""
    for _ in range(5):
        page = api.get(f"/suppressions?limit=1{cursor and f'&cursor={cursor}'}").data
        seen, cursor = seen + page["data"][0]["email"][0], page["pagination"]["nextCursor"]
        api.delete(f"/suppressions/{page['data'][0]['email']}")

    assert (seen, cursor) == ("abcde", None)


@pytest.mark.parametrize(
    ("method", "path", "body", "field"),
    [
        ("POST", "", {"email": "kim"}, "email"),
        ("POST", "", {"email": "kim@mail.example", "reason": "spite"}, "reason"),
        ("GET", "?q=%00", None, "q"),
        ("GET", "?cursor=7", None, "cursor"),
        ("GET", f"?cursor={'9' * 18}_7", None, "cursor"),
        ("GET", "?reason=spite", None, "reason"),
        ("DELETE", "/kim%00@mail.example", None, "email"),
        ("DELETE", "/kim@mail.example?reason=spite", None, "reason"),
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
