import pytest

from tests.support.people import add_subscriber, put

COMMENT = {
    "sms": {"text": "{{ who }} replied"},
    "feed": {"title": "{{ who }} replied to {{ subscriber.name }}", "url": "/threads/{{ thread }}"},
    "locales": {"de": {"feed": {"title": "{{ who }} hat geantwortet"}}},
}
SEND = {"subscriber": "ada", "template": "comment", "variables": {"who": "<Kim>", "thread": 7}}


@pytest.fixture
def payload(api, test_api):
    put(api, "/templates/comment", COMMENT)
    add_subscriber(api, name="Ada", phone="+447400123456")

    def payload(channel, **fields):
        return test_api.job(test_api.post(f"/notifications/{channel}", SEND | fields).data["jobId"])["payload"]

    return payload


def test_a_template_needs_only_one_channels_parts(api, payload):
    stored = api.get("/templates/comment").data

    assert {name: stored[name] for name in COMMENT} == COMMENT
    assert (stored["subject"], "push" in stored, stored["variables"]) == ("", False, ["subscriber", "thread", "who"])


def test_each_channel_renders_its_own_parts_as_text_in_the_readers_language(api, payload):
    assert payload("feed")["title"] == "<Kim> replied to Ada"

    api.patch("/subscribers/ada", {"locale": "de-AT"})

    assert (payload("feed")["title"], payload("feed")["url"]) == ("<Kim> hat geantwortet", "/threads/7")
    assert payload("sms", variables={"who": "Kim"})["text"] == "Kim replied"


@pytest.mark.parametrize(
    ("channel", "fields", "error"),
    [
        ("email", {}, "template: comment has no email part"),
        ("feed", {"variables": {"who": "Kim"}}, "variables.thread: is missing or null"),
        ("feed", {"variables": {"who": "Kim", "thread": "a b"}}, "template: once it is filled in, its feed.url must"),
        ("feed", {"title": "Hi"}, "title: comes from the template"),
        ("sms", {"variables": {"who": "x" * 2000}}, "template: once it is filled in, its sms.text must be at most"),
        ("sms", {"template": None, "variables": None}, "text: is required, unless template is given"),
    ],
)
def test_a_message_that_cannot_be_made_is_refused(test_api, payload, channel, fields, error):
    assert test_api.post(f"/notifications/{channel}", SEND | fields).body["error"].startswith(error)


@pytest.mark.parametrize(
    ("template", "field"),
    [
        ({"sms": {"text": " "}}, "subject"),
        ({"sms": {"text": "Hi"}, "html": "Hi"}, "subject"),
        ({"sms": {"text": "{{ open"}}, "sms.text"),
        ({"sms": {"text": "{{ unsubscribe_url }}"}}, "sms.text"),
        ({"push": {"url": "/inbox"}}, "push"),
        ({"sms": {"text": "Hi"}, "locales": {"de": {"chat": {"text": "Hallo"}}}}, "locales.de.chat"),
    ],
)
def test_a_template_that_cannot_work_is_refused(api, template, field):
    assert api.put("/templates/bad", template).body["details"][0]["field"] == field
