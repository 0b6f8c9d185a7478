"""The shop's own site, on another origin: a page with the bell, and the server that makes its tokens."""

from datetime import timedelta
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from itertools import cycle
from pathlib import Path
from string import Template
from typing import Any

from django.db import connection
from django.utils import timezone

from notifykit.core.errors import Refusal
from ops.demo.fakes import HOST, start
from ops.demo.shop import Shop
from ops.demo.workflows import DIGEST_SECONDS, answer_review
from recipients.subscribers.search import find_subscriber
from recipients.tokens import FOR_API, Grant, write_grant

CUSTOMER = "customer-101"
TOKEN_LIFE = timedelta(minutes=10)
PAGE = Path(__file__).with_suffix(".html")
NEWS = [
    {"topic": "receipts", "title": "Order 20417 is confirmed", "body": "We have your payment of €42.00."},
    {"topic": "restocks", "title": "The linen apron is back", "body": "In every size.", "url": "/#apron"},
    {"topic": "reviews", "title": "Kim answered your review", "body": "“Mine took a fall, too!”", "url": "/#mug"},
    {"title": "Your parcel is on its way", "body": "It should reach you on Thursday."},
]


def start_storefront(shop: Shop, notifykit_url: str) -> str:
    """Serve the page, put a few items in its customer's feed, and return its URL."""
    news = cycle({"type": "feed", "subscriber": CUSTOMER, **item} for item in NEWS)

    def page() -> str:
        return Template(PAGE.read_text(encoding="utf-8")).substitute(notifykit_url=notifykit_url)

    def token() -> str:
        """Return what a real shop gets from POST /subscribers/:id/token."""
        customer = find_subscriber(shop.tenant, CUSTOMER)
        return write_grant(Grant(shop.tenant.id, customer.id, timezone.now() + TOKEN_LIFE), FOR_API)

    def notify() -> str:
        shop.send([next(news)])
        return "Sent. It reaches the bell, unless its topic is turned off there."

    def answer() -> str:
        answer_review(shop.tenant, CUSTOMER)
        return f"Answered. Leave it unread, and within {DIGEST_SECONDS} seconds the answers come as one digest."

    routes = {("GET", "/"): page, ("POST", "/token"): token, ("POST", "/notify"): notify, ("POST", "/answer"): answer}

    class Storefront(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            if (route := routes.get((self.command, self.path))) is None:
                return self.send_error(HTTPStatus.NOT_FOUND)
            try:
                status, text = 200, route()
            except Refusal as refusal:  # A visitor may have erased the customer.
                status, text = refusal.status, str(refusal)
            finally:
                connection.close()
            self.send_response(status)
            self.send_header("Content-Type", f"text/{'html' if route is page else 'plain'}; charset=utf-8")
            self.end_headers()
            self.wfile.write(text.encode())

        do_POST = do_GET

        def log_message(self, format: str, *args: Any) -> None:
            pass

    shop.send([next(news) for _ in range(3)])
    return f"http://{HOST}:{start(Storefront)}"
