import pytest
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from recipients.models import Subscriber
from recipients.preferences.consent import Send, reasons_to_stop
from tests.recipients.people.conftest import SITE
from tests.support.people import add_subscriber, add_topic, changes, choose

NO_COMMENTS = {"topics": {"comments": {"email": False}}}
COMMENTS = {"topics": {"comments": {"email": True}}}
NO_EMAIL = {"channels": {"email": False}}
ADDRESS = "ada@example.com"


@pytest.fixture(autouse=True)
def ada(api):
    add_topic(api)
    add_topic(api, "security", required=True)
    add_topic(api, "beta", default="off")
    return add_subscriber(api, name="Ada")


def outcome(job):
    return (job["recipients"][0]["detail"] or "").removeprefix("Suppressed: ") or job["status"]


def click(mail):
    link = mail.headers["List-Unsubscribe"].strip("<>").removeprefix(SITE)
    assert Client().post(link, {"List-Unsubscribe": "One-Click"}).status_code == 200


RULES = [
    ({"reason": "manual"}, COMMENTS, {"topic": "security"}, "manual"),
    ({"reason": "unsubscribe"}, NO_EMAIL, {}, "completed"),
    ({"reason": "unsubscribe"}, NO_EMAIL, {"topic": "security"}, "completed"),
    ({"reason": "unsubscribe"}, {}, {"topic": "comments"}, "completed"),
    ({"reason": "unsubscribe"}, COMMENTS, {"topic": "comments", "marketing": True}, "unsubscribe"),
    ({"topic": "comments"}, NO_EMAIL, {"topic": "comments"}, "the address has unsubscribed from the topic comments"),
    ({"topic": "comments"}, {}, {"marketing": True}, "completed"),
    (None, NO_EMAIL | COMMENTS, {"topic": "comments"}, "the subscriber has turned off email"),
    (None, NO_EMAIL, {"marketing": True}, "the subscriber has turned off email"),
    (None, {"marketing": {"email": False}}, {"marketing": True}, "the subscriber has turned off marketing by email"),
    (None, NO_COMMENTS, {"topic": "comments"}, "the subscriber has turned off the topic comments by email"),
    (None, {"channels": {"sms": False}, "topics": {"comments": {"sms": False}}}, {"topic": "comments"}, "completed"),
    (None, {}, {"topic": "beta"}, "the topic beta is off by default, and has not been turned on"),
    (None, {"topics": {"beta": {"email": True}}}, {"topic": "beta"}, "completed"),
]


@pytest.mark.parametrize(("entry", "preferences", "fields", "expected"), RULES)
def test_the_first_rule_that_says_no_stops_waiting_mail(
    api, send, worker, mailer, entry, preferences, fields, expected
):
    ids = [send(**fields).data["jobId"], send(to="ADA@example.com", **fields).data["jobId"]]
    choose(api, **preferences)
    if entry:
        assert api.post("/suppressions", {"email": ADDRESS, **entry}).status_code == 201

    worker.drain()

    jobs = list(map(api.job, ids))
    assert list(map(outcome, jobs)) == [expected] * 2
    assert len(mailer.received) == (2 if expected == "completed" else 0)
    if expected != "completed":
        assert (jobs[0]["status"], jobs[0]["errorCode"]) == ("failed", "suppressed")
        assert expected in jobs[0]["errorMessage"]


def test_a_shared_address_obeys_any_no_and_a_subscriber_only_their_own(api, deliver):
    add_subscriber(api, "twin", email=ADDRESS)
    choose(api, **COMMENTS)
    choose(api, "twin", **NO_COMMENTS)

    assert deliver(to=ADDRESS, topic="comments")["errorCode"] == "suppressed"
    assert deliver(topic="comments")["status"] == "completed"


@pytest.mark.both_setups
def test_a_link_leaves_only_its_topic_and_outlasts_a_change_of_address(api, deliver, mailer):
    add_topic(api, "events")
    deliver(to=ADDRESS, topic="comments")
    click(mailer.received[0])
    click(mailer.received[0])
    add_subscriber(api, "later", email=ADDRESS)

    for name in "ada", "later":
        assert changes(api, name) == [("topic", "comments", "off", "one_click")] * (name == "ada")
        add_subscriber(api, name, email=f"{name}@new.example")
        assert deliver(subscriber=name, topic="comments")["errorCode"] == "suppressed"
    assert deliver(to=ADDRESS, topic="events", marketing=True)["status"] == "completed"


def test_only_a_yes_or_a_removal_lifts_an_unsubscribe(api, deliver):
    api.post("/suppressions", {"email": ADDRESS, "topic": "comments"})
    add_subscriber(api)
    assert choose(api, topics={"comments": None})["topics"] == NO_COMMENTS["topics"]
    assert api.delete(f"/suppressions/{ADDRESS}").status_code == 404

    assert choose(api, **COMMENTS)["topics"] == COMMENTS["topics"]
    assert deliver(topic="comments")["status"] == "completed"

    api.post("/suppressions", {"email": ADDRESS, "reason": "unsubscribe"})
    assert api.delete(f"/suppressions/{ADDRESS}?reason=unsubscribe").status_code == 200
    assert deliver(marketing=True)["status"] == "completed"


