from datetime import timedelta
from html import unescape

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from recipients.models import Subscriber, Topic
from recipients.topics import MAX_TOPICS
from tests.support.pages import form_on
from tests.support.people import add_list, add_subscriber, add_topic, changes, choose
from tests.support.vendors import connect

CHAT_URL = "https://chat.example/hooks/hush7f3a"
COMMENTS, MARKETING = "topic/email/comments", "marketing/email/"


@pytest.fixture
def ada(api):
    """The path of her page."""
    add_topic(api, "comments")
    add_subscriber(api, "ada", name="Ada", chatUrl=CHAT_URL)
    return f"subscribers/{Subscriber.objects.get().id}/"


@pytest.fixture
def send(api, resend):
    connect(api, resend)

    def send(subject, **fields):
        whom = {} if "to" in fields else {"subscriber": "ada"}
        email = {"from": "news@shop.example", "subject": subject, "text": "Hi", **whom, **fields}
        return api.post("/notifications/email", email).data["jobId"]

    return send


def test_a_search_is_paged_and_puts_an_exact_id_first(pages, api):
    def found(**query):
        page = pages.get("subscribers/", **query)
        return [row.external_id for row in page.context["subscribers"]], page.context["page"].older

    assert "No subscribers yet" in pages.get("subscribers/").text
    add_subscriber(api, "user-1", name="Zoë <b>")
    api.post("/subscribers/batch", {"subscribers": [{"id": f"user-1{n:02}"} for n in range(27)]})

    first, older = found(q="user-1")
    second, last = found(q="user-1", before=older)

    assert (first[0], len(first + second), len({*first, *second}), last) == ("user-1", 28, 28, None)
    assert "Zoë &lt;b&gt;" in pages.get("subscribers/", q="ZOE").text
    assert ["No subscriber matches" in pages.get("subscribers/", q=q).text for q in ("kim", "\0")] == [True, True]


def test_adding_keeps_digits_and_never_overwrites(pages, api):
    page = pages.post("subscribers/new/", id="kim", email="Kim@Example.com", data='{\r\n"price": 10.50}')
    assert "10.50" in page.text

    again = pages.post("subscribers/new/", id="kim", email="other@example.com", chatUrl=CHAT_URL)

    assert set(again.context["form"].errors) == {"id", "chatUrl"}
    assert "hush7f3a" not in again.text
    assert (Subscriber.objects.get().email_key, Subscriber.objects.get().data) == ("kim@example.com", '{"price":10.50}')
    for field, value in ("data", "[1]"), ("data", "{"), ("phone", "7"), ("timeZone", "Mars"), ("id", "a/b"):
        assert list(pages.post("subscribers/new/", **{"id": "bo", field: value}).context["form"].errors) == [field]


def test_editing_keeps_the_chat_url_and_the_cells_that_did_not_change(pages, api, ada):
    api.patch("/subscribers/ada", {"data": {"points": "250", "tier": "1"}})
    Subscriber.objects.update(cell_names=["points", "tier"])
    opened = pages.get(f"{ada}edit/")

    saved = pages.post(f"{ada}edit/", **form_on(opened) | {"name": "", "data": '{"points": "250", "tier": "2"}'})

    stored = Subscriber.objects.get()
    assert (stored.name, stored.cell_names, stored.chat_url) == ("", ["points"], CHAT_URL)
    assert "hush7f3a" not in opened.text + saved.text
    pages.post(f"{ada}edit/", **form_on(pages.get(f"{ada}edit/")), remove_chat_url="on")
    assert Subscriber.objects.get().chat_url == ""


def test_a_stale_form_shows_what_changed_and_saves_only_when_it_is_sent_again(pages, api, ada):
    opened = form_on(pages.get(f"{ada}edit/"))
    api.patch("/subscribers/ada", {"email": "moved@example.com"})

    refused = pages.post(f"{ada}edit/", **opened | {"name": "Ada L"})

    assert "moved@example.com" in refused.text
    assert Subscriber.objects.get().name == "Ada"
    pages.post(f"{ada}edit/", **form_on(refused))
    assert Subscriber.objects.get().name == "Ada L"


