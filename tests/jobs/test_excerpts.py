import json
from urllib.parse import quote

import pytest

from jobs.excerpts import EXCERPT_BYTES, excerpt
from tests.support.receiver import Reply

TOKEN = "k3y/Zq81+mW0x=="


def test_a_receiver_that_echoes_our_headers_puts_no_secret_in_the_log(api, receiver, worker):
    receiver.respond = lambda request: Reply(
        302, {"Location": f"/login?as={quote(request.headers['Authorization'])}"}, f"You sent {request.headers}"
    )

    job_id = api.send_webhook(url=receiver.url, headers={"Authorization": f"Bearer {TOKEN}"})["jobId"]
    worker.drain()

    shown = json.dumps(api.job(job_id))
    assert "Authorization: ********" in shown
    assert "/login?as=********" in shown
    assert "Zq81" not in shown


@pytest.mark.parametrize(
    ("path", "reply", "shown"),
    [
        ("/hooks/catch/12/ab3dz", "Cannot POST /hooks/catch/12/ab3dz", "Cannot POST /********"),
        ("/services/Zq81mW0xZq81mW0x", "services: no token Zq81mW0xZq81mW0x", "services: no token ********"),
        ("/in?sig=Zq81%2BmW0xZq81", "bad Zq81+mW0xZq81 in /in", "bad ******** in /in"),
        ("/", "see /docs", "see /docs"),
    ],
)
def test_a_token_in_the_url_is_masked_where_the_receiver_quotes_it(api, receiver, worker, path, reply, shown):
    receiver.reply_with(Reply(308, {"Location": reply}, reply))

    job_id = api.send_webhook(url=receiver.url + path)["jobId"]
    worker.drain()

    job = api.job(job_id)
    assert job["deliveryLogs"][0]["response"] == shown
    assert f"pointing to {shown}." in job["errorMessage"]


@pytest.mark.parametrize(
    ("value", "reply", "shown"),
    [
        (f"Bearer {TOKEN}", f"unknown token {TOKEN}.", "unknown token ********."),
        (TOKEN, r'{"key":"k3y\/Zq81+mW0x=="}', '{"key":"********"}'),
        (TOKEN, f"cut short: {TOKEN[:9]}", "cut short: ********"),
        ("a=first-cookie; b=second-cookie", "bad second-cookie", "bad ********"),
        ("Basic YWRhOmh1bnRlcjI=", "ada cannot use hunter2", "ada cannot use ********"),
        (TOKEN, "k3y/other is fine", "k3y/other is fine"),
        ("", "fine", "fine"),
    ],
)
def test_a_secret_is_masked_as_receivers_quote_it(value, reply, shown):
    assert excerpt(reply.encode(), hiding=[value]) == shown


@pytest.mark.parametrize("inside", [1, 3, 10])
def test_a_secret_that_the_cap_would_cut_in_two_is_masked(inside):
    padding = "." * (EXCERPT_BYTES - inside)

    shown = excerpt(f"{padding}{TOKEN} and more".encode(), hiding=[TOKEN])

    assert shown.rstrip("*") == padding
