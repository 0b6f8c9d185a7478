"""A member sees content only if an owner allows it. The walk reads the URL configuration, so it covers new pages."""

from itertools import product

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from campaigns.models import Upload
from jobs.models import Job
from operations.models import Operation
from tenants.members import invite
from tests.dashboard.test_every_url import PARAMETER, filled, guarded
from tests.support.client import Api
from tests.support.people import add_list, add_subscriber, add_topic
from tests.support.receiver import Reply
from tests.support.workflows import add_workflow, run_of, trigger

pytestmark = pytest.mark.only_on("embedded")

SECRET = "hush7f3a"


@pytest.fixture
def member(make_pages):
    return make_pages("member@example.com", role="member")


@pytest.fixture
def things(tenant, pages, member, api, test_api, mailer, upload, receiver, worker):
    """The values of each URL parameter, in a tenant that has the secret wherever content is stored."""
    receiver.respond = lambda request: Reply(400 if "refuse" in request.target else 200, body=request.body)
    endpoint = api.post("/endpoints", {"url": f"{receiver.url}/refuse", "eventTypes": ["*"]}).data
    assert api.post("/events", {"type": "user.reset", "data": {"link": SECRET}}).status_code == 202
    for sender in api, test_api:
        file = {"filename": f"{SECRET}.txt", "content": "AAAA"}
        sender.send_email(subject=SECRET, html=f"<p>{SECRET}</p>", text=SECRET, attachments=[file])
        sender.send_webhook(url=f"{receiver.url}/in?token={SECRET}", payload={"link": SECRET})
    api.send_webhook(url=f"{receiver.url}/refuse", payload={"link": SECRET})
    templated = {"to": "ada@example.com", "template": "sale", "variables": {"first_name": SECRET}}
    assert api.post("/notifications/email", templated).status_code == 202
    rows = f"email,first_name\nkim@example.com,{SECRET}\n{SECRET},Bo\n"
    assert upload(f"email,first_name\nlee@example.com,{SECRET}\n").status_code == 202
    add_subscriber(api, "ada", data={"code": SECRET})
    add_workflow(api, {"id": "pause", "type": "delay", "seconds": 3600}, name="sale")
    trigger_id = trigger(api, SECRET, name="sale", actor={"name": SECRET})
    worker.drain()
    pause = api.post("/pauses", {"channel": "email"}).data
    api.send_email(subject=SECRET)
    pages.post("campaigns/upload/", campaign="sale", template="sale", file=SimpleUploadedFile("a.csv", rows.encode()))
    add_topic(api, "news")
    add_list(api, "news", "ada")
    invite(tenant, "guest@example.com", "member", by=pages.user)
    return {
        "tenant_id": [tenant.id],
        "job_id": ids(Job.objects.filter(tenant=tenant)),
        "campaign_id": ids(tenant.campaign_set),
        "upload_id": ids(Upload.objects),
        "operation_id": ids(Operation.objects),
        "invitation_id": ids(tenant.invitations),
        "pause_id": [pause["id"]],
        "endpoint_id": [endpoint["id"]],
        "key_id": ids(tenant.keys),
        "member_id": ids(tenant.members),
        "trigger_id": [trigger_id],
        "run_id": [run_of(api, trigger_id)["id"]],
        "subscriber_id": ["ada"],
        "subscriber_pk": ids(tenant.subscriber_set),
        "key": ["news"],
        "name": ["sale", "SENDGRID"],
        "channel": ["sms"],
        "provider_type": ["SENDGRID"],
        "provider_name": ["SENDGRID"],
        "domain": ["shop.example"],
        "address": ["ada@example.com"],
        "consumer": ["shop-1"],
    }


def ids(rows):
    return list(rows.values_list("id", flat=True))


def paths(prefix, things):
    for route in guarded(prefix):
        names = [name for _, name in PARAMETER.findall(route)]
        for values in product(*(things[name] for name in names)):
            yield filled(route, dict(zip(names, values, strict=True)))


