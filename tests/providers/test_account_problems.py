import pytest

from jobs.models import Alert
from providers.health import MAX_PROBLEMS
from providers.models import Provider
from tests.support.vendors import connect

pytestmark = pytest.mark.both_setups

FROM_SHOP = {"from": "hi@shop.example"}


def codes(api):
    return [problem["code"] for problem in api.get("/providers").data["data"][0]["problems"]]


def test_a_key_that_breaks_after_a_spent_quota_is_reported_too(api, resend, sendgrid, deliver, slack):
    slack.reply_with(500)  # So that the alerts stay to be counted.
    connect(api, resend).spend_quota()
    connect(api, sendgrid)
    deliver(**FROM_SHOP)
    assert codes(api) == ["quota_spent"]

    Provider.objects.update(held_until=None)
    resend.revoke_keys()
    deliver(**FROM_SHOP)

    assert codes(api) == ["provider_refused"]
    assert Alert.objects.filter(subject__contains="provider_refused").count() == 1


def test_many_refused_domains_do_not_hide_a_broken_key(api, resend, smtp, worker, deliver):
    connect(api, resend)
    api.post("/providers", smtp.provider)
    for number in range(MAX_PROBLEMS):
        api.send_email(**{"from": f"hi@shop{number}.example"})
    worker.drain()

    resend.revoke_keys()
    deliver(**FROM_SHOP)

    assert sorted(codes(api)) == ["domain_unverified"] * MAX_PROBLEMS + ["provider_refused"]
