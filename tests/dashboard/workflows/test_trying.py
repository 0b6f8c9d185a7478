"""Starters, test runs and the example request."""

import shlex

import pytest

from tests.support.pages import form_on
from tests.support.people import add_topic, put
from tests.support.workflows import BELL, GATHER, MAIL, add_workflow, inbox, runs, statuses

ORDER = {
    "subject": "Order {{ data.order.id }} from {{ actor.name }}",
    "text": "{% for item in digest.items %}{% for line in item.data.lines %}{{ line.price | plus: 1 }}{% endfor %}"
    "{% endfor %} {{ data.code }} {{ data.tags | join: '+' }} {{ data[\"it's\"] }} {{ data.note | default: 'none' }}",
    "sms": {"text": "{{ data.unused }}"},
}


def start(pages, name="flow", typed=None):
    path = f"workflows/{name}/test/"
    shown = {name: value for name, value in form_on(pages.get(path)).items() if name}  # A datalist has no name.
    return pages.post(path, **shown | (typed or {}))


@pytest.fixture
def order(api):
    put(api, "/templates/order", ORDER)
    mail = MAIL | {"template": "order", "if": "data.paid == true and data.total > 5"}
    add_workflow(api, GATHER | {"key": "data.shop", "seconds": 1}, mail)


def test_a_test_run_has_a_field_for_each_value_and_leads_to_its_run(pages, api, test_api, order, simulation):
    form = pages.get("workflows/flow/test/").context["form"]
    texts = ["data.order.id", "actor.name", "data.code", "data.tags", "data.note", "data.shop", "data.it's"]
    others = {"data.lines.0.price": "number", "data.total": "number", "data.paid": "boolean"}
    assert {field.name: menu.initial for field, menu in form.rows()} == dict.fromkeys(texts, "text") | others

    typed = {"to": "ada", "data.order.id": "7", "actor.name": "Kim", "data.lines.0.price": "9.50", "data.code": "007"}
    page = start(pages, typed=typed | {"data.tags": '["a", "b"]', "kind:data.tags": "json", "data.note": ""})
    assert "A worker is about to make its runs" in page.text
    simulation.run(seconds=5)

    [run], [mail] = runs(test_api), inbox(api)
    assert pages.client.get(page.redirect_chain[-1][0])["Location"] == pages.url(f"runs/{run['id']}/")
    assert "See it in the test inbox" in pages.get(f"runs/{run['id']}/").text
    assert (mail["subject"], mail["text"].split()) == ("Order 7 from Kim", ["10.5", "007", "a+b", "[it's]", "none"])
    assert runs(api) == []


@pytest.mark.parametrize(
    "typed",
    [{"to": "nobody"}, {"data.total": "1,5"}, {"data.paid": "maybe"}, {"data.tags": "[", "kind:data.tags": "json"}],
)
def test_a_bad_value_is_refused_at_its_field(pages, order, typed):
    page = start(pages, typed=typed)

    assert list(page.context["form"].errors) == list(typed)[:1]
    assert form_on(page).items() >= typed.items()


def test_the_example_request_works_as_it_is_copied(pages, api, test_api, order, simulation):
    put(api, "/subscribers/user-42", {"email": "someone@example.com"})
    _, url, *_, body = shlex.split(pages.get("workflows/flow/").context["example"])

    assert test_api.request("POST", url.partition("/api/v1")[2], raw=body.encode()).status_code == 202
    simulation.run(seconds=5)
    assert [mail["subject"] for mail in inbox(test_api)] == ["Order [id] from [name]"]


@pytest.mark.parametrize(
    ("name", "completed"),
    [
        ("new-comment", ["bell", "gather", "mail"]),
        ("one-time-code", ["push-arrived", "text", "text-arrived"]),
        ("onboarding", ["welcome", "one-day", "morning", "tip", "three-days", "check-in"]),
    ],
)
def test_a_starter_works_in_a_tenant_that_has_nothing(pages, test_api, simulation, name, completed):
    assert f"Added {name}" in pages.post("new-workflow/starter/", starter=name).text
    start(pages, name)
    for _ in range(4):
        simulation.run(seconds=5)
        simulation.skip(days=4)

    [run] = runs(test_api)
    assert run["status"] == "completed"
    assert [step for step, status in statuses(run).items() if status == "completed"] == completed


@pytest.mark.parametrize(("topic", "used"), [({}, "comments"), ({"default": "off"}, "comments-2")])
def test_a_starter_changes_nothing_that_the_tenant_has(pages, api, topic, used):
    add_topic(api, name="Mine", **topic)
    add_workflow(api, BELL, name="new-comment")
    paths = "/templates/comment", "/topics/comments", "/workflows/new-comment"
    before = [api.get(path).data for path in paths]

    pages.post("new-workflow/starter/", starter="new-comment")

    assert [api.get(path).data for path in paths] == before
    added = api.get("/workflows/new-comment-2").data
    assert (added["topic"], added["steps"][0]["template"]) == (used, "comment-2")


def test_only_an_owner_adds_a_starter_whose_topic_is_required(make_pages, api):
    allowed = make_pages("allowed@example.com", role="member", content_allowed=True)

    assert allowed.post("new-workflow/starter/", starter="one-time-code").status_code == 403
    assert api.get("/topics").data["data"] == []
    assert "Added onboarding" in allowed.post("new-workflow/starter/", starter="onboarding").text