def test_each_change_is_recorded_once_with_its_source(api):
    hours = {"from": "22:00", "to": "07:00"}
    for _ in range(2):
        shown = choose(api, **NO_COMMENTS, quietHours=hours)

    assert shown == {"channels": {}, "marketing": {}, **NO_COMMENTS, "quietHours": hours}
    assert choose(api, topics={"comments": {"email": None}}, quietHours=None)["topics"] == {}
    assert changes(api) == [
        ("topic", "comments", "off", "api"),
        ("quiet_hours", None, "22:00-07:00", "api"),
        ("topic", "comments", "default", "api"),
        ("quiet_hours", None, "off", "api"),
    ]


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"topics": {"coments": {"email": False}}}, "topics.coments"),
        ({"topics": {"security": {"email": False}}}, "topics.security"),
        ({"topics": {"comments": False}}, "topics.comments"),
        ({"channels": {"fax": False}}, "channels"),
        ({"channels": {"email": "no"}}, "channels.email"),
        ({"quietHours": {"from": "25:00", "to": "07:00"}}, "quietHours.from"),
        ({"quietHours": {"from": "07:00", "to": "7:00"}}, "quietHours.to"),
    ],
)
def test_bad_preferences_are_named_and_change_nothing(api, body, field):
    reply = api.patch("/subscribers/ada/preferences", {"marketing": {"email": False}, **body})

    assert (reply.status_code, reply.body["details"][0]["field"]) == (400, field)
    assert changes(api) == []


def test_a_deleted_topic_keeps_its_default_for_waiting_mail_and_its_choices(api, send, worker, deliver):
    choose(api, **NO_COMMENTS)
    job_id = send(topic="beta").data["jobId"]

    for key in "beta", "comments":
        assert api.delete(f"/topics/{key}").status_code == 200
    worker.drain()

    assert api.job(job_id)["errorCode"] == "suppressed"
    assert [topic["key"] for topic in api.get("/topics").data["data"]] == ["security"]
    assert send(topic="comments").body["code"] == "no_topic"
    add_topic(api)
    assert deliver(topic="comments")["errorCode"] == "suppressed"


def test_a_topic_brings_the_link_unless_it_is_required(deliver, mailer):
    job = deliver(topic="comments", text="Leave: {{ unsubscribe_url }}")
    deliver(topic="security", cc="kim@example.com", text="Leave: {{ unsubscribe_url }}.")

    optional, required = mailer.received
    assert f"<{optional.text.removeprefix('Leave: ')}>" == optional.headers["List-Unsubscribe"]
    assert ("List-Unsubscribe" in required.headers, required.text) == (False, "Leave: .")
    payload = {name: job["payload"][name] for name in ("to", "subscriber", "topic", "marketing")}
    assert payload == {"to": f"Ada <{ADDRESS}>", "subscriber": "ada", "topic": "comments", "marketing": False}


@pytest.mark.parametrize(
    ("fields", "field", "code"),
    [
        ({"topic": "security", "marketing": True}, "topic", "invalid_request"),
        ({"topic": "comments", "cc": "kim@example.com"}, "to", "invalid_request"),
        ({"subscriber": "ada", "to": ADDRESS}, "to", "invalid_request"),
        ({"subscriber": None}, "to", "invalid_request"),
        ({"subscriber": "nobody"}, "subscriber", "no_subscriber"),
        ({"subscriber": "silent"}, "subscriber", "no_address"),
    ],
)
def test_a_send_that_cannot_work_is_refused(api, send, fields, field, code):
    add_subscriber(api, "silent", email=None)

    reply = send(**fields)

    assert (reply.status_code, reply.body["details"][0]["field"], reply.body["code"]) == (400, field, code)


def test_a_subscriber_gets_their_language_unless_the_send_names_one(api, deliver, mailer):
    api.put("/templates/hi", {"subject": "Hello", "text": ".", "locales": {"de": {"subject": "Hallo"}}})
    add_subscriber(api, locale="de-CH")

    for fields in {}, {"locale": "en"}:
        deliver(template="hi", subject=None, text=None, **fields)

    assert [mail.subject for mail in mailer.received] == ["Hallo", "Hello"]


@pytest.mark.both_setups
def test_deciding_takes_the_same_queries_for_any_number_of_messages(api, tenant):
    api.post("/subscribers/batch", {"subscribers": [{"id": f"u{n}", "email": f"u{n}@example.com"} for n in range(40)]})
    people = Subscriber.objects.values_list("email_key", "id")
    sends = [
        Send(address, True, topic, (by_id and id) or None)
        for address, id in people
        for topic, by_id in (("beta", True), ("comments", False))
    ]

    def queries(sends):
        with CaptureQueriesContext(connection) as captured:
            reasons_to_stop(tenant.id, "email", sends)
        return len(captured)

    assert [queries(sends[:2]), queries(sends), queries([Send(ADDRESS)])] == [5, 5, 2]


def test_a_copy_obeys_its_own_readers_choices(api, send, worker):
    add_subscriber(api, "kim")
    job_id = send(topic="security", cc=["kim@example.com", "lee@example.com"]).data["jobId"]
    add_topic(api, "security")
    choose(api, "kim", **NO_EMAIL)

    worker.drain()

    assert [each["status"] for each in api.job(job_id)["recipients"]] == ["sent", "suppressed", "sent"]


@pytest.mark.both_setups
def test_erasing_a_subscriber_spares_whoever_got_a_copy(api, send, worker, deliver, mailer):
    deliver(cc="kim@example.com")
    kims_own = send(to="kim@example.com").data["jobId"]

    assert api.delete("/subscribers/ada").status_code == 200
    worker.drain()

    assert (api.job(kims_own)["status"], api.job(kims_own)["payload"]["to"]) == ("completed", "kim@example.com")
