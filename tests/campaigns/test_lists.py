import html
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone
from urllib3 import encode_multipart_formdata

from campaigns.lists import finish_abandoned_lists, queue_members
from campaigns.models import MemberBatch, Upload
from campaigns.queuing import tend_uploads
from jobs.models import Campaign, Job, Recipient
from operations.models import Operation
from operations.running import run_operations
from recipients.models import Subscriber
from recipients.subscribers.saving import Change, save_subscribers
from tenants.keys import clear_caches
from tenants.models import Tenant
from tests.support.campaigns import TEMPLATE
from tests.support.dates import LATER, LATER_YEAR
from tests.support.people import add_list, add_subscriber, add_topic, choose

pytestmark = [pytest.mark.both_setups, pytest.mark.usefixtures("mailer")]

PATH, ASYNC = "/campaigns/sale/recipients", {"Prefer": "respond-async"}
COUNTS = ("queued", "invalid", "repeated", "alreadyMailed", "suppressed", "noAddress", "remaining")
TRANSLATED = {"subject": "Hi", "html": "Hi", "locales": {"de": {"subject": "Hallo"}, "fr": {"subject": "Salut"}}}


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    """Make a batch two members, and a list of more than four long."""
    monkeypatch.setattr("campaigns.lists.BATCH_SIZE", 2)
    monkeypatch.setattr("campaigns.uploads.MAX_MEMBERS_IN_A_REQUEST", 4)


@pytest.fixture
def members(api):
    def members(*names, **special):
        for name in names:
            add_subscriber(api, name, **{"data": {"First name": name.title()}} | special.get(name, {}))
        add_list(api, "all", *names)

    return members


@pytest.fixture
def send(api):
    return lambda headers=None, **fields: api.post(PATH, {"list": "all", "template": "sale", **fields}, headers=headers)


@pytest.fixture
def subjects(worker, mailer):
    def subjects():
        worker.drain()
        return sorted(email.subject for email in mailer.received)

    return subjects


def counts(report):
    return {name: report[name] for name in COUNTS if report[name]}


def result(api, reply):
    list(run_operations())
    operation = api.get(f"/operations/{(reply.data.get('operation') or reply.data['url']).rpartition('/')[2]}").data
    return operation["result"] or operation["error"]


def test_each_member_gets_their_own_language_and_a_job_of_their_own(api, members, send, subjects):
    api.put("/templates/sale", TRANSLATED)
    members("a", "b", "c", a={"locale": "de-CH"}, b={"locale": "en"})

    reply = send(locale="FR", metadata={"season": "spring"})

    assert (reply.status_code, counts(reply.data), reply.data["preview"]["subject"]) == (202, {"queued": 3}, "Hallo")
    assert subjects() == ["Hallo", "Hi", "Salut"]
    assert set(Recipient.objects.values_list("subscriber_id")) == set(Subscriber.objects.values_list("id"))
    assert api.job(Job.objects.first().id)["metadata"] == {"season": "spring"}


def test_a_list_can_be_named_in_a_form(api, members):
    members("a")
    body, kind = encode_multipart_formdata({"list": "all", "template": "sale", "dryRun": "true"})
    form = {"Content-Type": "application/x-www-form-urlencoded"}

    assert api.post(PATH, raw=body, headers={"Content-Type": kind}).data["valid"] == 1
    assert (Job.objects.count(), Upload.objects.count()) == (0, 0)
    assert api.post(PATH, raw=b"list=all&template=sale&topic=", headers=form).data["queued"] == 1


def test_what_would_stop_every_email_refuses_the_request(api, members, send, upload):
    members("a", "b", "c", a={"data": {}}, b={"data": {}})
    add_list(api, "empty")
    add_topic(api, "bills", required=True)

    assert send(list="none").body["code"] == "no_list"
    assert send(list="empty").body["code"] == "empty_list"
    assert send(topic="none").body["code"] == "no_topic"
    assert "is required" in send(topic="bills").body["error"]
    assert "only one" in upload("email\na@example.com\n", list="all").body["error"]
    assert "subscriber a: a@example.com has no first_name" in send().body["error"]
    assert result(api, send(ASYNC))["code"] == "invalid_rows"
    assert (Job.objects.count(), Campaign.objects.count()) == (0, 0)
    assert counts(send(skipInvalid=True, dryRun=0).data) == {"queued": 1, "invalid": 2}


