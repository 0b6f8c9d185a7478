"""Sets up subscribers, topics and lists through the API."""


def put(api, path, fields):
    reply = api.put(path, fields)
    assert reply.status_code == 200, reply
    return reply.data


def add_subscriber(api, subscriber_id="ada", **fields):
    return put(api, f"/subscribers/{subscriber_id}", {"email": f"{subscriber_id}@example.com"} | fields)


def add_topic(api, key="comments", **fields):
    return put(api, f"/topics/{key}", {"name": key.title()} | fields)


def add_list(api, key, *members):
    put(api, f"/lists/{key}", {"name": key.title()})
    if members:
        reply = api.post(f"/lists/{key}/members", {"subscribers": members})
        assert reply.status_code == 200, reply


def choose(api, subscriber_id="ada", **preferences):
    reply = api.patch(f"/subscribers/{subscriber_id}/preferences", preferences)
    assert reply.status_code == 200, reply
    return reply.data


def changes(api, subscriber_id="ada"):
    """Return a subscriber's changes of preference, oldest first."""
    rows = api.get(f"/subscribers/{subscriber_id}/preferences/changes?limit=100").data["data"]
    return [(row["kind"], row["topic"], row["value"], row["source"]) for row in reversed(rows)]
