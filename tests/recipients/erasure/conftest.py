import pytest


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