def test_an_email_that_is_too_large_is_left_out_of_a_list_as_of_a_file(api, members, send, upload):
    # Inlining parses the HTML, which repeats a link that is left open in each paragraph.
    html = '<p><a href="{% for n in (1..100) %}{{ first_name }}{% endfor %}">' + "<p>Hi" * 150
    api.put("/layouts/plain", {"html": "<style>p { color: red }</style>{{ content }}"})
    assert api.put("/templates/sale", {"subject": "Hi", "html": html, "layout": "plain"}).status_code == 200
    members("a", "b", b={"data": {"First name": "b" * 1000}})
    file = f"email,First name\nc@example.com,C\nd@example.com,{'d' * 1000}\n"

    for reply in send(skipInvalid=True), upload(file, skipInvalid="true"):
        assert (reply.status_code, reply.data["queued"], reply.data["invalid"]) == (202, 1, 1)
        assert "larger than 10 MB" in reply.data["errors"][0]["message"]


def test_a_template_for_a_file_reads_cells_as_cells_and_json_as_json(api, tenant, members, send, subjects):
    subject = (
        "{{ Name }} {{ email }} {{ code }} {{ price | times: 2 }}{% if tier == 1 %} one{% endif %}"
        "{% assign vip = vip | default: 'no' %}{% if vip %} vip{% endif %}"
    )
    api.put("/templates/sale", {"subject": subject, "html": "Hi"})
    typed = {"code": 7, "price": "1.250", "tier": "1", "vip": "false"}
    members("a", "b", a={"name": "Ada"}, b={"name": "Bo", "data": typed})
    save_subscribers(tenant, [Change("a", {"data": {"Code": "007", "Price": "19,90", "Tier": "1"}}, from_cells=True)])

    send()

    assert subjects() == ["Ada a@example.com 007 39.8 one", "Bo b@example.com 7 2.5 vip"]


def test_a_long_list_answers_early_and_everyone_who_is_skipped_is_shown(api, pages, tenant, members, send, subjects):
    Tenant.objects.filter(id=tenant.id).update(jobs_per_month=7)
    clear_caches()
    shared = {"email": "home@example.com"}
    members(*"abcdefg", a=shared, c=shared, d={"data": {}}, e=shared, f={"email": None}, g=shared)
    add_topic(api, "spring_offers")
    for name in "ag":
        choose(api, name, topics={"spring_offers": {"email": False}})
    dry = result(api, send(topic="spring_offers", dryRun=True))

    reply = send(topic="spring_offers")

    assert counts(reply.data) == {"queued": 1, "suppressed": 1, "remaining": 5}
    assert send().body["code"] == "quota_exceeded"
    report = result(api, reply)
    assert counts(report) == {"queued": 2, "suppressed": 2, "invalid": 1, "repeated": 1, "noAddress": 1}
    assert dry == report | {"queued": 0}
    assert "the topic spring_offers" in report["skipped"][0]["message"]
    assert (subjects(), api.get("/usage").data["used"]) == (["Hi B", "Hi C"], 2)
    Upload.objects.update(touched_at=timezone.now() - timedelta(days=2))
    list(tend_uploads())
    page = f"campaigns/{Campaign.objects.get().id}/"
    assert "d@example.com has no first_name" in pages.get(page).text
    api.post("/erasures", {"email": "d@example.com"})
    assert "d@example.com" not in pages.get(page).text


@pytest.mark.parametrize("headers", [None, ASYNC])
def test_the_members_and_the_template_are_those_at_the_request(api, members, send, subjects, headers):
    members(*"abcde")
    add_topic(api)
    reply = send(headers, topic="comments")
    members("late")
    api.delete("/lists/all")
    api.delete("/topics/comments")
    api.put("/templates/sale", TEMPLATE | {"subject": "Changed"})

    if headers:  # It is accepted only once a worker has checked it.
        add_topic(api)
    assert counts(result(api, reply)) == {"queued": 5}
    assert subjects() == [f"Hi {name}" for name in "ABCDE"]


def test_a_list_that_nobody_is_finishing_is_finished_once_by_whoever_finds_it(members, send):
    members(*"abcdefg")
    send(sendAt=LATER)
    Operation.objects.all().delete()
    Upload.objects.update(touched_at=timezone.now() - timedelta(minutes=1))

    def finish(_):
        try:
            list(finish_abandoned_lists())
        finally:
            connection.close()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(finish, range(3)))

    assert Recipient.objects.values("key").distinct().count() == Job.objects.filter(state="scheduled").count() == 7
    assert (Upload.objects.get().report["summary"]["valid"], Upload.objects.get().state) == (7, "closed")


def test_someone_who_is_erased_after_they_were_read_gets_no_job(api, members, send):
    members(*"abcde")
    reply = send()
    steps = queue_members(Upload.objects.get().id)
    next(steps)
    Subscriber.objects.filter(external_id="c").delete()
    list(steps)

    assert counts(result(api, reply)) == {"queued": 4, "suppressed": 1}
    assert not Recipient.objects.filter(key="c@example.com").exists()


