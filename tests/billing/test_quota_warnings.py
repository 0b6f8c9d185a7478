from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone

from billing.quota_warnings import warn_of_quotas
from tenants.keys import clear_caches
from tenants.lifecycle import platform
from tenants.models import Tenant, Usage, User

pytestmark = pytest.mark.both_setups

NEARLY, SPENT = "Acme has used 80% of its quota", "Acme has used all of its quota"


@pytest.fixture
def set_quota(tenant):
    def set_quota(jobs):
        Tenant.objects.filter(id=tenant.id).update(jobs_per_month=jobs)
        clear_caches()

    set_quota(10)
    return set_quota


@pytest.fixture
def after_sending(api, pages, set_quota, receiver, settings, mailoutbox):
    """Send that many jobs, and return the subjects of the emails that follow."""
    settings.EMAIL_BACKEND = "django.core.mail.backends.locmem.EmailBackend"

    def after_sending(count):
        mailoutbox.clear()
        for _ in range(count):
            api.send_webhook(url=receiver.url)
        list(warn_of_quotas())
        return [mail.subject for mail in mailoutbox]

    return after_sending


def test_owners_hear_once_at_80_percent_and_once_at_100(after_sending):
    assert [after_sending(count) for count in (7, 1, 1, 1, 0)] == [[], [NEARLY], [], [SPENT], []]


def test_a_burst_past_both_marks_is_one_email_and_members_get_none(after_sending, make_pages, mailoutbox):
    make_pages("member@example.com", role="member")

    assert after_sending(10) == [SPENT]
    assert mailoutbox[0].to == ["owner@example.com"]
    assert "10 of its 10 jobs" in mailoutbox[0].body
    assert "ask the operator" in mailoutbox[0].body


def test_a_new_period_is_warned_of_again(after_sending, tenant):
    after_sending(10)
    Usage.objects.filter(tenant=tenant).update(period_end=timezone.now() - timedelta(seconds=1))

    assert [after_sending(0), after_sending(10)] == [[], [SPENT]]


def test_a_quota_that_the_operator_reset_is_warned_of_again(after_sending, tenant):
    after_sending(10)
    operator = Client()
    operator.force_login(User.objects.create_superuser("ops@example.com"))
    operator.post("/admin/tenants/tenant/", {"action": "reset_usage", "_selected_action": tenant.id})

    assert after_sending(10) == [SPENT]


def test_a_larger_quota_has_warnings_of_its_own(after_sending, set_quota):
    after_sending(10)
    set_quota(20)

    assert [after_sending(count) for count in (0, 6, 4)] == [[], [NEARLY], [SPENT]]


def test_a_smaller_quota_says_once_that_it_is_spent(after_sending, set_quota):
    after_sending(8)
    set_quota(5)
    assert after_sending(0) == [SPENT]

    set_quota(4)

    assert after_sending(0) == []


def test_a_running_worker_sends_the_warning(api, pages, set_quota, receiver, worker, make_api, smtp, wait_until):
    platform_api = make_api(tenant=platform())
    platform_api.post("/providers", smtp.provider)
    platform_api.put("/sender", {"from": "mail@platform.example"})
    set_quota(1)
    api.send_webhook(url=receiver.url)

    worker.start()

    wait_until(lambda: smtp.received)
    assert smtp.received[0].message["Subject"] == SPENT
