import pytest

from tests.support.people import add_subscriber
from tests.support.push import WEB_PUSH


@pytest.fixture
def public_key(api):
    reply = api.post("/providers", WEB_PUSH)
    assert reply.status_code == 201, reply
    return reply.data["credentials"]["publicKey"]


@pytest.fixture
def new_app(api, fcm):
    reply = api.post("/providers", fcm.provider)
    assert reply.status_code == 201, reply
    return fcm.install


@pytest.fixture
def new_browser(push_service, public_key):
    return lambda: push_service.subscribe(public_key)


@pytest.fixture(params=["new_app", "new_browser"])
def new_device(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def ada(api):
    add_subscriber(api, "ada")


@pytest.fixture
def statuses(api):
    """Return a function that returns a job's status, and then those of its devices."""

    def statuses(job_id, api=api):
        job = api.job(job_id)
        return [job["status"], *(recipient["status"] for recipient in job["recipients"])]

    return statuses


@pytest.fixture
def devices_of(api):
    return lambda subscriber: [device["id"] for device in api.get(f"/subscribers/{subscriber}/devices").data["data"]]
