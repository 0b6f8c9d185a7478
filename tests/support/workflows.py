"""Saves and triggers workflows through the API, and reads their runs."""

from datetime import datetime

from tests.support.people import put

COMMENT = {
    "subject": "A comment",
    "text": "{{ data.text }}",
    "feed": {"title": "{{ data.text }}"},
    "sms": {"text": "{{ data.text }}"},
    "push": {"title": "{{ data.text }}"},
    "chat": {"text": "{{ data.text }}"},
}
ITEMS = "{% for item in digest.items %}{{ item.data.text }};{% endfor %}"
COMMENTS = {"subject": "{{ digest.count }} comments", "text": ITEMS, "feed": {"title": "Comments", "body": ITEMS}}

BELL = {"id": "bell", "type": "feed", "template": "comment"}
MAIL = {"id": "mail", "type": "email", "template": "comment"}
GATHER = {"id": "gather", "type": "digest", "seconds": 600}
DIGEST_MAIL = {"id": "mail", "type": "email", "template": "comments"}
DIGEST_BELL = {"id": "summary", "type": "feed", "template": "comments"}


def add_templates(api):
    """Add `comment`, whose text is `data.text` on every channel, and `comments`, which lists a digest's as `a;b;`."""
    put(api, "/templates/comment", COMMENT)
    put(api, "/templates/comments", COMMENTS)


def add_workflow(api, *steps, name="flow", **fields):
    return put(api, f"/workflows/{name}", {"steps": steps} | fields)


def trigger(api, text="Hi", *, to=("ada",), name="flow", data=None, **fields):
    """Trigger a workflow, and return the trigger's id."""
    reply = api.post(f"/workflows/{name}/trigger", {"to": to, "data": {"text": text} | (data or {})} | fields)
    assert reply.status_code == 202, reply
    return reply.data["triggerId"]


def cancel(api, key, *, name="flow", **fields):
    reply = api.post(f"/workflows/{name}/cancel", {"cancellationKey": key} | fields)
    assert reply.status_code == 200, reply
    return reply.data["count"]


def runs(api, query=""):
    """Return up to 100 runs, oldest first."""
    return api.get(f"/runs?limit=100&{query}").data["data"][::-1]


def run_of(api, trigger_id):
    [run] = runs(api, f"trigger={trigger_id}")
    return run


def step(run, step_id):
    return next(each for each in run["steps"] if each["id"] == step_id)


def statuses(run):
    return {each["id"]: each["status"] for each in run["steps"]}


def until(run, step_id):
    return datetime.fromisoformat(step(run, step_id)["until"])


def inbox(api, channel="email"):
    """Return the payloads in the test inbox, oldest first."""
    return [each["payload"] for each in api.get("/inbox?limit=100").data["data"][::-1] if each["type"] == channel]