def test_a_member_without_content_access_cannot_choose_where_mail_goes(make_pages, ada):
    member = make_pages("member@example.com", role="member")

    assert {member.post(path, id="bo").status_code for path in ("subscribers/new/", f"{ada}edit/")} == {403}
    assert "/edit/" not in member.get(ada).text


@pytest.mark.both_setups
def test_their_page_and_the_api_list_what_was_sent_and_why_not(pages, api, test_api, ada, send, worker):
    add_subscriber(api, "twin", email="new@example.com")
    send("Before the move")
    send("To the old address", to="ada@example.com")
    worker.drain()
    api.patch("/subscribers/ada", {"email": "new@example.com"})
    choose(api, topics={"comments": {"email": False}})
    api.post("/suppressions", {"email": "kim@example.com"})
    send("Muted", topic="comments")
    send("Shared", to=["kim@example.com", "new@example.com"])
    send("For the twin", subscriber="twin")
    test_api.send_email(to="new@example.com")
    worker.drain()
    send("Later", sendAt=(timezone.now() + timedelta(days=1)).isoformat())

    page = pages.get(ada)

    assert [(row.title, row.topic, row.address, row.badge.text, row.reason) for row in page.context["rows"]] == [
        ("Later", "", "", "pending", ""),
        ("Shared", "", "", "sent", ""),
        ("Muted", "Comments", "", "stopped", "the subscriber has turned off the topic comments by email"),
        ("Before the move", "", "ada@example.com", "sent", ""),
    ]
    assert "Scheduled for" in page.text
    ids, first = [str(row.job.id) for row in page.context["rows"]], api.get("/subscribers/ada/jobs?limit=3").data
    assert ([job["id"] for job in first["data"]], first["pagination"]["total"]) == (ids[:3], 4)
    for query in f"cursor={first['pagination']['nextCursor']}", "page=2":
        assert [job["id"] for job in api.get(f"/subscribers/ada/jobs?limit=3&{query}").data["data"]] == ids[3:]


def test_mail_from_another_tenant_to_their_address_is_not_theirs(pages, api, make_api, make_tenant, ada, resend):
    other = make_api(tenant=make_tenant("Other"))
    connect(other, resend)
    other.send_email(**{"from": "news@shop.example", "to": "ada@example.com"})

    assert pages.get(ada).context["rows"] == []
    assert api.get("/subscribers/ada/jobs").data["pagination"]["total"] == 0


def test_their_page_says_which_rule_would_stop_each_kind(pages, api, ada):
    def outlook():
        return {label: reasons["email"] for label, reasons in pages.get(ada).context["outlook"] if reasons["email"]}

    add_topic(api, "beta", default="off")
    api.post("/suppressions", {"email": "ada@example.com", "reason": "unsubscribe"})
    assert outlook() == {
        "Marketing": "the address has unsubscribed from all marketing",
        "Beta": "the topic beta is off by default, and has not been turned on",
    }

    api.post("/suppressions", {"email": "ada@example.com", "reason": "complaint"})
    assert outlook()["Messages with no topic"] == "the recipient reported an earlier message as spam"
    assert "ada@example.com is blocked" in pages.get(ada).text
    api.patch("/subscribers/ada", {"email": None})
    assert "Email: they have no address" in pages.get(ada).text


def test_quiet_hours_are_set_and_removed_but_never_from_a_stale_form(pages, api, ada):
    path = pages.url(f"{ada}quiet-hours/")
    opened = form_on(pages.get(ada), path)

    for end in "", "22:00":
        assert list(pages.post(path, **opened | {"from": "22:00", "to": end}).context["quiet_form"].errors) == ["to"]
    saved = pages.post(path, **opened | {"from": "22:00", "to": "07:00"})
    assert "Not saved" in pages.post(path, **opened | {"from": "23:00", "to": "07:00"}).text
    assert choose(api)["quietHours"] == {"from": "22:00", "to": "07:00"}

    pages.post(path, **form_on(saved, path) | {"from": "", "to": ""})
    assert (choose(api)["quietHours"], changes(api)[-1][-1]) == (None, "dashboard")


