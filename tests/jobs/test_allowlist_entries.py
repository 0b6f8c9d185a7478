"""Each channel reads `onlyDeliverTo`'s entries, and must not claim another's."""

import pytest


def test_each_kind_of_entry_is_stored_in_its_own_spelling(api):
    typed = [
        "+44 (0)7400 123456",
        "Kim+447400123456@Example.com",
        "@Shop.Example",
        "10.0.0.7",
        "https://hooks.example/7",
    ]

    stored = api.patch("/settings", {"onlyDeliverTo": typed}).data["onlyDeliverTo"]

    assert stored == ["+447400123456", "kim+447400123456@example.com", "shop.example", "10.0.0.7", "hooks.example"]


@pytest.mark.parametrize("entry", ["202-555-0123", "(202) 555-0123", "07400 123456", "+44 12"])
def test_part_of_a_phone_number_is_not_taken_for_a_host(api, entry):
    assert "with its country code" in api.patch("/settings", {"onlyDeliverTo": [entry]}).body["error"]
