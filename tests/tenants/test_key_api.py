import pytest
from django.utils import timezone

from tenants import keys
from tenants.models import ApiKey, Member
from tests.support.client import Api


@pytest.fixture
def owners_api(pages):
    return Api(pages.post("keys/", name="Admin", access="full").context["new_key"])


@pytest.mark.both_setups
def test_a_key_makes_lists_and_revokes_keys_which_belong_to_its_maker(owners_api):
    made = owners_api.post("/keys", {"name": "Shop"}).data
    shop = Api(made["key"])
    assert (made["scope"], made["test"], made["lastUsedAt"]) == ("send", False, None)
    assert shop.get("/notifications/jobs").status_code == 200

    listed, _ = owners_api.get("/keys").data["data"]
    assert (listed["id"], listed["createdBy"], "key" in listed) == (made["id"], "owner@example.com", False)
    assert listed["lastUsedAt"]

    assert [owners_api.delete(f"/keys/{made['id']}").status_code for _ in range(2)] == [200, 404]
    assert shop.get("/notifications/jobs").status_code == 401
    assert [key["name"] for key in owners_api.get("/keys").data["data"]] == ["Admin"]


def test_a_key_with_no_recorded_maker_makes_any_kind(api):
    full, test = (api.post("/keys", {"name": "New", **kind}).data for kind in ({"scope": "full"}, {"test": True}))

    assert (Api(full["key"]).get("/usage").status_code, full["createdBy"]) == (200, None)
    assert test["key"].startswith("nh_test_")


@pytest.mark.parametrize(
    ("fields", "field"),
    [({"name": " "}, "name"), ({"scope": "admin"}, "scope"), ({"scope": "full", "test": True}, "scope")],
)
def test_a_bad_field_is_named(api, fields, field):
    assert [problem["field"] for problem in api.post("/keys", {"name": "New", **fields}).body["details"]] == [field]


def test_the_key_of_a_former_owner_manages_keys_as_a_member_does(owners_api, api):
    Member.objects.update(role="member")

    assert owners_api.post("/keys", {"name": "Full", "scope": "full"}).status_code == 403
    assert owners_api.delete(f"/keys/{ApiKey.objects.get(name='Tests').id}").status_code == 403
    assert owners_api.delete(f"/keys/{owners_api.post('/keys', {'name': 'Send'}).data['id']}").status_code == 200


def test_a_key_that_another_process_has_just_revoked_makes_no_key(api):
    api.get("/keys")
    ApiKey.objects.update(revoked_at=timezone.now())

    assert api.post("/keys", {"name": "Heir"}).status_code == 401


def test_the_number_of_working_keys_is_limited(api, monkeypatch):
    monkeypatch.setattr(keys, "MAX_KEYS", 2)
    second = api.post("/keys", {"name": "Second"}).data

    assert "Revoke one first" in api.post("/keys", {"name": "Third"}).body["error"]
    api.delete(f"/keys/{second['id']}")
    assert api.post("/keys", {"name": "Third"}).status_code == 201
