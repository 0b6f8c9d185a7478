import pytest
from django.test import Client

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
        """If it leads to a progress bar, this does a worker's part and goes on to the result."""
        page = self.client.post(self.url(path), fields, follow=True)
        if page.redirect_chain and "/operations/" in (bar := page.redirect_chain[-1][0]):
            list(run_operations())
            return self.client.get(bar, follow=True)
        return page


@pytest.fixture
def make_pages(tenant):
    def make_pages(email, *, role="owner", tenant=tenant):
        user = User.objects.create_user(email)
        Member.objects.create(tenant=tenant, user=user, role=role)
        return Pages(user, tenant)

    return make_pages


@pytest.fixture
def pages(make_pages):
    return make_pages("owner@example.com")
