import pytest

from billing import actions, chores
from jobs.models import Alert
from tenants.limits import current_usage
from tenants.models import Member, Tenant, Usage, User


class Shop:
    """A tenant on the free plan, and what its owner does."""

    def __init__(self, tenant):
        self.tenant = tenant
        self.form = {"email": "ada@shop.example", "return_url": "https://notify.example/back"}

    def checkout(self, gateway, plan="indie"):
        return actions.start_checkout(self.tenant, gateway.name, plan, **self.form)

    def buy(self, gateway, plan="indie", /, **changes):
        gateway.pay(self.checkout(gateway, plan), **changes)
        self.receive_events(gateway)

    def change(self, gateway, plan):
        if url := actions.change_plan(self.tenant, plan, **self.form):
            gateway.pay(url)
        self.receive_events(gateway)

    def receive_events(self, gateway, *events):
        gateway.deliver(*events)
        list(chores.handle_events())

    def run_reconciler(self):
        list(chores.reconcile_due())

    def use(self, count):
        Usage.objects.filter(tenant=self.tenant).update(used=count)

    @property
    def used(self):
        return current_usage(self.tenant).used

    @property
    def subscription(self):
        return actions.status_of(self.tenant)

    @property
    def status(self):
        return Tenant.objects.get(id=self.tenant.id).plan, self.subscription.state

    @property
    def payments(self):
        return [(payment.plan, payment.status) for payment in actions.past_payments(self.tenant)]


@pytest.fixture
def make_shop(make_tenant):
    return lambda: Shop(make_tenant("Ada & Co", "free"))


@pytest.fixture
def shop(make_shop):
    return make_shop()


@pytest.fixture
def mail(shop, settings, mailoutbox):
    settings.EMAIL_BACKEND = "django.core.mail.backends.locmem.EmailBackend"
    Member.objects.create(tenant=shop.tenant, user=User.objects.create_user("ada@shop.example"), role="owner")
    return mailoutbox


@pytest.fixture
def alerts(settings, make_receiver):
    """Returns what waits to be posted to the operator."""
    settings.SLACK_WEBHOOK_URL = make_receiver().url
    return lambda: list(Alert.objects.order_by("id").values_list("subject", flat=True))
