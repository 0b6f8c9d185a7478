import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from billing import actions
from billing.models import PaymentEvent
from notifykit.core.errors import Unavailable
from tests.support.receiver import Reply

pytestmark = pytest.mark.both_setups


@pytest.mark.parametrize("seed", range(8))
def test_shuffled_repeated_and_dropped_events_end_in_the_same_state(shop, gateway, clock, seed):
    chance, backlog = random.Random(seed), []

    def deliver_some():
        backlog.extend(event for event in gateway.events for _ in range(chance.choice([0, 0, 1, 2])))
        gateway.events.clear()
        chance.shuffle(backlog)
        for _ in range(chance.randint(0, len(backlog))):
            shop.receive_events(gateway, backlog.pop())

    gateway.pay(shop.checkout(gateway))
    deliver_some()
    renewals, ending = chance.randint(0, 2), ["nothing", "failure", "refund", "cancellation"][seed % 4]
    for _ in range(renewals):
        gateway.reach_period_end()
        gateway.renew()
        deliver_some()
    if ending == "failure":
        gateway.reach_period_end()
        gateway.fail_renewal()
    elif ending == "refund":
        gateway.refund()
    elif ending == "cancellation":
        actions.cancel(shop.tenant)
    deliver_some()
    clock.advance(hours=2)
    shop.run_reconciler()
    shop.use(9)
    shop.receive_events(gateway, *backlog)

    state = {"nothing": "active", "failure": "grace", "refund": "free", "cancellation": "cancelling"}[ending]
    assert shop.status == ("free" if ending == "refund" else "indie", state)
    assert (len(shop.payments), shop.used) == (renewals + 1, 9)
    assert len(gateway.billing()) == (ending in ("nothing", "failure"))


OUTAGES = [
    Reply(503),
    Reply(429),
    Reply(401, body='{"status":false,"error":"Unauthorized"}'),
    Reply(404, body='{"detail":"Not Found"}'),
    Reply(200, body="<html>"),
    Reply(200, body='{"status":true,"data":[],"meta":{"pageCount":0},"items":[],"pagination":{"max_page":0}}'),
]


def test_a_gateway_that_is_down_downgrades_nobody_and_its_events_wait(shop, gateway, clock):
    shop.buy(gateway)
    gateway.reach_period_end()
    gateway.renew()
    clock.advance(days=10)
    for gateway.outage in OUTAGES:
        with pytest.raises(Unavailable):
            actions.reconcile(shop.tenant)
        shop.receive_events(gateway)
        assert shop.status == ("indie", "active")
    assert PaymentEvent.objects.filter(handled_at=None).exclude(problem="").exists()

    gateway.outage = None
    clock.advance(minutes=3)
    shop.receive_events(gateway)
    assert (len(shop.payments), PaymentEvent.objects.filter(handled_at=None).count()) == (2, 0)


def test_one_gateways_outage_does_not_hold_up_the_other(shop, paystack, polar):
    shop.checkout(paystack)
    paystack.outage = Reply(503)
    shop.buy(polar)

    assert shop.status == ("indie", "active")


def test_a_slow_reconcile_neither_blocks_nor_overwrites_a_later_one(shop, gateway):
    shop.buy(gateway)
    holding, go_on = threading.Event(), threading.Event()

    def hold_the_first_reply(request):
        reply = gateway.respond(request)
        if not holding.is_set():
            holding.set()
            go_on.wait(20)
        return reply

    def slow_reconcile():
        try:
            actions.reconcile(shop.tenant)
        finally:
            connection.close()

    gateway.receiver.respond = hold_the_first_reply
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(slow_reconcile)
        assert holding.wait(20)
        actions.cancel(shop.tenant)
        assert not slow.done()
        go_on.set()
        slow.result()

    assert shop.status == ("indie", "cancelling")
