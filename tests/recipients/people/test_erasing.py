import pytest

from recipients.models import Membership, PreferenceChange, Subscriber, SubscriberList, Topic
from recipients.subscribers.erasing import SUBSCRIBER_ERASURE, subscriber_erasure_run
from tenants.deletion import erase
from tenants.models import Tenant
from tests.operations.conftest import ASYNC, finish_all, read
from tests.recipients.people.test_files import upload
from tests.support.leaks import tables_with
from tests.support.people import add_list, add_subscriber, add_topic

pytestmark = pytest.mark.both_setups

ADA, OLD = "ada@example.com", "ada@old.example"


def left():
    return {
        trace: tables
        for trace in ("400 123456", "447400123456", ADA, OLD, "lovelace", "diagnosis", "user-ada")
        if (tables := tables_with(trace))
    }


@pytest.fixture
def waiting(api, send, deliver):
    """Put a subscriber in every table, and return the id of a job that waits for them."""
    add_topic(api)
    api.post("/suppressions", {"email": ADA, "topic": "comments"})
    add_subscriber(api, "user-ada", email=OLD)
    deliver(subscriber="user-ada", text="diagnosis")
    add_subscriber(api, "user-ada", email=ADA, name="Lovelace", phone="+447400123456", data={"a": "diagnosis"})
    add_subscriber(api, f"guest-of-{ADA}", email=None, name=f"c/o {OLD}", data={"by": [ADA], "n": 1, ADA: 2})
    add_subscriber(api, "bo")
    add_list(api, "all", "user-ada", "bo")
    deliver(subscriber="bo", text="Call +44 7400 123456")
    return send(subscriber="user-ada", text="diagnosis").data["jobId"]


@pytest.mark.parametrize("by", ["id", "address"])
def test_no_table_keeps_anything_of_an_erased_subscriber(api, waiting, deliver, by):
    pending = upload(api, "id,name\nuser-ada,Lovelace", **ASYNC)
    assert len(left()) == 7

    reply = api.delete("/subscribers/user-ada") if by == "id" else api.post("/erasures", {"email": ADA})

    named = {"id": "user-ada", "deleted": True} if by == "id" else {}
    assert reply.data == {**named, "jobs": 3, "cancelled": 1, "keptForOthers": 0}
    assert left() == {}
    assert (api.get("/lists/all").data["size"], PreferenceChange.objects.count()) == (1, 0)
    assert read(api, pending)["error"]["code"] == "erased"
    assert Subscriber.objects.get(email="").data == '{"by":["[erased]"],"n":1}'
    assert deliver(to=ADA, topic="comments")["errorCode"] == "suppressed"


def test_in_the_background_sending_stops_at_once_and_later_jobs_are_caught(api, waiting, send):
    started = api.delete("/subscribers/user-ada", headers=ASYNC)
    assert (api.job(waiting)["status"], api.get("/lists/all").data["size"]) == ("cancelled", 1)
    send(subscriber="user-ada", text="diagnosis")

    finish_all()

    assert read(api, started)["result"] == {"deleted": True, "jobs": 4, "cancelled": 2, "keptForOthers": 0}
    assert left() == {}


def test_an_erasure_that_is_cut_short_can_be_repeated(api, waiting):
    run = subscriber_erasure_run(Subscriber.objects.get(email=ADA))
    steps = SUBSCRIBER_ERASURE.work(run)
    while run.stage != "finishing":
        next(steps)

    assert api.delete("/subscribers/user-ada").status_code == 200
    assert left() == {}


def test_an_address_that_changes_meanwhile_is_erased_too(api, waiting, send):
    run = subscriber_erasure_run(Subscriber.objects.get(email=ADA))
    steps = SUBSCRIBER_ERASURE.work(run)
    while run.stage != "finishing":
        next(steps)
    api.patch("/subscribers/user-ada", {"email": "new@example.com"})
    send(subscriber="user-ada")
    send(to="new@example.com")

    list(steps)

    assert (left(), tables_with("new@example.com")) == ({}, set())


def test_an_address_that_another_subscriber_has_stays(api, deliver):
    add_subscriber(api)
    add_subscriber(api, "twin", email=ADA)
    deliver(text="diagnosis")
    theirs = deliver(subscriber="twin")

    assert api.delete("/subscribers/ada").data["jobs"] == 1
    assert tables_with("diagnosis") == set()
    assert api.job(theirs["id"])["payload"] == theirs["payload"]
    assert api.get("/subscribers/twin").data["email"] == ADA


def test_an_address_goes_when_all_who_share_it_are_erased_at_once(api, deliver):
    add_subscriber(api)
    add_subscriber(api, "twin", email=ADA)
    deliver()
    deliver(to=ADA)
    run = subscriber_erasure_run(Subscriber.objects.get(external_id="ada"))
    run.checkpoint = {"addresses": [["email", ADA, ""]], "addresses_done": 1, "shared": [["email", ADA, ""]]}
    api.delete("/subscribers/twin")

    list(SUBSCRIBER_ERASURE.work(run))  # It resumes, having left the address to the twin.

    assert left() == {}


def test_the_dashboard_asks_before_it_erases(pages, waiting):
    path = f"subscribers/{Subscriber.objects.get(email=ADA).id}/erase/"
    assert pages.post("suppressions/erase/", email=ADA).context["preview"].subscribers == 1
    assert pages.get(path).context["preview"] == (2, 1, [ADA, "+447400123456", OLD], [])

    assert "Erased. Jobs found: 3" in pages.post(path).text
    assert left() == {}


def test_deleting_a_tenant_reaches_its_people(api, waiting):
    list(erase(Tenant.objects.filter(id=api.tenant.id)))

    assert not any(
        model.objects.exists() for model in (Subscriber, SubscriberList, Membership, PreferenceChange, Topic)
    )
