import pytest

from jobs.outcomes import AccountFault, Declined, Deferred, Outage, Throttled, TryLater, Unknown
from providers.failover import combined
from tests.support.smtp import DROP


@pytest.fixture
def second(api, server, make_smtp):
    second = make_smtp()
    assert api.post("/providers", second.provider | {"name": "backup"}).status_code == 201
    return second


def tried(job):
    return [(log["attempt"], log["providerName"]) for log in job["deliveryLogs"]]


@pytest.mark.parametrize("reply", ["451 4.3.0 Not now", "553 5.7.1 Not your sender"])
def test_trouble_at_the_first_provider_moves_the_email_to_the_second(server, second, deliver, reply):
    server.reply_with("MAIL", reply)

    assert tried(deliver()) == [(1, "SMTP"), (1, "backup")]
    assert (len(server.received), len(second.received)) == (0, 1)


def test_a_bad_address_is_not_tried_elsewhere(server, second, deliver):
    server.refuse("ada@example.com")

    assert tried(deliver()) == [(1, "SMTP")]


def test_spam_is_not_tried_elsewhere(server, second, deliver):
    server.reply_with("BODY", "554 5.7.1 Rejected as spam")

    assert tried(deliver()) == [(1, "SMTP")]


def test_at_most_once_stops_at_a_provider_that_may_have_taken_it(server, second, deliver):
    server.reply_with("BODY", DROP)

    assert tried(deliver(atMostOnce=True)) == [(1, "SMTP")]
    assert second.received == []


def test_the_tenants_order_holds_unless_the_email_names_its_providers(api, server, second, deliver):
    api.put("/providers/order", {"order": ["backup", "SMTP"]})
    server.reply_with("MAIL", "451 4.3.0 Not now")

    assert tried(deliver()) == [(1, "backup")]
    assert tried(deliver(provider="SMTP")) == [(1, "SMTP"), (1, "SMTP")]


@pytest.mark.parametrize(
    ("outcomes", "outcome"),
    [
        ([AccountFault("a", ""), AccountFault("b", "")], AccountFault("a", "")),
        ([AccountFault("a", ""), TryLater("b", "")], TryLater("b", "")),
        ([TryLater("a", ""), Unknown("b", ""), AccountFault("c", "")], Unknown("b", "")),
        ([Throttled("a", "", 60), Throttled("b", "", 2)], Throttled("b", "", 2)),
        ([Throttled("a", "", 60), TryLater("b", "")], Outage("b", "", saw_message=True)),
        ([Outage("a", ""), Throttled("b", "", 2)], Throttled("b", "", 2)),
        ([Outage("a", "", 600), Outage("b", "")], Outage("a", "")),
        ([TryLater("a", "", maybe_sent=True), Throttled("b", "")], Throttled("b", "", maybe_sent=True)),
        ([Declined("a", ""), AccountFault("b", "")], AccountFault("b", "")),
        ([Outage("a", ""), Deferred("b", "")], Deferred("b", "")),
    ],
)
def test_a_pass_that_no_provider_ended_has_one_outcome(outcomes, outcome):
    assert combined(outcomes) == outcome
