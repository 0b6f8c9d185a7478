import pytest


@pytest.fixture
def save(api):
    def save(html="<p>Hello, {{ name }}.</p>", subject="Hi", name="welcome", **parts):
        reply = api.put(f"/templates/{name}", {"subject": subject, "html": html, **parts})
        assert reply.status_code == 200, reply
        return reply.data

    return save


@pytest.fixture
def post_email():
    def post_email(client, **fields):
        return client.post("/notifications/email", {"to": "ada@example.com", "template": "welcome", **fields})

    return post_email
