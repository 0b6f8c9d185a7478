import base64

import pytest

from tests.support.smtp import DROP, HANG

THREE = ["al@mail.example", "bo@mail.example", "cy@mail.example"]


def statuses(job):
    return [log["status"] for log in job["deliveryLogs"]]


def events(job):
    return sorted((event["type"], event["recipient"]) for event in job["events"])


@pytest.mark.parametrize(
    ("stage", "reply"),
    [
        ("GREETING", "421 4.3.2 Busy"),
        ("GREETING", "HTTP/1.1 400 Bad Request"),
        ("EHLO", DROP),
        pytest.param("EHLO", "250-More\r\n" * 5000 + "250 End", id="endless"),
        ("STARTTLS", "454 4.7.0 Not now"),
        ("AUTH", "454 4.7.0 Not now"),
        ("MAIL", "451 4.3.0 Not now"),
        ("RCPT", "450 4.2.0 Greylisted"),
        ("DATA", DROP),
        ("BODY", "452 4.3.1 Disk full"),
    ],
)
def test_trouble_before_the_message_is_taken_is_retried_even_at_most_once(server, deliver, stage, reply):
    server.reply_with(stage, reply)

    job = deliver(atMostOnce=True)

    assert (statuses(job), job["attempts"]) == (["failed", "success"], 1)
    assert len(server.received) == 1


@pytest.mark.parametrize(
    ("stage", "reply", "code"),
    [
        ("GREETING", "554 5.7.1 Go away", "provider_refused"),
        ("AUTH", "535 5.7.8 Bad login", "provider_refused"),
        ("MAIL", "553 5.7.1 Not your sender", "policy_refused"),
        ("RCPT", "554 5.7.1 Relay denied", "policy_refused"),
        ("RCPT", "550 5.1.2 No such domain", "recipient_refused"),
        ("BODY", "552 5.3.4 Too large", "policy_refused"),
        ("BODY", "554 5.7.1 Rejected as spam", "policy_refused"),
    ],
)
def test_a_permanent_refusal_fails_at_once_with_the_servers_words(server, deliver, stage, reply, code):
    server.reply_with(stage, reply)

    job = deliver()

    assert (job["status"], job["attempts"], job["errorCode"]) == ("failed", 1, code)
    assert reply in job["errorMessage"]
    assert server.received == []


@pytest.mark.parametrize("reply", [DROP, HANG])
def test_a_lost_confirmation_is_retried_with_the_same_message_id(server, deliver, settings, reply):
    settings.SEND_TIMEOUT_SECONDS = 1
    server.reply_with("BODY", reply)

    job = deliver()

    assert job["status"] == "completed"
    assert [sent.message["Message-ID"] for sent in server.received] == [f"<{job['id']}@shop.example>"] * 2


def test_a_lost_confirmation_is_not_retried_at_most_once(server, deliver):
    server.reply_with("BODY", DROP)

    assert deliver(atMostOnce=True)["status"] == "failed"
    assert len(server.received) == 1


@pytest.mark.both_setups
@pytest.mark.parametrize(("stage", "reply"), [("QUIT", HANG), ("QUIT", DROP), ("BODY", "250 \x00\xff")])
def test_nothing_undoes_an_acceptance(server, deliver, stage, reply):
    server.reply_with(stage, reply, reply)

    assert statuses(deliver()) == ["success"]


def test_refused_recipients_become_events_and_the_rest_get_one_copy(server, deliver):
    server.refuse("al@mail.example")
    server.refuse("cy@mail.example", "550 5.7.1 Not allowed")

    job = deliver(to=THREE)

    assert job["status"] == "completed"
    assert [sent.recipients for sent in server.received] == [["bo@mail.example"]]
    assert events(job) == [("bounced", "al@mail.example"), ("failed", "cy@mail.example")]


def test_an_email_whose_only_recipient_does_not_exist_fails_with_a_bounce(server, deliver):
    server.refuse("ada@example.com")

    job = deliver()

    assert (job["errorCode"], events(job)) == ("recipient_refused", [("bounced", "ada@example.com")])


def test_a_reply_that_repeats_the_password_does_not_reveal_it(api, server, deliver):
    forms = [server.password, server.password[:14]]
    forms += [base64.b64encode(text.encode()).decode() for text in (server.password, f"\0mailer\0{server.password}")]
    server.reply_with("AUTH", *[f"535 5.7.8 Wrong: {' or '.join(forms)}"] * 2)

    shown = str(deliver()) + api.patch("/providers/SMTP", {}).body["error"]

    assert "535 5.7.8 Wrong" in shown
    assert [form for form in forms if form in shown] == []


def test_the_address_guard_holds_for_every_send(server, deliver, settings):
    settings.ALLOWED_NETWORKS = []

    assert deliver()["errorCode"] == "blocked_address"
    assert len(server.conversations) == 1  # The check of the login.


def test_a_job_whose_provider_was_removed_fails_and_says_what_to_do(api, server, worker):
    job_id = api.send_email()["jobId"]
    assert api.delete("/providers/SMTP").status_code == 200

    worker.drain()

    job = api.job(job_id)
    assert (job["status"], job["errorCode"]) == ("failed", "no_provider")
    assert "POST /api/v1/providers" in job["errorMessage"]