def pages_with_the_secret(user, things, method="get", **options):
    """Return the names of the views that show it."""
    send = getattr(user.client, method)
    replies = (send(path, follow=True, **options) for path in paths("t/", things) if "/leave/" not in path)
    return {reply.resolver_match.url_name for reply in replies if SECRET.encode() in reply.getvalue().lower()}


def test_a_member_finds_content_on_no_page_until_an_owner_allows_it(things, pages, member):
    assert pages_with_the_secret(member, things) == set()
    assert pages_with_the_secret(member, things, data={"test": "1"}, headers={"HX-Request": "true"}) == set()
    found = member.get("jobs/", q=SECRET).text
    assert [job_id for job_id in things["job_id"] if str(job_id) in found] == []

    pages.post(f"members/{member.user.memberships.get().id}/content/", allowed="yes")

    expected = {"jobs_detail", "jobs_preview", "inbox", "inbox_detail", "inbox_preview", "campaigns_review"}
    assert expected | {"subscriber", "subscriber_edit", "workflows_run"} <= pages_with_the_secret(member, things)


def test_no_button_and_no_key_of_their_own_shows_a_member_content(things, member, worker, mailer):
    for access in "send", "test":
        api = Api(member.post("keys/", name="Mine", access=access).context["new_key"])
        replies = {path: api.get(path.removeprefix("/api/v1")) for path in paths("api/", things)}
        assert [path for path, reply in replies.items() if SECRET.encode() in reply.content] == []

    assert pages_with_the_secret(member, things, "post") == set()
    assert not Job.objects.filter(recipients__key=member.user.email).exists()


def test_a_member_cannot_have_content_sent_to_a_server_of_their_own(pages, member, api, smtp, receiver):
    api.post("/providers", smtp.provider)
    endpoint = api.post("/endpoints", {"url": receiver.url, "eventTypes": ["*"]}).data["id"]
    forms = "endpoints/new/", f"endpoints/{endpoint}/edit/", "providers/add/SMTP/", "providers/SMTP/"
    lists = "".join(member.get(path).text for path in ("endpoints/", f"endpoints/{endpoint}/", "providers/"))

    assert {send(path).status_code for path in forms for send in (member.get, member.post)} == {403}
    assert [path for path in forms if f'"{member.url(path)}"' in lists] == []

    pages.post(f"members/{member.user.memberships.get().id}/content/", allowed="yes")
    assert {member.get(path).status_code for path in forms} == {200}


def test_a_member_reads_a_template_but_cannot_change_it(pages, member, api):
    api.put("/templates/reset", {"subject": "Reset", "html": "<p>Open {{ link }}</p>"})
    stored = api.get("/templates/reset").data
    revision = pages.get("templates/reset/edit/").context["revision"]
    fields = {"name": "other", "subject": "Reset", "html": '<img src="/{{ link }}">', "revision": revision}
    forms = "templates/new/", "templates/reset/edit/", "templates/reset/delete/"

    assert [member.post(path, **fields).status_code for path in forms] == [403] * 3
    assert (api.get("/templates/reset").data, api.get("/templates/other").status_code) == (stored, 404)
    shown = member.get("templates/").text + member.get("templates/reset/edit/").text
    assert "Open {{ link }}" in shown
    assert [offer for offer in ("templates/new/", "/delete/", ">Save<") if offer in shown] == []

    pages.post(f"members/{member.user.memberships.get().id}/content/", allowed="yes")
    assert "Saved." in member.post("templates/reset/edit/", **fields).text


def test_the_inbox_still_shows_a_member_who_got_what(member, test_api, receiver, worker):
    email = test_api.send_email(subject=SECRET)["jobId"]
    test_api.send_webhook(url=f"{receiver.url}/in")
    worker.drain()

    rows = [(message.title, str(to)) for message, to in member.get("inbox/").context["rows"]]

    assert rows == [("Webhook", "Hidden"), ("Email", "ada@example.com")]
    assert "An owner can allow it" in member.get(f"inbox/{email}/").text
