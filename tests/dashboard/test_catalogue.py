import json
from urllib.parse import urlencode

from tests.support.pages import form_on
from webhooks.models import EventType

EDIT = "event-types/edit/?type=order.paid"


def opened(pages, name="order.paid"):
    return pages.get("event-types/edit/", type=name)


def stored():
    return list(EventType.objects.values_list("name", "description", "example"))


def test_a_type_is_added_edited_and_deleted_with_its_example_unchanged(pages):
    name, example = "a/./b:c", r'{"z":10.50,"id":9007199254740993,"text":"<b>, \"{x}\": \\","none":[],"list":[1,{}]}'
    listed = pages.post("event-types/new/", type=f" {name} ", description="<i>One</i>\r\nTwo", example=example)
    assert ("<i>One" in listed.text, "&lt;i&gt;One" in listed.text) == (False, True)
    assert "edit/?type=a/./b%3Ac" in listed.text

    page = opened(pages, name)
    shown = page.context["form"].initial
    assert shown["example"].startswith('{\n  "z": 10.50,\n  "id"')
    assert shown["example"].endswith('"none": [],\n  "list": [\n    1,\n    {}\n  ]\n}')
    pages.post(f"event-types/edit/?type={name}", **shown | {"description": "One\r\nThree"})
    assert stored() == [(name, "One\nThree", example)]

    pages.post("event-types/delete/", **form_on(opened(pages, name), pages.url("event-types/delete/")))
    assert stored() == []


def test_the_largest_examples_can_be_sent_back_from_their_form(pages, api):
    deep = [1] * 30_000
    for _ in range(60):
        deep = [deep]
    for example in deep, [1] * 25_000, ["東" * 21_000]:
        api.put("/event-types/order.paid", raw=json.dumps({"example": example}, ensure_ascii=False))
        values = opened(pages).context["form"].initial | {"description": "Saved"}
        body = urlencode(values).replace("%0A", "%0D%0A")

        pages.client.post(pages.url(EDIT), body, content_type="application/x-www-form-urlencoded")

        saved = api.get("/event-types/order.paid").data
        assert (saved["description"], saved["example"]) == ("Saved", example)


def test_a_mistake_is_shown_beside_its_field_and_replaces_nothing(pages, api):
    api.put("/event-types/order.paid", {"description": "Paid"})

    for field, value, message in (
        ("type", "order.paid", "Is already in the catalogue"),
        ("type", "order paid", "Must be words"),
        ("example", '{\r\n"a": 1,\r\n"b" 2}', "line 3"),
        ("example", "{} {}", "Must be one JSON object or array"),
        ("example", f'["{"x" * 70_000}"]', "Is larger than 64 KB"),
    ):
        form = pages.post("event-types/new/", **{"type": "new", field: value}).context["form"]
        assert message in form.errors[field][0]
    assert stored() == [("order.paid", "Paid", "")]


def test_a_stale_form_overwrites_and_deletes_nothing_until_it_has_shown_the_change(pages, api):
    api.put("/event-types/order.paid", {"description": "First"})
    stale = opened(pages)
    api.put("/event-types/order.paid", {"description": "Newer"})

    pages.post("event-types/delete/", **form_on(stale, pages.url("event-types/delete/")))
    refused = pages.post(EDIT, **form_on(stale) | {"description": "Mine"})
    assert stored() == [("order.paid", "Newer", "")]
    assert all(text in refused.text for text in ("was changed after you opened it", "Newer", "Mine"))
    pages.post(EDIT, **form_on(refused) | {"description": "Mine"})
    assert stored() == [("order.paid", "Mine", "")]

    stale = opened(pages)
    api.delete("/event-types/order.paid")
    refused = pages.post(EDIT, **form_on(stale) | {"description": "Back"})
    assert ("was deleted after you opened it" in refused.text, stored()) == (True, [])
    pages.post(EDIT, **form_on(refused) | {"description": "Back"})
    assert stored() == [("order.paid", "Back", "")]


def test_only_an_owner_switches_strictness_or_deletes(pages, make_pages, api):
    member = make_pages("member@example.com", role="member")

    assert "Nothing is refused until" in pages.post("event-types/strict/", to="on").text
    assert "not in the catalogue gets a 400" in member.post("event-types/new/", type="order.paid").text
    for path in "event-types/strict/", "event-types/delete/":
        assert member.post(path, to="off", type="order.paid").status_code == 403
    assert api.get("/settings").data["strictEventTypes"] is True
    pages.post("event-types/strict/", to="off")
    assert api.get("/settings").data["strictEventTypes"] is False


def test_unmatched_events_that_are_not_in_the_catalogue_come_first_with_the_nearest_name(pages, api):
    api.put("/event-types/invoice.paid", {})
    for name in "zzz", "invoice.piad", "invoice.piad", "invoice.paid":
        api.post("/events", {"type": name, "data": {}, "consumer": "<shop>"})

    page = pages.get("event-types/")

    rows = [(row.events.event_type, row.events.count, row.listed) for row in page.context["unmatched"]]
    assert rows == [("invoice.piad", 2, False), ("zzz", 1, False), ("invoice.paid", 1, True)]
    assert (page.text.count("Not in the catalogue"), page.text.count("Did you mean")) == (2, 1)
    assert "Did you mean <code>invoice.paid</code>?" in page.text
    assert ("<shop>" in page.text, "&lt;shop&gt;" in page.text) == (False, True)
