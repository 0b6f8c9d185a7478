"""A tenant that is ready to send campaigns, and files of recipients to upload."""

import pytest
from urllib3 import encode_multipart_formdata

from tests.support.vendors import connect

TEMPLATE = {"subject": "Hi {{ first_name }}", "html": "<p>{{ first_name }} in {{ city | default: 'town' }}</p>"}


def people(count, start=0):
    return "email,First name\n" + "".join(f"p{n}@example.com,P{n}\n" for n in range(start, start + count))


def post_file(api, content, campaign="sale", **fields):
    body, kind = encode_multipart_formdata({"file": ("people.csv", content), "template": "sale", **fields})
    return api.post(f"/campaigns/{campaign}/recipients", raw=body, headers={"Content-Type": kind})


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
