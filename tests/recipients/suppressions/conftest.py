import pytest
from django.test import Client


@pytest.fixture
def upload(api):
    def upload(content, query="", client=api):
        return client.post(f"/suppressions/import{query}", raw=content, headers={"Content-Type": "text/csv"})

    return upload


@pytest.fixture
def export(api):
    def export(client=api):
        reply = Client().get("/api/v1/suppressions/export", headers={"X-API-Key": client.key})
        assert (reply.status_code, reply["Content-Type"]) == (200, "text/csv; charset=utf-8")
        return b"".join(reply.streaming_content).decode()

    return export
