"""Signed-in users of the dashboard, and the list of routes."""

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