def test_preferences_can_be_saved_with_the_most_topics_that_a_tenant_can_have(pages, api, ada, tenant):
    Topic.objects.bulk_create(Topic(tenant=tenant, key=f"t{number}") for number in range(MAX_TOPICS - 1))

    pages.post(ada, **form_on(pages.get(ada)) | {"topic/feed/t7": "off"})

    assert choose(api)["topics"] == {"t7": {"feed": False}}


def test_preferences_save_only_what_the_member_changed(pages, api, ada):
    opened = form_on(pages.get(ada))
    choose(api, marketing={"email": False})

    page = pages.post(ada, **opened | {COMMENTS: "off"})

    assert changes(api) == [("marketing", None, "off", "api"), ("topic", "comments", "off", "dashboard")]
    assert "The dashboard" in page.text


def test_a_no_that_came_after_the_page_was_opened_is_not_overwritten(pages, api, ada):
    opened = form_on(pages.get(ada))
    choose(api, marketing={"email": False})

    page = pages.post(ada, **opened | {MARKETING: "on", COMMENTS: "off", "asked": "on"})

    assert "was changed after you opened" in page.text
    assert (form_on(page)[MARKETING], len(changes(api))) == ("off", 1)


def test_lifting_a_no_needs_their_say_so(pages, api, ada, tenant):
    api.post("/suppressions", {"email": "ada@example.com", "topic": "comments"})
    opened = form_on(pages.get(ada))

    assert list(pages.post(ada, **opened | {COMMENTS: "on"}).context["form"].errors) == ["asked"]
    assert "Only On lifts that" in unescape(pages.post(ada, **opened | {COMMENTS: "default", "asked": "on"}).text)
    assert len(changes(api)) == tenant.suppressions.count() == 1

    pages.post(ada, **opened | {COMMENTS: "on", "asked": "on"})
    assert (changes(api)[-1], tenant.suppressions.count()) == (("topic", "comments", "on", "dashboard"), 0)


@pytest.mark.both_setups
def test_more_rows_take_no_more_queries(pages, api, ada, send, worker):
    def add_one_of_each(name):
        add_subscriber(api, name)
        add_topic(api, name)
        add_list(api, name, "ada")
        add_list(api, f"not-{name}")
        add_list(api, "all", name)
        choose(api, topics={name: {"email": False}})
        send(name, topic=name)
        send(name, to="ada@example.com")
        worker.drain()
        send(name, sendAt=(timezone.now() + timedelta(days=1)).isoformat())

    def queries(path):
        pages.get(path)
        with CaptureQueriesContext(connection) as made:
            assert pages.get(path).status_code == 200
        return len(made)

    paths = "subscribers/", ada, "lists/", "lists/all/", "topics/", "suppressions/"
    add_one_of_each("first")
    for_one = {path: queries(path) for path in paths}
    for name in "second", "third", "fourth":
        add_one_of_each(name)

    # A cached tenant may have lapsed, which costs one.
    assert [path for path in paths if queries(path) > for_one[path] + 1] == []


@pytest.mark.both_setups
def test_the_api_counts_every_match_from_any_page(api):
    people = [f"user-{n}" for n in range(7)]
    api.post("/subscribers/batch", {"subscribers": [{"id": name} for name in [*people, "other"]]})
    add_list(api, "users", *people)

    for path in "/subscribers?q=user&", "/lists/users/members?":
        replies = [api.get(f"{path}limit=3&page={page}").data for page in range(1, 5)]
        assert [reply["pagination"]["total"] for reply in replies] == [7] * 4
        assert [row["id"] for reply in replies for row in reply["data"]] == people[::-1]
