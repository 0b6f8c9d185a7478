import re

import pytest

from tests.support.pages import form_on
from tests.support.people import add_topic
from tests.support.workflows import BELL, GATHER, MAIL, add_workflow
from workflows.models import Workflow

UNREAD = "steps.bell.read == false"
WAIT = {"id": "seen", "type": "wait", "step": "bell", "for": "read", "seconds": 90}
# As only the API can write them: other spellings, values that are the default, raw JSON, and options with no field.
FROM_THE_API = rb"""{"description": "All <of> them", "steps": [
  {"id": "bell", "type": "FEED", "template": "comment", "priority": "CRITICAL", "sensitive": false,
   "data": {"z": 10.50, "id": 9007199254740993, "note": "a\r\nb \u00e9"}},
  {"id": "mail", "type": "email", "template": "comment", "priority": 10, "bcc": ["audit@shop.example"],
   "from": " \"Okafor, Lund\" <a@shop.example>", "headers": {"X-Shop": "1"}, "metadata": {"a": "b"},
   "expiresIn": 90, "maxAttempts": 2, "if": "steps.bell.read==false"},
  {"id": "morning", "type": "delay", "at": "9:00", "days": ["Friday", "mon"], "if": "steps.mail.delivered == true"},
  {"id": "start", "type": "delay", "until": "data.startsAt"},
  {"id": "gather", "type": "digest", "seconds": 86401, "firstAtOnce": false, "maxItems": 5, "key": "actor.id"},
  {"id": "few", "type": "throttle", "count": 3, "seconds": 7200},
  {"id": "seen", "type": "wait", "step": "bell", "for": "read", "seconds": 60, "cancelUnsent": true},
  {"id": "crm", "type": "event", "eventType": "done", "consumer": "acme", "metadata": {"k": "v"}}]}"""


class Editor:
    """The editor in a browser without JavaScript. A step's field is given by the step's place, as in `2-template`."""

    def __init__(self, pages, path="workflows/flow/edit/"):
        self.pages, self.path, self.page = pages, path, pages.get(path)

    def name_of(self, field):
        place, _, name = field.partition("-")
        return f"step-{form_on(self.page)['order'].split()[int(place)]}-{name}" if place.isdigit() else field

    def send(self, typed=None, **fields):
        values = form_on(self.page)
        for name in [name for name in values if name.endswith("-days")]:
            values[name] = re.findall(rf'name="{name}" value="(\w+)"[^>]* checked', self.page.text)
        values |= {self.name_of(field): value for field, value in (typed or {}).items()} | fields
        self.page = self.pages.post(self.path, **values)
        return self.page

    def value(self, field):
        return form_on(self.page)[self.name_of(field)]

    def error(self, field):
        found = re.search(rf'id="id_{self.name_of(field)}_error"><li>(.*?)</li>', self.page.text)
        return found and found[1]


def raw_steps(api):
    return api.get("/workflows/flow").content.partition(b'"steps"')[2].partition(b'"updatedAt"')[0]


def saved(api, name="flow"):
    return api.get(f"/workflows/{name}").data


def test_every_type_of_step_is_built_without_json(pages, api):
    add_topic(api)
    editor = Editor(pages, "new-workflow/")
    for index, kind in enumerate(["throttle", "feed", "wait", "digest", "delay", "email", "event"]):
        editor.send(do=f"add {index} {kind}")
    assert api.get("/workflows").data["data"] == []

    typed = {"0-count": "3", "0-seconds": "2", "0-seconds-unit": "day", "1-template": "comment", "2-for": "read"}
    typed |= {"3-way": "at", "3-at": "09:00", "3-days": ["mon", "fri"], "3-key": "data.threadId", "3-maxItems": "20"}
    typed |= {"4-way": "until", "4-until": "data.startsAt", "4-when": "custom", "4-if": "data.startsAt"}
    typed |= {"5-template": "comments", "5-when": "steps.feed.read == false", "5-priority": "low", "5-sensitive": "on"}
    page = editor.send(typed | {"5-expiresIn": "10", "6-eventType": "done"}, name="flow", topic="comments")

    assert "Saved as version 1" in page.text
    assert saved(api)["topic"] == "comments"
    assert saved(api)["steps"] == [
        {"id": "throttle", "type": "throttle", "count": 3, "seconds": 172800},
        {"id": "feed", "type": "feed", "template": "comment"},
        {"id": "wait", "type": "wait", "step": "feed", "for": "read", "seconds": 300},
        {
            "id": "digest",
            "type": "digest",
            "at": "09:00",
            "days": ["mon", "fri"],
            "key": "data.threadId",
            "maxItems": 20,
        },
        {"id": "delay", "type": "delay", "until": "data.startsAt", "if": "data.startsAt"},
        {"id": "email", "type": "email", "template": "comments", "if": "steps.feed.read == false"}
        | {"priority": "low", "sensitive": True, "expiresIn": 600},
        {"id": "event", "type": "event", "eventType": "done"},
    ]


