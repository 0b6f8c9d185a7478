import pytest
from django.utils import timezone

from emails.models import Registration


@pytest.fixture
def connect(api):
    def connect(*bodies, api=api):
        for body in bodies:
            reply = api.post("/providers", body)
            assert reply.status_code == 201, reply

    return connect


@pytest.fixture
def add(api):
    def add(name="shop.example", api=api):
        reply = api.post("/domains", {"domain": name})
        assert reply.status_code == 201, reply
        return reply.data

    return add


@pytest.fixture
def show(api):
    return lambda name="shop.example": api.get(f"/domains/{name}").data


@pytest.fixture
def verify(api):
    return lambda name="shop.example": api.post(f"/domains/{name}/verify").data


@pytest.fixture
def make_due():
    return lambda: Registration.objects.update(due_at=timezone.now())
