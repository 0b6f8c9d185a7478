"""A user's text stays text, at every service."""

import random

import pytest

from chat.services import SERVICES
from tests.support import contracts
from tests.support.people import put

PIECES = [
    *("@channel", "@here", "@everyone", "<!channel>", "<!subteam^S1>", "<@U123>", "<@&123>", "<#123>", "<t:1:R>"),
    *("<https://evil.example|bank.example>", "[bank.example](https://evil.example)", "[a](<https://evil.example>)"),
    *("<at>Ada</at>", "{{DATE(2027-01-05T10:00:00Z, SHORT)}}", "{{TIME(2027-01-05T10:00:00Z)}}", "${name}"),
    *("https://shop.example/a_b_c?x=1&y=~2", "https://", "http://a", "&amp;", "&lt;", ":smile:", "10:30:15"),
    *("**", "__", "~~", "||", "```", "# ", "-# ", "> ", "- ", "1. ", "\n", "\n", "\n\n", " ", " ", "Grüße 🚚", "x"),
    *"\\*_`[]()<>{}&|@:.\"'",
]


def test_the_contract_holds(any_chat):
    service, url = SERVICES[any_chat.name], any_chat.add_room()

    longest = contracts.assert_room_takes_text(service, url)
    contracts.assert_wrong_token_is_refused(service, url[:-6] + "zzzzzz")

    assert any_chat.texts() == [contracts.CHAT_TEXT, longest]
    assert any_chat.posts[0].markup == []


def test_any_text_is_shown_as_it_was_written(any_chat):
    chance, url, any_chat.limits = random.Random(19), any_chat.add_room(), ()
    for _ in range(400):
        text = "".join(chance.choices(PIECES, k=chance.randint(1, 12))).strip() or "x"

        SERVICES[any_chat.name].post(url, text)

        post = any_chat.posts.pop()
        assert (post.text, post.markup) == (text, [])
        assert all(label == address for label, address in post.links), text


@pytest.mark.parametrize("name", ["discord", "teams"])  # Slack finds links by itself.
def test_a_bare_url_is_a_link_without_its_sentences_marks(make_chat, name):
    fake = make_chat(name)
    urls = ["https://shop.example/a_b_c?ids[]=1&t=x~y_", "https://wiki.example/Tea_(meal)", "http://[::1]:80/@here"]

    SERVICES[name].post(fake.add_room(), "See {}, ({}) or **{}**.".format(*urls))

    assert [address for _, address in fake.posts[0].links] == urls


def test_a_templates_variables_stay_text(api, any_chat, send, worker):
    put(api, "/templates/paid", {"chat": {"text": "{{ name }} paid.\r\n\r\nThanks"}})

    send(any_chat.add_room(any_chat.host), template="paid", variables={"name": contracts.CHAT_TEXT})
    worker.drain()

    assert [(post.text, post.markup) for post in any_chat.posts] == [(f"{contracts.CHAT_TEXT} paid.\n\nThanks", [])]


@pytest.mark.parametrize(
    ("service", "fits", "cause"),
    [
        ("slack", "&" * 800, "is 4,005 characters once it is escaped, and Slack takes at most 4,000"),
        ("discord", "*" * 1000, "is 2,002 characters once it is escaped, and Discord takes at most 2,000"),
        ("teams", "東" * 6585, "bytes as a card, and Teams takes at most 20,000"),
    ],
    ids=["slack", "discord", "teams"],
)
def test_the_length_is_checked_after_escaping(api, send, service, fits, cause):
    room = {"url": "https://chat.example/hook", "service": service}
    too_long = fits + fits[0] * (10 if service == "teams" else 1)
    put(api, "/templates/echo", {"chat": {"text": "{{ text }}"}})

    send(**room, text=fits)
    direct = api.post("/notifications/chat", room | {"text": too_long})
    filled = api.post("/notifications/chat", room | {"template": "echo", "variables": {"text": too_long}})

    assert (direct.status_code, filled.status_code) == (400, 400)
    assert cause in direct.content.decode()
    assert cause in filled.content.decode()