@pytest.mark.both_setups
def test_what_the_api_set_survives_byte_for_byte(pages, api):
    assert api.request("PUT", "/workflows/flow", raw=FROM_THE_API).status_code == 200
    before = raw_steps(api)

    editor = Editor(pages)
    assert "kept as they are: bcc, headers, maxAttempts, metadata" in editor.page.text
    assert "Nothing was changed" in editor.send().text
    assert (saved(api)["version"], raw_steps(api)) == (1, before)

    editor = Editor(pages)
    editor.send(do="up 5")
    editor.send(do="down 4")
    editor.send({"1-template": "comments"})

    changed = before.replace(b'"email","template":"comment"', b'"email","template":"comments"')
    assert b"10.50" in changed
    assert raw_steps(api) == changed != before


def test_steps_are_inserted_moved_and_removed_with_what_was_typed(pages, api):
    add_workflow(api, BELL, GATHER | {"maxItems": 5}, MAIL | {"bcc": ["audit@shop.example"]})
    editor = Editor(pages)

    editor.send({"1-way": "at", "1-at": "08:30", "1-maxItems": ""}, do="remove 2")
    editor.send(do="add 0 email")
    editor.send({"0-template": "comments"}, do="down 0")
    editor.send()

    assert saved(api)["steps"] == [
        BELL,
        {"id": "email", "type": "email", "template": "comments"},  # With nothing of the email that was removed.
        {"id": "gather", "type": "digest", "at": "08:30"},
    ]


def test_menus_follow_a_renamed_step_but_not_onto_anothers_name(pages, api):
    add_workflow(api, BELL, WAIT, MAIL | {"if": UNREAD})
    editor = Editor(pages)

    editor.send({"0-id": "mail"})
    assert "also called mail" in editor.error("2-id")
    editor.send({"0-id": "ring"})

    assert saved(api)["steps"] == [
        BELL | {"id": "ring"},
        WAIT | {"step": "ring"},
        MAIL | {"if": "steps.ring.read == false"},
    ]


@pytest.mark.parametrize(
    ("typed", "error"),
    [
        ({"0-template": ""}, "required"),
        ({"0-template": "gone"}, "no template called gone"),
        ({"0-id": "a b"}, "ASCII letters"),
        ({"0-expiresIn": "soon"}, "whole number"),
        ({"1-seconds": "366", "1-seconds-unit": "day"}, "365 days"),
        ({"1-seconds": ""}, "whole number"),
        ({"1-seconds": "9" * 5000}, "whole number"),
        ({"1-at": "", "1-way": "at"}, "empty"),
        ({"1-key": "thread"}, "not a path"),
        ({"1-key": "data.a\0"}, "Null characters"),
        ({"2-if": "dta.total > 1", "2-when": "custom"}, "Did you mean data?"),
        ({"2-if": "", "2-when": "custom"}, "empty"),
        ({"2-from": "<b>nobody"}, "address"),
    ],
)
def test_an_error_is_at_its_field_and_nothing_is_lost(pages, api, typed, error):
    add_workflow(api, BELL, GATHER, MAIL)
    editor, [field, *_] = Editor(pages), typed

    editor.send(typed, description="Mine")

    assert error in editor.error(field)
    assert {name: editor.value(name) for name in [*typed, "description"]} == typed | {"description": "Mine"}
    assert saved(api)["version"] == 1


