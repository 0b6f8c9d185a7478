import socket
from datetime import timedelta

import pytest
from django.utils import timezone

from emails.models import Domain, Registration
from providers.base import ADAPTERS
from providers.models import Provider

pytestmark = pytest.mark.both_setups


def test_a_domain_added_in_an_outage_is_registered_later(connect, add, show, vendor, worker, make_due, wait_until):
    connect(vendor.provider)
    vendor.down = True
    assert add()["providers"][0]["problem"]

    vendor.down = False
    make_due()
    worker.start()

    wait_until(lambda: show()["providers"][0]["records"])
    assert show()["providers"][0]["problem"] is None


@pytest.mark.parametrize(
    ("age", "published", "wait"),
    [
        (timedelta(), False, timedelta(seconds=30)),
        (timedelta(hours=1), False, timedelta(minutes=15)),
        (timedelta(days=30), False, timedelta(hours=6)),
        (timedelta(), True, timedelta(days=1)),
    ],
)
def test_checks_grow_rarer(connect, add, show, sendgrid, worker, make_due, wait_until, age, published, wait):
    connect(sendgrid.provider)
    add()
    if published:
        sendgrid.publish_dns("shop.example")
    start = timezone.now()
    Domain.objects.update(created_at=start - age)
    Provider.objects.update(changed_at=start - age)
    make_due()

    worker.start()

    checked = wait_until(Registration.objects.filter(checked_at__gt=start).first)
    assert checked.due_at - checked.checked_at == pytest.approx(wait, abs=timedelta(seconds=10))
    assert show()["status"] == ("verified" if published else "pending")


def test_a_hanging_provider_holds_up_no_other(
    connect, add, show, make_api, sendgrid, resend, worker, make_due, wait_until, settings
):
    for number in range(18):
        other = make_api()
        connect(resend.provider, api=other)
        add(f"other{number}.example", api=other)
    make_due()
    connect(sendgrid.provider)
    add()
    sendgrid.publish_dns("shop.example")
    Registration.objects.filter(provider__type="SENDGRID").update(due_at=timezone.now())

    with socket.create_server(("127.0.0.1", 0)) as silent:
        ADAPTERS["RESEND"].url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        worker.start()

        wait_until(lambda: show()["status"] == "verified")
        assert not Registration.objects.exclude(problem="").exists()  # None of the others has ended yet.
