from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from content.rendering import parsed, render
from emails.message import Email
from emails.rendering import Completer, complete_for_sending, rendering_lock
from jobs.content import shown_parts
from jobs.models import CapturedMessage, Job
from notifykit.core.errors import Invalid
from notifykit.core.spreadsheets.sheets import read_sheet
from tests.support.campaigns import people
from tests.support.newsletter import NEWSLETTER, PROSE, framed, reader

# Each is within the limits of one email. A range is charged by its length, so `COSTLY` is quick to test with.
LOOP = "{% for i in (1..16000) %}{{ '' }}{% endfor %}Hi"
COSTLY = "{% if (1..90000) contains 1 %}{% endif %}Hi"


@pytest.fixture
def post_batch(test_api):
    def post_batch(count, template=lambda n: "welcome", variables=lambda n: {}):
        items = [
            {"type": "email", "to": f"p{n}@example.com", "template": template(n), "variables": variables(n)}
            for n in range(count)
        ]
        return test_api.post("/notifications/batch", {"notifications": items})

    return post_batch


def first_refused(reply):
    assert (reply.status_code, reply.body["code"]) == (400, "over_budget"), reply
    return int(reply.body["details"][0]["field"].split(".")[1])


def test_a_batch_of_costly_emails_stops_after_a_few_and_says_how_many_fit(save, post_batch):
    save(LOOP, subject=LOOP, text=LOOP)

    reply = post_batch(1000)

    fitting = first_refused(reply)
    assert 1 < fitting < 10
    assert f"Send at most {fitting} of these emails" in reply.body["error"]
    assert len({problem["message"] for problem in reply.body["details"]}) == 1  # The count of steps stood still.
    assert not Job.objects.exists()
    assert post_batch(fitting).status_code == 202


@pytest.mark.parametrize(
    ("html", "variables"),
    [
        pytest.param("{% for i in (1..9) %}{{ a }}{% endfor %}", {"a": "x" * 200_000}, id="large output"),
        pytest.param("Hi", {"a": "x" * 250_000}, id="large variables"),
        pytest.param("{{ 1 }}" * 20_000, {}, id="many tags outside any block"),
        pytest.param("{{ a | escape_once }}", {"a": "&" * 60_000}, id="a filter that decodes"),
    ],
)
def test_work_other_than_loops_is_counted_too(save, post_batch, html, variables):
    save(html)

    assert first_refused(post_batch(30, variables=lambda n: variables)) < 30


@pytest.mark.parametrize("html", [COSTLY + "{{ missing }}", COSTLY * 2], ids=["missing variable", "too many steps"])
def test_renderings_that_fail_are_counted(save, post_batch, html):
    save(html)

    details = post_batch(100).body["details"]

    assert "too much work" not in details[0]["message"]
    assert "too much work" in details[-1]["message"]
    assert len(details) <= 16


def test_many_templates_in_a_batch_cost_the_same_whether_or_not_they_are_cached(save, post_batch):
    for n in range(10):
        save(f"{n}{{% if a %}}{{{{ '{'x' * 30_000}' }}}}{{% endif %}}", name=f"t{n}")

    cached = post_batch(10, template="t{}".format)
    parsed.cache_clear()

    assert first_refused(cached) < 10
    assert post_batch(10, template="t{}".format).body["error"] == cached.body["error"]
    assert post_batch(10, template=lambda n: f"t{n % 2}").status_code == 202


def test_a_batch_of_1000_newsletters_passes(save, post_batch):
    save(**NEWSLETTER)

    assert post_batch(1000, variables=reader).status_code == 202
    assert Job.objects.filter(size__gt=95_000).count() == 1000


def test_the_worker_sends_more_than_one_request_could_render(save, post_batch, worker):
    save(COSTLY, subject=COSTLY, text=COSTLY)
    for _ in range(4):
        assert post_batch(4).status_code == 202

    worker.drain()

    assert CapturedMessage.objects.count() == 16


def test_a_tenant_renders_in_one_sending_thread_at_a_time(save, post_batch, monkeypatch):
    save(LOOP)
    post_batch(1)
    email = Email.from_bytes(shown_parts(Job.objects.get()).body)
    completer = Completer([email], sending=True)
    running, at_once = [], []

    def watched(*arguments, **options):
        running.append(1)
        mail = render(*arguments, **options)
        at_once.append(len(running))
        running.pop()
        return mail

    monkeypatch.setattr("emails.rendering.render", watched)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(partial(complete_for_sending, completer, Job.objects.get().tenant_id), [email] * 4))

    assert at_once == [1, 1, 1, 1]


def test_a_text_part_is_made_under_the_same_lock(api, test_api, worker, monkeypatch):
    held = []
    lock = rendering_lock(api.tenant.id)
    monkeypatch.setattr("emails.message.text_of", lambda html: held.append(lock.locked()) or "Hi")
    test_api.send_email(html="<p>Hi</p>" * 500)

    worker.drain()

    assert held == [True]


@pytest.mark.parametrize(
    "html", [COSTLY, "{% for i in (1..60) %}" + "x" * 30_000 + "{% endfor %}"], ids=["costly", "large"]
)
def test_a_page_of_the_inbox_ends_at_its_budget_and_the_cursor_goes_on(test_api, save, post_batch, worker, html):
    save(html, text=html)
    for _ in range(3):
        assert post_batch(4).status_code == 202
    worker.drain()

    page = test_api.get("/inbox").data

    shown = page["data"]
    assert 0 < len(shown) < 12
    assert page["pagination"]["totalPages"] is None
    while cursor := page["pagination"]["nextCursor"]:
        page = test_api.get(f"/inbox?cursor={cursor}").data
        shown += page["data"]
    assert [one["jobId"] for one in shown] == [str(job.id) for job in Job.objects.order_by("-id")]