def test_cancelling_stops_the_rest_and_resend_reaches_them_all_once(api, members, send, subjects):
    members(*"abcde")
    reply = send()

    assert api.post("/campaigns/sale/cancel").data["count"] == 2
    assert counts(result(api, reply)) == {"queued": 2, "remaining": 3}
    list(tend_uploads())
    assert MemberBatch.objects.count() == 0
    assert counts(result(api, send())) == {"queued": 3, "alreadyMailed": 2}
    assert counts(result(api, send(resend=True))) == {"queued": 2, "alreadyMailed": 3}
    assert subjects() == [f"Hi {name}" for name in "ABCDE"]


def test_a_file_takes_a_topic_and_each_rows_language(api, upload, subjects):
    api.put("/templates/sale", TRANSLATED)
    add_topic(api)
    add_subscriber(api, "no")
    choose(api, "no", topics={"comments": {"email": False}})
    languages = {"a": "de_CH", "b": "German", "c": "deutsch", "d": "English", "e": "", "f": "Python 3", "no": "de"}
    languages["g"] = "TBD"
    rows = "".join(f"{name}@example.com,{language}\n" for name, language in languages.items())

    assert upload(f"Email,Language\n{rows}", topic="comments", locale="fr").data["suppressed"] == 1
    assert subjects() == ["Hallo"] * 3 + ["Hi"] + ["Salut"] * 3


def test_the_dashboard_reviews_a_list_sends_a_test_and_sends_once(api, pages, make_pages, members, subjects):
    members(*"abc")
    add_topic(api, default="off")
    for name in "abc":
        choose(api, name, topics={"comments": {"email": True}})
    form = {"campaign": "sale", "template": "sale", "topic": "comments"}
    assert '<option value="all" selected>' in pages.get("campaigns/upload/?list=all").text
    assert "Choose a list or a spreadsheet." in pages.post("campaigns/upload/", **form).text
    assert "Hi A" not in make_pages("m@example.com", role="member").post("campaigns/upload/", list="all", **form).text

    review = pages.post("campaigns/upload/", list="all", **form)
    path = review.request["PATH_INFO"]

    assert ("has 3 members now" in review.text, "The first 2 members" in review.text) == (True, True)
    assert pages.get(f"{path}preview/").text == "<p>A in town</p>"
    pages.post(f"{path}test/")
    assert list(Recipient.objects.values_list("key", "subscriber_id")) == [("owner@example.com", None)]
    assert "Queued 3 emails." in pages.post(path).text
    assert "0 of 3 sent" in pages.post(path).text
    assert subjects() == ["Hi A", "Hi A", "Hi B", "Hi C"]


def test_a_no_stops_waiting_mail_which_the_page_links_to_until_it_is_sent_again(api, pages, members, send, subjects):
    members("a", "b")
    add_topic(api)
    send(topic="comments")
    choose(api, "a", topics={"comments": {"email": False}})
    page = f"campaigns/{Campaign.objects.get().id}/"

    assert subjects() == ["Hi B"]
    link = re.search(r'href="([^"]+status=stopped)">See stopped jobs', pages.get(page).text)[1]
    listed = pages.client.get(html.unescape(link)).text
    assert ("a@example.com" in listed, "b@example.com" in listed) == (True, False)

    choose(api, "a", topics={"comments": {"email": True}})
    send(topic="comments", resend=True)
    assert subjects() == ["Hi A", "Hi B"]
    assert "2 of 2 sent" in pages.get(page).text


@pytest.mark.parametrize(("request_died", "kept"), [(False, 2), (True, 0)])
def test_an_unchecked_copy_of_a_list_is_kept_only_while_it_awaits_a_worker(members, send, request_died, kept):
    members(*"abc")
    send(ASYNC)
    if request_died:
        Operation.objects.all().delete()
    Upload.objects.update(touched_at=timezone.now() - timedelta(hours=2))

    list(tend_uploads())

    assert MemberBatch.objects.count() == kept


def test_a_scheduled_list_is_checked_as_it_will_be_rendered(api, members, send):
    subject = f"{{% assign year = now | date: '%Y' %}}Hi{{% if year == '{LATER_YEAR}' %}} {{{{ code }}}}{{% endif %}}"
    api.put("/templates/sale", {"subject": subject, "html": "Hi"})
    members("a", "b", a={"data": {"code": 7}})

    assert counts(send(sendAt=LATER, dryRun=True).data) == {"invalid": 1}
    assert counts(send(sendAt=LATER).data) == {"queued": 1, "invalid": 1}
