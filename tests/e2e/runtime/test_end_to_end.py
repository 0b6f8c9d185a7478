import secrets

import pytest
from standardwebhooks import Webhook

from tests.support.leaks import is_readable_in, redis_traffic, stored_bytes
from tests.support.receiver import Reply

pytestmark = pytest.mark.both_setups


def test_real_processes_deliver_a_webhook_and_an_email_and_write_down_no_secret(
    deployment, receiver, make_receiver, make_smtp, production
):
    token, url_token, password = (secrets.token_hex(12) for _ in range(3))
    smtp, broken, slack = make_smtp(password=password), make_receiver(), make_receiver()
    receiver.reply_with(500, 200)
    broken.respond = lambda request: Reply(500, {}, f"Cannot POST {request.target}")
    webhook = {"headers": {"Authorization": f"Bearer {token}"}, "payload": {"order": 42}}

    with redis_traffic(deployment) as traffic:
        api = deployment.up(NOTIFYKIT_SLACK_WEBHOOK_URL=slack.url).create_tenant("Okafor & Lund")
        assert api.post("/providers", smtp.provider).body["success"]
        delivered = api.send_webhook(url=receiver.url, **webhook)["jobId"]
        failed = api.send_webhook(url=f"{broken.url}/services/{url_token}", **webhook)["jobId"]
        email = api.send_email(to="ada@example.com", subject="Your receipt", **{"from": "shop@example.com"})["jobId"]
        test_api = deployment.api(api.tenant["testApiKey"])
        test_api.send_email()
        test_api.wait_for(test_api.send_webhook(url=f"{receiver.url}?key={url_token}", **webhook)["jobId"])

        jobs = [api.wait_for(delivered), api.wait_for(failed, "failed"), api.wait_for(email)]
        [alert] = slack.wait_for(1)
        assert [process.stop() for process in deployment.processes] == [0] * len(deployment.processes)

    assert [job["attempts"] for job in jobs] == [2, 3, 1]
    for request in receiver.received:
        assert Webhook(api.tenant["signingSecret"]).verify(request.body, dict(request.headers)) == {"order": 42}
        assert request.headers["Authorization"] == f"Bearer {token}"
    assert [(sent.recipients, sent.message["Subject"]) for sent in smtp.received] == [
        (["ada@example.com"], "Your receipt")
    ]
    assert "Traceback" not in deployment.logs

    places = {
        "database": stored_bytes(deployment),
        "Redis": traffic,
        "logs": deployment.logs.encode(),
        "replies": repr(jobs).encode(),
        "Slack": alert.body,
    }
    known = {
        "API key": api.key.removeprefix("nh_"),
        "test API key": api.tenant["testApiKey"].removeprefix("nh_test_"),
        "signing secret": api.tenant["signingSecret"].removeprefix("whsec_"),
        "SMTP password": password,
        "header value": token,
    }
    # The search does find what is there.
    assert is_readable_in(places["database"], "Okafor & Lund")
    assert is_readable_in(places["Redis"], "notifykit:") == production
    assert [(name, place) for name in known for place in places if is_readable_in(places[place], known[name])] == []
    assert [place for place in places if is_readable_in(places[place], url_token)] == ["replies"]