@pytest.mark.parametrize("command", ["remove 0", "up 1"])
def test_a_choice_of_a_step_that_is_no_longer_earlier_is_refused_and_not_dropped(pages, api, command):
    add_workflow(api, BELL, MAIL | {"if": UNREAD})
    editor = Editor(pages)

    editor.send(do=command)
    editor.send()

    assert "does not name an earlier step" in editor.error("0-when")
    assert editor.value("0-when") == UNREAD


def test_a_newer_version_is_replaced_only_once_it_has_been_shown(pages, api):
    add_workflow(api, BELL | {"metadata": {"a": "b"}})
    editor = Editor(pages)
    add_workflow(api, GATHER)

    page = editor.send({"0-id": "mine"})
    assert "was changed after you opened it" in page.text
    assert "Gathers a person" in page.text
    add_workflow(api, MAIL)
    editor.send()
    assert saved(api)["steps"] == [MAIL]

    editor.send()
    assert saved(api)["steps"] == [BELL | {"id": "mine", "metadata": {"a": "b"}}]


def test_a_workflow_that_was_deleted_meanwhile_can_be_brought_back(pages, api):
    add_workflow(api, BELL)
    editor = Editor(pages)
    api.delete("/workflows/flow")

    assert "was deleted after you opened it" in editor.send({"0-id": "mine"}).text
    assert api.get("/workflows/flow").status_code == 404
    editor.send()
    assert saved(api)["steps"] == [BELL | {"id": "mine"}]


def test_a_new_workflow_needs_a_step_and_a_name_of_its_own(pages, api):
    add_workflow(api, BELL)
    editor = Editor(pages, "new-workflow/")

    assert "Not saved. Add a step." in editor.send(name="flow").text
    editor.send(do="add 0 delay")
    editor.send()
    assert "taken by another" in editor.error("name")
    assert "Saved as version 1" in editor.send(name="new").text
    assert saved(api)["steps"] == [BELL]


def test_the_longest_workflow_can_be_saved_and_takes_no_more_steps(pages, api):
    days = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
    add_workflow(api, *({"id": f"d{index}", "type": "digest", "at": "09:00", "days": days} for index in range(50)))
    editor = Editor(pages)

    assert 'value="add ' not in editor.page.text
    assert "Nothing was changed" in editor.send().text


@pytest.mark.parametrize(
    "fields", [{"order": "0 0"}, {"order": "7"}, {"opened": "9"}, {"do": "up 5"}, {"do": "add 0 x"}]
)
def test_a_form_that_cannot_be_read_changes_nothing(pages, api, fields):
    add_workflow(api, BELL)

    assert "cannot be read" in Editor(pages).send(description="Mine", **fields).text
    assert saved(api)["version"] == 1


def test_only_those_who_see_content_change_or_test_a_workflow(member, make_pages, api):
    add_workflow(api, MAIL | {"bcc": ["audit@shop.example"]})
    allowed = make_pages("allowed@example.com", role="member", content_allowed=True)

    for path in "new-workflow/", "workflows/flow/edit/", "workflows/flow/delete/", "workflows/flow/test/":
        assert (member.get(path).status_code, member.post(path).status_code) == (403, 403)
        assert allowed.get(path).status_code == 200
    assert member.post("new-workflow/starter/", starter="onboarding").status_code == 403
    page = member.get("workflows/flow/")
    assert "Sends the email “comment”" in page.text
    assert "audit@" not in page.text


def test_a_draft_outlasts_the_version_that_it_was_opened_with(pages, api):
    path, pause = "workflows/flow/edit/", {"id": "pause", "type": "delay", "seconds": 3600}
    add_workflow(api, pause, BELL)
    draft = {name: value for name, value in form_on(pages.get(path)).items() if name} | {"description": "Mine"}
    add_workflow(api, BELL)
    Workflow.objects.filter(version=1).delete()

    page = pages.post(path, **draft)
    assert "was changed after you opened it" in page.text
    assert "no longer kept" in page.text
    assert api.get("/workflows/flow").data["steps"] == [BELL]

    pages.post(path, **{name: value for name, value in form_on(page).items() if name})
    saved = api.get("/workflows/flow").data
    assert (saved["description"], saved["steps"]) == ("Mine", [pause, BELL])