def test_a_later_page_by_number_is_refused_rather_than_shortened(test_api, save, post_batch, worker):
    save(COSTLY, text=COSTLY)
    for _ in range(5):
        post_batch(4)
    worker.drain()

    reply = test_api.get("/inbox?page=2&limit=10")

    assert (reply.status_code, reply.body["code"]) == (400, "over_budget")


def test_emails_without_a_template_never_shorten_a_page_of_the_inbox(test_api, worker):
    for _ in range(20):
        test_api.send_email(text="x" * 1_500_000)
    worker.drain()

    assert len(test_api.get("/inbox").data["data"]) == 20


def test_a_full_inbox_page_of_newsletters_is_shown(test_api, save, post_batch, worker):
    save(NEWSLETTER["html"])
    post_batch(100, variables=reader)
    worker.drain()

    assert len(test_api.get("/inbox?limit=100").data["data"]) == 100


@pytest.mark.parametrize("extra", [{}, {"marketing": True}, {"attachments": [{"filename": "a", "content": "YWJj"}]}])
def test_a_jobs_size_is_that_of_what_it_renders(test_api, save, post_email, extra):
    body = "{% for i in (1..25) %}{{ a }}{% endfor %}"
    save(body + ("{{ unsubscribe_url }}" if "marketing" in extra else ""), text=body)
    email = {"to": "ada@example.com", "template": "welcome", "variables": {"a": "é" * 40_000}, **extra}

    job_id = post_email(test_api, **email).data["jobId"]
    test_api.post("/notifications/batch", {"notifications": [{"type": "email", **email}]})

    shown = test_api.job(job_id)["payload"]
    size = len((shown["body"] + shown["text"]).encode()) + sum(file["size"] for file in shown["attachments"])
    assert size >= 4_000_000
    assert list(Job.objects.values_list("size", flat=True)) == [size, size]


@pytest.mark.parametrize("html", [COSTLY, COSTLY * 2], ids=["good rows", "bad rows"])
def test_a_costly_template_refuses_a_file_once_within_its_first_rows(upload, save, html):
    save(html, name="sale")

    reply = upload(people(5000), skipInvalid="true")

    assert (reply.status_code, reply.body["code"], Job.objects.count()) == (400, "over_budget", 0)
    [problem] = reply.body["details"]
    assert problem["field"] == "file"
    assert int(problem["message"].split("at most ")[1].split()[0]) < 15


def test_a_files_budget_grows_with_its_rows(upload, save):
    save(framed("Hi {{ first_name | capitalize }}") * 30 + framed(PROSE) * 160, name="sale")

    assert upload(people(2000), dryRun="true").data["valid"] == 2000  # More steps than it starts with.


def test_a_row_cannot_give_more_variables_than_an_email_may_have(upload, save):
    save("{{ ab }}{{ a_b }}{{ AB }}", name="sale")

    report = upload(f"email,ab\na@example.com,{'x' * 90_000}\nb@example.com,x\n", dryRun="true").data

    assert report["valid"] == 1
    assert report["errors"] == [{"row": 2, "message": "gives the template more than 256 KB of variables"}]


def header(columns):
    return ",".join(["email", "first_name", *(f"c{n}" for n in range(columns - 2))])


def test_a_file_with_9000_columns_is_refused(upload):
    reply = upload(f"{header(9000)}\na@example.com,A\n")

    assert reply.status_code == 400
    assert "has 9,000 columns, and at most 1,000" in reply.body["error"]


def test_columns_without_a_heading_do_not_count(upload):
    assert upload(f"{header(1000)}{',' * 15_000}\na@example.com,A\n", dryRun="true").data["valid"] == 1


def test_a_long_heading_is_cut_short_in_messages(upload):
    [error] = upload(f"email,first name{'.' * 90_000}\na@example.com,\n", dryRun="true").data["errors"]

    assert error["message"] == f"first name{'.' * 90} is empty, and the template needs it"


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("\n" * 2_000_000, "file: has more than 2,000,000 lines"),
        ('"\n",' * 300_000, "row 2: is longer than 1,000,000 characters"),
        ('"' + "a\n" * 70_000 + '"', "row 2: .* a cell longer than 131,072 characters"),
    ],
    ids=["blank lines", "endless row", "huge cell"],
)
def test_the_reader_refuses_what_is_costly_to_read(rows, cause):
    with pytest.raises(Invalid, match=cause):
        list(read_sheet(f"email\n{rows}".encode(), {}).rows)


def test_the_largest_plain_template_costs_less_than_a_row_adds_to_the_budget(upload, save, monkeypatch):
    monkeypatch.setattr("notifykit.core.budget.STEPS_TO_START", 100)  # So what passes here passes for any length.
    save("x" * 250_000, text="x" * 250_000, name="sale")

    reply = upload(people(50), dryRun="true")

    assert reply.status_code == 200, reply
    assert reply.data["valid"] == 50


def test_a_newsletter_in_the_starter_layout_costs_less_than_a_row_adds_to_the_budget(upload, save, monkeypatch):
    monkeypatch.setattr("notifykit.core.budget.STEPS_TO_START", 100)
    story = f'<h2>News</h2><p>{"Some words. " * 40}</p><p><a class="button" href="https://shop.example">Read</a></p>'
    save(story * 60, name="sale", layout="default")

    reply = upload(people(5), dryRun="true")

    assert reply.status_code == 200, reply
    assert reply.data["valid"] == 5
