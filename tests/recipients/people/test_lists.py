from recipients.lists import purge_deleted_lists
from recipients.models import Membership
from tests.support.people import add_list, add_subscriber


def members(api, query=""):
    return [row["id"] for row in api.get(f"/lists/readers/members{query}").data["data"]]


def test_members_are_added_once_and_removed(api):
    for name in "ada", "kim", "lee":
        add_subscriber(api, name)
    add_list(api, "readers", "ada")

    assert api.post("/lists/readers/members", {"subscribers": ["ada", "kim", "kim"]}).data == {"added": 1, "size": 2}
    assert members(api) == ["kim", "ada"]
    cursor = api.get("/lists/readers/members?limit=1").data["pagination"]["nextCursor"]
    assert members(api, f"?cursor={cursor}") == ["ada"]
    assert api.delete("/lists/readers/members", {"subscribers": ["ada", "lee", "x"]}).data == {"removed": 1, "size": 1}
    assert api.put("/lists/readers", {"name": "Fans"}).data["size"] == 1


def test_an_unknown_subscriber_is_named_and_nobody_is_added(api, make_api):
    add_subscriber(api)
    add_subscriber(make_api(), "kim")
    add_list(api, "readers")

    reply = api.post("/lists/readers/members", {"subscribers": ["ada", "kim"]})

    assert (reply.body["code"], reply.body["details"][0]["field"]) == ("no_subscriber", "subscribers.1")
    assert members(api) == []


def test_a_deleted_list_leaves_its_subscribers_and_frees_its_key(api):
    add_subscriber(api)
    add_list(api, "readers", "ada")

    assert api.delete("/lists/readers").data == {"key": "readers", "deleted": True}
    assert api.get("/lists").data["data"] == []
    add_list(api, "readers")
    assert members(api) == []
    list(purge_deleted_lists())
    assert not Membership.objects.exists()
    assert [api.get(path).status_code for path in ("/subscribers/ada", "/lists/readers")] == [200, 200]
