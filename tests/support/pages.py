"""Signed-in users of the dashboard, and the list of routes."""

from html.parser import HTMLParser

import pytest
from django.test import Client
from django.urls import URLResolver, get_resolver

from operations.running import run_operations
from tenants.models import Member, User


class Pages:
    """A signed-in user's browser, without JavaScript. Paths are under the tenant's, and redirects are followed."""

    def __init__(self, user, tenant):
        self.user, self.tenant, self.client = user, tenant, Client()
        self.client.force_login(user)

    def url(self, path):
        return path if path.startswith("/") else f"/t/{self.tenant.id}/{path}"

    def get(self, path="", **query):
        return self.client.get(self.url(path), query, follow=True)

    def post(self, path, **fields):
        """Post a form. If that leads to a progress bar, do the worker's part and go on to the result."""
        page = self.client.post(self.url(path), fields, follow=True)
        if page.redirect_chain and "/operations/" in (bar := page.redirect_chain[-1][0]):
            list(run_operations())
            return self.client.get(bar, follow=True)
        return page


class FormValues(HTMLParser):
    """Collects what a browser would send from a page's POST forms, by each form's `action`."""

    def __init__(self):
        super().__init__()
        self.forms, self.values, self.select, self.textarea = {}, {}, None, None

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        if tag == "form":
            self.values = {}
            if attributes.get("method") == "post":
                self.forms[attributes.get("action", "")] = self.values
        elif tag == "textarea":
            self.textarea = attributes["name"]
        elif tag == "select":
            self.select = attributes["name"]
        elif tag == "option" and ("selected" in attributes or self.select not in self.values):
            self.values[self.select] = attributes["value"]
        elif tag == "input" and "name" in attributes and attributes.get("type") != "submit":
            if attributes.get("type") not in ("checkbox", "radio"):
                self.values[attributes["name"]] = attributes.get("value", "")
            elif "checked" in attributes:
                self.values[attributes["name"]] = attributes.get("value", "on")

    def handle_data(self, data):
        if self.textarea:
            self.values[self.textarea], self.textarea = data.removeprefix("\n"), None


def form_on(page, action=""):
    """Return the values of the page's form that has this action, as the page shows them."""
    parser = FormValues()
    parser.feed(page.text)
    return parser.forms[action]


@pytest.fixture
def make_pages(tenant):
    def make_pages(email, *, role="owner", tenant=tenant, content_allowed=False):
        user = User.objects.create_user(email)
        Member.objects.create(tenant=tenant, user=user, role=role, content_allowed=content_allowed)
        return Pages(user, tenant)

    return make_pages


@pytest.fixture
def pages(make_pages):
    return make_pages("owner@example.com")


def routes(patterns=None, prefix=""):
    for pattern in get_resolver().url_patterns if patterns is None else patterns:
        if isinstance(pattern, URLResolver):
            yield from routes(pattern.url_patterns, prefix + str(pattern.pattern))
        else:
            yield prefix + str(pattern.pattern)
