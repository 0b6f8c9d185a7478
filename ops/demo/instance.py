"""Sets up the demo's database, and serves it while the shop trades."""

from threading import Event, Thread

from django.conf import settings
from django.core.management import CommandError, call_command

from jobs.tasks import embedded_worker
from notifykit.core.server.process import catch_stop_signals
from notifykit.core.server.runner import listen, load_site, local_url, serve_in_process
from ops.demo.fakes import HOST, Fakes
from ops.demo.partners import PARTNER
from ops.demo.shop import Shop
from ops.demo.storefront import start_storefront
from ops.onboarding import onboard_operator
from portal.visits import MAX_LINK_SECONDS, create_link

WELCOME = """\
This is a scratch NotifyKit with a small shop's traffic. It sends nothing real, and is erased when it stops.

  Dashboard  {url}
  Email      {email}
  Password   {password}
  API key    {key}

One of the shop's partners manages its own webhooks here, with no account. The link works once.

  Portal     {portal}

The shop's own page has the bell, as one of its customers sees it.

  Shop       {storefront}

The demo is running (Ctrl-C stops it)"""


def serve(port: int, fakes: Fakes) -> None:
    listener, should_stop = listen(HOST, port), catch_stop_signals()
    # Browsers share cookies between ports, and signing in here must not sign anyone out of a real instance.
    settings.SESSION_COOKIE_NAME = "notifykit_demo_session"
    call_command("migrate", verbosity=0, interactive=False)
    first = onboard_operator()
    if not (first and first.new_tenant):
        raise CommandError("The demo needs a database with nothing in it.")
    shop, closing = Shop(first.new_tenant.tenant, fakes), Event()
    trade = Thread(target=shop.trade, args=[closing])

    load_site()
    with embedded_worker():
        shop.open()
        trade.start()
        login = {"email": first.operator.email, "password": first.password, "key": first.new_tenant.api_key}
        _, portal = create_link(shop.tenant, PARTNER, seconds=MAX_LINK_SECONDS)
        storefront = start_storefront(shop, local_url(listener))
        try:
            print(WELCOME.format(url=local_url(listener), portal=portal, storefront=storefront, **login), flush=True)
            serve_in_process(listener, until=should_stop)
        finally:
            closing.set()
            trade.join()
