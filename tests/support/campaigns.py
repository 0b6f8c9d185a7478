"""A tenant that is ready to send campaigns, and files of recipients to upload."""

from dataclasses import replace

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from urllib3 import encode_multipart_formdata

from tests.support.vendors import connect

TEMPLATE = {"subject": "Hi {{ first_name }}", "html": "<p>{{ first_name }} in {{ city | default: 'town' }}</p>"}


def people(count, start=0):
    return "email,First name\n" + "".join(f"p{n}@example.com,P{n}\n" for n in range(start, start + count))


def post_file(api, content, campaign="sale", **fields):
    body, kind = encode_multipart_formdata({"file": ("people.csv", content), "template": "sale", **fields})
    return api.post(f"/campaigns/{campaign}/recipients", raw=body, headers={"Content-Type": kind})


def check_file(pages, content, **fields):
    """Upload a file in the dashboard, and return its review."""
    file = SimpleUploadedFile("people.csv", content.encode())
    return pages.post("campaigns/upload/", campaign="sale", template="sale", file=file, **fields)


def purge_history(tenant):
    """Dismiss the tenant's failures, and purge its finished jobs as if its plan kept no history."""
    from jobs import retention
    from jobs.models import Job
    from tenants.plans import PLANS

    Job.objects.filter(state="failed").update(dismissed=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(PLANS, tenant.plan, replace(PLANS[tenant.plan], history_days=0))
        list(retention.purge_history())


@pytest.fixture
def mailer(api, sendgrid, settings):
    """Return a provider through which the tenant is ready to send the template `sale`."""
    settings.PUBLIC_URL = "https://notify.example"
    settings.SECURE_PROXY_SSL_HEADER = ("SERVER_NAME", "testserver")
    connect(api, sendgrid)
    assert api.put("/sender", {"from": "news@shop.example"}).status_code == 200
    assert api.put("/templates/sale", TEMPLATE).status_code == 200
    return sendgrid


@pytest.fixture
def upload(api, mailer):
    return lambda content, **fields: post_file(api, content, **fields)
