import base64

import pytest

pytestmark = pytest.mark.both_setups

MB = 2**20


def people(count, kind="to"):
    return [f"{kind}{number}@mail.example" for number in range(count)]


def attached(**fields):
    return {"attachments": [{"filename": "a.txt", "content": "aGk=", **fields}]}


BAD = [
    ({"to": None}, "to"),
    ({"to": []}, "to"),
    ({"to": ""}, "to"),
    ({"to": 7}, "to"),
    ({"to": "ada"}, "to"),
    ({"to": "ada@gmail"}, "to"),
    ({"to": "jörg@mail.example"}, "to"),
    ({"to": "a@mail.example, b@mail.example"}, "to"),
    ({"to": "a@mail.example, Bo <b@mail.example>"}, "to"),
    ({"to": '"Al" <a@mail.example>, "Bo" <b@mail.example>'}, "to"),
    ({"cc": ["a@mail.example", None]}, "cc.1"),
    ({"to": people(51)}, "to"),
    ({"to": people(30), "bcc": people(21, "bcc")}, "to"),
    ({"from": ["a@mail.example"]}, "from"),
    ({"from": "Al\r\nBcc: x <a@mail.example>"}, "from"),
    ({"subject": "Hi\x00"}, "subject"),
    ({"subject": "Hi\r\nBcc: x@mail.example"}, "subject"),
    ({"subject": " "}, "subject"),
    ({"body": "\ud800"}, "body"),
    ({"body": None}, "body"),
    ({"html": "Another"}, "html"),
    ({"headers": {"X-Note": "Hi\r\nBcc: x@mail.example"}}, "headers.X-Note"),
    ({"headers": {"X-Note\r\nBcc": "x@mail.example"}}, "headers"),
    ({"headers": {"X-Note": 1}}, "headers.X-Note"),
    ({"headers": {"X-Note": "a", "x-note": "b"}}, "headers"),
    ({"headers": {"bCC": "x@mail.example"}}, "headers.bCC"),
    ({"headers": {"X-Long": "x" * 901}}, "headers.X-Long"),
    ({"headers": {"List-Unsubscribe": "<https://shop.example/東京>"}}, "headers.List-Unsubscribe"),
    ({"attachments": ["a.txt"]}, "attachments.0"),
    (attached(content="not base64!"), "attachments.0.content"),
    (attached(filename="a\r\n.txt"), "attachments.0.filename"),
    (attached(contentType="pdf"), "attachments.0.contentType"),
    (attached(contentId="a b"), "attachments.0.contentId"),
    ({"provider": "PIGEON"}, "provider"),
    ({"fallback": "SMTP"}, "fallback"),
    ({"provider": "SMTP", "fallback": "smtp"}, "fallback"),
]


def test_bad_input_gets_a_400_that_names_the_field_and_stores_nothing(test_api, post_email, subtests):
    for fields, field in BAD:
        with subtests.test(ascii(fields)[:80]):
            reply = post_email(test_api, **fields)
            assert reply.status_code == 400
            assert [problem["field"] for problem in reply.body["details"]] == [field]

    assert test_api.get("/notifications/jobs").data["data"] == []


def test_the_limits_themselves_are_allowed(test_api, post_email):
    def with_file(size):
        return post_email(test_api, body="Hi", **attached(content=base64.b64encode(bytes(size)).decode()))

    assert post_email(test_api, to=people(50), cc=people(50)).status_code == 202
    assert with_file(10 * MB - 2).status_code == 202
    assert with_file(10 * MB - 1).status_code == 413
    assert post_email(test_api, body="é" * (5 * MB // 2), text="x" * (5 * MB + 1)).status_code == 413


def test_a_live_key_with_no_provider_is_told_what_to_do(api, post_email):
    reply = post_email(api)

    assert (reply.status_code, reply.body["code"]) == (400, "no_provider")
    assert "POST /api/v1/providers" in reply.body["error"]


def test_a_live_email_needs_a_sender_of_its_own_or_the_default(api, server, post_email):
    assert api.delete("/sender").data == {"from": None}

    assert "PUT /api/v1/sender" in post_email(api).body["error"]
    assert post_email(api, **{"from": "billing@shop.example"}).status_code == 202


def test_only_providers_that_are_set_up_can_be_named(api, server, post_email):
    assert (
        post_email(api, provider="smtp", fallback="RESEND").body["error"].startswith("fallback: RESEND is not set up")
    )
    assert api.job(api.send_email(provider="smtp")["jobId"])["payload"]["provider"] == "SMTP"


def test_the_free_plan_sends_only_to_the_inbox_and_names_no_provider(make_api, post_email):
    live = make_api(plan="free")
    test = make_api(tenant=live.tenant, test=True)

    assert post_email(live).status_code == 403
    assert post_email(test, provider="SMTP").status_code == 403
    assert post_email(test).status_code == 202


def test_a_test_key_needs_no_provider_and_no_sender(test_api, worker):
    job_id = test_api.send_email(subject="Simulation")["jobId"]
    worker.drain()

    assert test_api.job(job_id)["status"] == "completed"
    assert b"Simulation" in test_api.get("/inbox").content


def test_nothing_from_a_test_key_reaches_the_provider(test_api, server, worker):
    test_api.send_email()
    worker.drain()

    assert len(server.conversations) == 1  # The check of the login.


def test_the_payload_shows_the_email_as_it_was_given_without_the_files(api, server):
    job_id = api.send_email(to="Kim <Kim@mail.example>", cc=["bo@mail.example"], html="<p>Hi</p>", **attached())[
        "jobId"
    ]

    assert api.job(job_id)["payload"] == {
        "from": "Shop <billing@shop.example>",
        "to": "Kim <Kim@mail.example>",
        "cc": ["bo@mail.example"],
        "bcc": [],
        "replyTo": [],
        "subject": "Hello",
        "body": "<p>Hi</p>",
        "text": "Hi",
        "returnPath": None,
        "messageId": None,
        "headers": {},
        "attachments": [{"filename": "a.txt", "contentType": "text/plain", "contentId": None, "size": 2}],
        "provider": None,
        "fallback": None,
        "template": None,
        "locale": None,
        "variables": None,
        "marketing": False,
        "subscriber": None,
        "topic": None,
    }


def test_jobs_are_found_by_any_spelling_of_a_recipient(api, server):
    job_id = api.send_email(bcc="Kim <KIM+News@Mail.Example>")["jobId"]
    api.send_email(to="kim+bills@mail.example")

    found = api.get("/notifications/jobs?recipient=kim%2Bnews@mail.example").data["data"]

    assert [job["id"] for job in found] == [job_id]


@pytest.mark.parametrize(
    ("text", "destination"),
    [("providers", "providers"), ("resend, smtp", "RESEND,SMTP"), ("SMTP,SMTP", None), ("https://a.example", None)],
)
def test_a_destination_is_named_by_its_providers(api, text, destination):
    reply = api.post("/pauses", {"channel": "email", "destination": text})

    assert (reply.data["destination"] if reply.status_code == 201 else None) == destination
