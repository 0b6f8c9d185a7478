"""Slack's, Discord's and Teams' incoming webhooks. Each fake reads a message as its service would show it."""

import json
import math
import re
import secrets
import threading
from collections import defaultdict
from dataclasses import dataclass, field
from urllib.parse import parse_qs, urlsplit

import pytest
from django.utils import timezone

from tests.support.receiver import Receiver, Reply
from tests.support.vendors.base import Refuse, answer


@dataclass
class Post:
    """What a reader sees. `links` are (label, URL), and `markup` is all that mentioned someone or was formatted."""

    text: str = ""
    links: list = field(default_factory=list)
    markup: list = field(default_factory=list)
    target: str = ""


class FakeChat:
    """`limits` are (count, seconds) for each room. `trouble` has the reply that a room gives to every post."""

    def __init__(self):
        self.server = Receiver()
        self.server.respond = self.respond
        self.requests, self.posts = self.server.received, []
        self.rooms, self.trouble, self.times = set(), {}, defaultdict(list)
        self.lock = threading.Lock()

    def add_room(self, host="127.0.0.1"):
        """Return a new room's URL. Any other host needs a resolver that leads to this machine."""
        self.rooms.add(target := self.new_target())
        return f"http://{host}:{self.server.port}{target}"

    def reply_at(self, url, reply):
        self.trouble[urlsplit(url).path] = reply

    def texts(self):
        return [post.text for post in self.posts]

    def respond(self, request):
        path = urlsplit(request.target).path
        if trouble := self.trouble.get(path):
            return trouble(request) if callable(trouble) else trouble
        try:
            self.check_room(request.target)
            self.count(path)
            if request.method != "POST" or request.headers.get_content_type() != "application/json":
                raise Refuse(self.invalid)
            post = self.read(request.json())
        except (ValueError, KeyError, TypeError):
            return self.invalid
        except Refuse as refusal:
            return refusal.reply
        post.target = request.target
        self.posts.append(post)
        return self.accepted(request)

    def count(self, path):
        with self.lock:
            now = timezone.now().timestamp()  # So that it follows a simulation's clock.
            for count, seconds in self.limits:
                if len(recent := [at for at in self.times[path] if at > now - seconds]) >= count:
                    raise Refuse(self.too_many(recent[0] + seconds - now))
            self.times[path].append(now)


class FakeSlack(FakeChat):
    name, host = "slack", "hooks.slack.com"
    limits = ((5, 3), (60, 60))
    invalid, gone = Reply(400, body="invalid_payload"), Reply(410, body="channel_is_archived")
    TOKEN = re.compile(r"<(?P<tag>[^<>]*)>|(?P<url>https?://[^\s<>]+)|(?P<style>[*_~`])|&\w+;|.", re.DOTALL)

    def new_target(self):
        return f"/services/T0AB12CD3/B0EF45GH6{secrets.token_hex(2)}/{secrets.token_hex(12)}"

    def check_room(self, target):
        if urlsplit(target).path not in self.rooms:
            raise Refuse(Reply(404, body="no_service"))

    def too_many(self, seconds):
        return Reply(429, {"Retry-After": math.ceil(seconds)}, "rate_limited")

    def accepted(self, request):
        return Reply(200, body="ok")

    def read(self, body):
        if not (text := body.get("text", "")).strip():
            raise Refuse(Reply(400, body="no_text"))
        if len(text) > 4000:
            raise Refuse(self.invalid)
        post = Post(markup=re.findall(r"@\w+", text) if body.get("link_names") or body.get("parse") == "full" else [])
        for token in self.TOKEN.finditer(text):
            if token["tag"] is not None or (token["style"] and body.get("mrkdwn", True)):
                post.markup.append(token[0])
                continue
            shown = token[0].replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
            post.text += shown
            post.links += [(shown, shown)] if token["url"] else []
        return post


