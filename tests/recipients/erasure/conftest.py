import pytest
from django.db import connection


@pytest.fixture
def server(api, smtp):
    assert api.post("/providers", smtp.provider).status_code == 201
    assert api.put("/sender", {"from": "billing@shop.example"}).status_code == 200
    return smtp


@pytest.fixture
def erase(api):
    def erase(email="Ada@Example.com"):
        reply = api.post("/erasures", {"email": email})
        assert reply.status_code == 200, reply
        return reply.data

    return erase


@pytest.fixture
def tables_with():
    def text_of(value):
        return str(bytes(value) if isinstance(value, memoryview) else value).lower()

    def tables_with(text):
        found = set()
        with connection.cursor() as cursor:
            for table in connection.introspection.table_names():
                cursor.execute(f"SELECT * FROM {table}")
                found |= {table for row in cursor.fetchall() if any(text in text_of(value) for value in row)}
        return found

    return tables_with
