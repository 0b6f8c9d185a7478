"""A subscriber's side of the feed: their client, and their stream over a real socket."""

import json
from http.client import HTTPConnection
from urllib.parse import urlsplit

from tests.support.client import Api


class Reader(Api):
    """A client with a subscriber's token."""

    def __init__(self, api, subscriber_id="ada", **fields):
        super().__init__(None, url=api.url)
        self.token = api.post(f"/subscribers/{subscriber_id}/token", fields).data["token"]

    def request(self, method, path, json=None, raw=None, headers=None):
        return super().request(method, path, json, raw, {"Authorization": f"Bearer {self.token}"} | (headers or {}))

    def items(self, query=""):
        return self.get(f"/me/feed?{query}").data["data"]

    def titles(self, query=""):
        return [item["title"] for item in self.items(query)]


class EventStream:
    def __init__(self, url, token, *, in_query=False):
        self.connection = HTTPConnection(urlsplit(url).netloc, timeout=20)
        if in_query:
            self.connection.request("GET", f"/api/v1/me/stream?token={token}")
        else:
            self.connection.request("GET", "/api/v1/me/stream", headers={"Authorization": f"Bearer {token}"})
        self.reply = self.connection.getresponse()

    def next(self):
        """Return the data of the next event, or None once the stream has ended."""
        while line := self.reply.readline():
            if line.startswith(b"data: "):
                return json.loads(line.removeprefix(b"data: "))
        return None

    def close(self):
        self.reply.close()
        self.connection.close()


def post(api, subscriber="ada", **fields):
    """Send an item, and return its job's id."""
    usual = {} if "template" in fields else {"title": "Hi"}
    reply = api.post("/notifications/feed", {"subscriber": subscriber} | usual | fields)
    assert reply.status_code == 202, reply
    return reply.data["jobId"]
