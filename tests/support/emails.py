"""Fixtures for sending through an SMTP server, which the tests of providers and of email share."""

import pytest

SENDER = "Shop <billing@shop.example>"


@pytest.fixture
def set_up(api):
    """Return a function that gives the tenant an SMTP server and a default sender."""

    def set_up(server):
        assert (reply := api.post("/providers", server.provider)).status_code == 201, reply
        assert api.put("/sender", {"from": SENDER}).status_code == 200
        return server

    return set_up


@pytest.fixture
def server(set_up, smtp):
    return set_up(smtp)


@pytest.fixture
def deliver(api, worker):
    """Return a function that sends an email, lets the worker finish with it, and returns its job."""

    def deliver(**fields):
        job_id = api.send_email(**fields)["jobId"]
        worker.drain()
        return api.job(job_id)

    return deliver


@pytest.fixture
def post_email():
    def post_email(client, **fields):
        return client.post("/notifications/email", {"to": "ada@example.com", "subject": "Hi", "body": "Hi", **fields})

    return post_email