class FakeDiscord(FakeChat):
    name, host = "discord", "discord.com"
    limits = ((5, 2), (30, 60))
    invalid = answer(400, {"message": "Invalid Form Body", "code": 50035})
    gone = answer(404, {"message": "Unknown Webhook", "code": 10015})
    TOKEN = re.compile(
        r"""
        \\(?P<escaped>[^0-9A-Za-z\s])
        | <(?P<bracketed>[^:\s<>]+:/[^\s>]+)>
        | (?P<url>https?://[^\s<]+[^<.,:;"')\]\s])
        | (?P<markup>
            \[[^\]]*\]\( | <[@#:ta/][^>]*> | @everyone | @here | [*_`] | ~~ | \|\| | :\w+:
            | ^[ ]*(?:\#{1,3}|-\#|>|>>>|-|\d+\.)[ ]
        )
        | .
        """,
        re.VERBOSE | re.DOTALL | re.MULTILINE,
    )

    def new_target(self):
        return f"/api/webhooks/{10**18 + secrets.randbelow(10**17)}/{secrets.token_hex(34)}"

    def check_room(self, target):
        path = urlsplit(target).path
        if path not in self.rooms:
            is_known = any(room.startswith(path.rpartition("/")[0]) for room in self.rooms)
            raise Refuse(answer(401, {"message": "Invalid Webhook Token", "code": 50027}) if is_known else self.gone)

    def too_many(self, seconds):
        return answer(429, {"message": "You are being rate limited.", "retry_after": seconds, "global": False})

    def accepted(self, request):
        url = urlsplit(request.target)
        if parse_qs(url.query).get("wait") != ["true"]:
            return Reply(204)
        message = {"id": str(10**18 + len(self.posts)), "content": request.json()["content"]}
        return answer(200, message | {"webhook_id": url.path.split("/")[3]})

    def read(self, body):
        if not body["content"].strip() or len(body["content"]) > 2000:
            raise Refuse(self.invalid)
        may_ping = body.get("allowed_mentions") != {"parse": []}  # Then even an escaped mention does.
        post = Post(markup=re.findall("@everyone|@here", body["content"]) if may_ping else [])
        for token in self.TOKEN.finditer(body["content"]):
            if token["markup"]:
                post.markup.append(token[0])
            elif url := token["bracketed"] or token["url"]:
                post.text += url
                post.links.append((url, url))
            else:
                post.text += token["escaped"] or token[0]
        return post


class FakeTeams(FakeChat):
    name, host = "teams", "default0a1b.2c.environment.api.powerplatform.com"
    limits = ((4, 1),)
    invalid = answer(400, {"error": {"code": "InvalidRequestContent", "message": "The content is not valid."}})
    gone = answer(404, {"error": {"code": "WorkflowNotFound", "message": "The workflow could not be found."}})
    MARKUP = re.compile(r"\{\{(?:DATE|TIME)\(.*?\)\}\}|\$\{.*?\}|<at>.*?</at>|\n", re.IGNORECASE)

    def new_target(self):
        query = f"api-version=1&sp=%2Ftriggers%2Fmanual%2Frun&sv=1.0&sig={secrets.token_hex(21)}"
        return (
            f"/powerautomate/automations/direct/workflows/{secrets.token_hex(16)}/triggers/manual/paths/invoke?{query}"
        )

    def check_room(self, target):
        if target not in self.rooms:
            raise Refuse(answer(401, {"error": {"code": "AuthorizationFailed", "message": "The signature is wrong."}}))

    def too_many(self, seconds):
        return Reply(429, {"Retry-After": math.ceil(seconds)})

    def accepted(self, request):
        if len(request.body) >= 24_000:
            self.posts.pop()  # The flow fails after it has answered.
        return Reply(202)

    def read(self, body):
        [attachment] = body["attachments"]
        card, post, lines = attachment["content"], Post(), []
        kinds = body["type"], attachment["contentType"], card["type"], card["version"]
        if kinds != ("message", "application/vnd.microsoft.card.adaptive", "AdaptiveCard", "1.4"):
            raise Refuse(self.invalid)
        for block in card["body"]:
            if block["type"] != "RichTextBlock":
                post.markup.append(json.dumps(block))
            for run in block["inlines"]:
                post.markup += self.MARKUP.findall(run["text"])
                post.links += [(run["text"], run["selectAction"]["url"])] if "selectAction" in run else []
            if line := "".join(run["text"] for run in block["inlines"]):  # An empty block takes no room.
                lines.append(line.strip("\xa0"))
        post.text = "\n".join(lines)
        return post


FAKE_CHATS = {fake.name: fake for fake in (FakeSlack, FakeDiscord, FakeTeams)}


@pytest.fixture
def make_chat(receivers):
    def make_chat(name):
        fake = FAKE_CHATS[name]()
        receivers.append(fake.server)
        return fake

    return make_chat


@pytest.fixture(params=FAKE_CHATS)
def any_chat(request, make_chat):
    return make_chat(request.param)
