"""The SMS providers' contract, as far as their replies show it. Each run pays for one segment at each."""

from uuid import uuid4

import pytest

from jobs.outcomes import AccountFault
from notifykit.core.api.fields import validated
from ops.management.commands.provider import is_hidden, snake_case
from providers.base import ADAPTERS, SendIds
from sms.message import Sms
from tests.live.keys import spoiled
from tests.live.services import SMS_PROVIDERS, for_each
from tests.support import contracts


@pytest.fixture
def given(service):
    values = {name: service.read(snake_case(name).upper()) for name in ADAPTERS[service.type].fields}
    return {name: value for name, value in values.items() if value}


@for_each(SMS_PROVIDERS)
def test_a_wrong_key_is_blamed_on_the_account(api, service, given):
    adapter = ADAPTERS[service.type]
    name = next(name for name in given if is_hidden(adapter.fields[name]))
    wrong = given | {name: spoiled(given[name])}

    contracts.assert_key_is_refused(api, {"type": service.type, **wrong})
    sms = Sms(service.read("TO"), "NotifyKit's live tests")
    outcome = adapter.send(validated(adapter.schema, wrong), sms, SendIds(uuid4(), uuid4())).outcome
    assert (type(outcome), outcome.code) == (AccountFault, "provider_refused"), outcome


@for_each(SMS_PROVIDERS)
def test_the_key_and_then_a_text_are_accepted(api, worker, service, given):
    added = api.post("/providers", {"type": service.type, **given})
    assert added.status_code == 201, added

    sent = api.post("/notifications/sms", {"to": service.read("TO"), "text": contracts.TEXT, "atMostOnce": True})
    worker.drain(timeout=60)

    job = api.job(sent.data["jobId"])
    assert job["status"] == "completed", [log["errorMessage"] for log in job["deliveryLogs"]]
    assert job["deliveryLogs"][-1]["providerMessageId"]
