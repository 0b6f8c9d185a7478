"""Walks the URL configuration itself, so that a new view is covered without anyone remembering it."""

import re
from uuid import uuid4

import pytest
from django.test import Client

from campaigns.models import Upload
from tenants.members import invite
from tenants.models import Invitation, Tenant
from tests.support.pages import routes
from tests.support.people import add_list, add_subscriber, add_topic
from tests.support.workflows import add_workflow, run_of, trigger

pytestmark = pytest.mark.both_setups


METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
PARAMETER = re.compile(r"<(?:(\w+):)?(\w+)>")
MARK = "victim"

# Each of these is open on purpose, and guards itself.
PUBLIC = re.compile(
    r"api/v1/(ping|info|openapi\.json|health|health/simple|\^?(webhooks|payment)/.*)|\^api/v1/"
    r"|docs|accounts/.*|admin/(login|logout)/|invitations/.*|metrics|u/<str:token>"
    r"|api/v1/me/.*"  # These take a subscriber's token, and no key.
    r"|widget\.js"
    r"|portal/.*"  # tests/portal walks these.
    r"|brand/<uuid:tenant_id>/logo/<slug:digest>|\^brand/.*\.css\$"
)
FOR_SENDING_KEYS = re.compile(r"api/v1/(notifications/|events|operations/|runs|triggers/|workflows/<str:name>/)")


def guarded(prefix=""):
    return [route for route in routes() if route.startswith(prefix) and not PUBLIC.fullmatch(route)]


def filled(route, values):
    """A parameter that `values` lacks is an error, so a new kind of object must be added to `victims_things`."""
    return "/" + PARAMETER.sub(lambda found: str(values[found[2]]), route)


@pytest.fixture
def victims_things(make_tenant, make_api, make_pages, sendgrid, worker):
    """One of everything that a URL can name, in a tenant of its own."""
    tenant = make_tenant(MARK)
    api, owner = make_api(tenant=tenant), make_pages(f"{MARK}@example.com", tenant=tenant)
    make_api(tenant=tenant, test=True).send_email(subject=MARK)
    add_subscriber(api, MARK)
    add_workflow(api, {"id": MARK, "type": "delay", "seconds": 3600}, name=MARK, description=MARK)
    trigger_id = trigger(api, MARK, to=[MARK], name=MARK)
    worker.drain()
    api.post("/providers", sendgrid.provider)
    api.post("/domains", {"domain": f"{MARK}.example"})
    api.post("/suppressions", {"email": f"{MARK}@example.com"})
    for edit in range(2):  # So that each has an earlier version.
        api.put(f"/layouts/{MARK}", {"text": f"{MARK} {edit} {{{{ content }}}}"})
        api.put(f"/templates/{MARK}", {"subject": MARK, "text": f"{MARK} {edit}", "layout": MARK})
    api.put(f"/event-types/{MARK}", {"description": MARK, "example": [MARK]})
    api.post("/events", {"type": f"{MARK}.unmatched", "data": {}, "consumer": MARK})
    api.patch("/settings", {"brandColor": "#123456", "portalOrigins": [f"https://{MARK}.example"]})
    api.post(f"/consumers/{MARK}/portal")
    add_topic(api, MARK)
    add_list(api, MARK, MARK)
    invite(tenant, f"{MARK}-guest@example.com", "member", by=owner.user)
    return {
        "tenant_id": tenant.id,
        "job_id": api.send_webhook(url=f"https://{MARK}.example", campaign=MARK)["jobId"],
        "campaign_id": tenant.campaign_set.get().id,
        "upload_id": Upload.objects.create(tenant=tenant, campaign=MARK).id,
        "operation_id": api.post(f"/campaigns/{MARK}/cancel", headers={"Prefer": "respond-async"}).data["id"],
        "invitation_id": Invitation.objects.get().id,
        "pause_id": api.post("/pauses", {"reason": MARK}).data["id"],
        "endpoint_id": api.post("/endpoints", {"url": f"https://{MARK}.example", "eventTypes": ["*"]}).data["id"],
        "key_id": tenant.keys.first().id,
        "member_id": owner.user.memberships.get().id,
        "trigger_id": trigger_id,
        "run_id": run_of(api, trigger_id)["id"],
        "subscriber_id": MARK,
        "subscriber_pk": tenant.subscriber_set.get().id,
        "key": MARK,
        "name": MARK,
        "consumer": MARK,
        "channel": "sms",
        "provider_type": "SENDGRID",
        "provider_name": "SENDGRID",
        "domain": f"{MARK}.example",
        "address": f"{MARK}@example.com",
    }


def everything_of(tenant_id):
    related = [
        relation
        for relation in Tenant._meta.get_fields(include_hidden=True)
        if relation.auto_created and not relation.concrete
    ]
    return [
        list(relation.related_model._base_manager.filter(**{relation.field.name: tenant_id}).order_by("pk").values())
        for relation in related
    ]


def test_a_stranger_is_refused_at_every_url(clean_slate):
    for route in guarded():
        path = "/" + PARAMETER.sub(lambda found: "1" if found[1] == "int" else str(uuid4()), route)
        for method in "GET", "POST":
            reply = Client().generic(method, path)
            if route.startswith("api/"):
                assert reply.status_code == 401, (method, route)
            else:
                assert reply.status_code == 302, (method, route)
                assert "login" in reply["Location"], (method, route)


def test_another_tenant_sees_and_changes_nothing_through_any_url(victims_things, pages, api):
    before = everything_of(victims_things["tenant_id"])
    under_own_tenant = victims_things | {"tenant_id": pages.tenant.id}

    for route in guarded("t/"):
        for method in "GET", "POST":
            assert pages.client.generic(method, filled(route, victims_things)).status_code == 404, (method, route)
            if "leave" not in route:
                reply = pages.client.generic(method, filled(route, under_own_tenant))
                assert reply.status_code < 500, (method, route)
                assert MARK not in reply.getvalue().decode(), (method, route)
    for route in guarded("api/"):
        for method in METHODS:
            if method == "PUT" and "event-types/" in route:
                continue  # It needs no body, so it makes the caller a type of its own, as below.
            if method == "PUT" and re.search("/(subscribers|topics|lists)/<[^/]+$", route):
                continue  # Likewise.
            if method in ("POST", "DELETE") and "consumers/" in route:
                assert api.request(method, f"/consumers/{MARK}/portal").status_code < 300  # Its own, of that name.
                continue
            reply = api.request(method, filled(route, victims_things).removeprefix("/api/v1"))
            assert reply.status_code in ({400, 404, 405} if "<" in route else range(200, 500)), (method, route)
            assert reply.status_code >= 400 or MARK not in reply.content.decode(), (method, route)
    assert api.put(f"/event-types/{MARK}").data["description"] == ""
    for route in guarded("admin/"):
        assert pages.client.get("/" + PARAMETER.sub("1", route)).status_code in (302, 403), route

    assert everything_of(victims_things["tenant_id"]) == before


def test_every_page_refuses_a_post_without_its_csrf_token(victims_things, pages):
    client = Client(enforce_csrf_checks=True)
    client.force_login(pages.user)

    for route in guarded("t/"):
        assert client.post(filled(route, victims_things | {"tenant_id": pages.tenant.id})).status_code == 403, route


def test_a_key_that_only_sends_reaches_nothing_but_sending_jobs_and_runs(victims_things, make_api):
    api = make_api(scope="send")

    for route in guarded("api/"):
        if not FOR_SENDING_KEYS.match(route):
            assert api.get(filled(route, victims_things).removeprefix("/api/v1")).status_code == 403, route
