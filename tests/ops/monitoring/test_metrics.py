import re
from datetime import timedelta
from pathlib import Path

import pytest
import urllib3
from django.db import connection
from django.db.models import F
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from jobs.models import Job
from jobs.monitoring import backlog, counters
from jobs.monitoring.counters import fold_tallies
from jobs.monitoring.models import Tally
from jobs.pauses import pause_whole
from tenants.deletion import erase
from tenants.models import Tenant
from tests.support.ports import free_port
from tests.support.workflows import add_workflow, trigger

TOKEN = "a-token-for-prometheus"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


class Scrape:
    def __init__(self, body):
        self.samples = [one for family in text_string_to_metric_families(body.decode()) for one in family.samples]

    def __call__(self, name, **labels):
        named = [one for one in self.samples if one.name == f"notifykit_{name}"]
        found = [one.value for one in named if labels.items() <= one.labels.items()]
        assert found, (name, labels)
        return sum(found)

    def jobs(self):
        return [self(f"jobs_{measure}_total") for measure in ("accepted", "completed", "failed")]


@pytest.fixture
def scrape(settings, clean_slate):
    settings.METRICS_TOKEN = TOKEN
    counters.unwritten.clear()  # Left by tests that ran no worker.
    return lambda: Scrape(Client().get("/metrics", headers=BEARER).content)


def test_metrics_are_off_without_a_token():
    assert Client().get("/metrics", headers={"Authorization": "Bearer "}).status_code == 404


@pytest.mark.parametrize("header", ["", "Bearer", "Bearer wrong", f"Basic {TOKEN}", f"Bearer {TOKEN}x", "Bearer é"])
def test_metrics_need_the_token(scrape, header):
    reply = Client().get("/metrics", headers={"Authorization": header})
    assert (reply.status_code, reply["WWW-Authenticate"]) == (401, "Bearer")


def test_metrics_answer_on_any_host_without_a_redirect(scrape, settings):
    settings.PUBLIC_URL = "https://notify.example.com"
    assert Client().get("/metrics", headers={"Host": "pod-7:8000", **BEARER}).status_code == 200


@pytest.mark.both_setups
def test_live_jobs_and_their_calls_are_counted(scrape, api, test_api, make_receiver, worker):
    flaky, refusing = make_receiver(), make_receiver()
    flaky.reply_with(503, 200)
    refusing.reply_with(400)
    for _ in range(2):
        api.post("/notifications/webhook", {"url": flaky.url, "payload": {}}, headers={"Idempotency-Key": "once"})
    api.send_webhook(url=refusing.url)
    test_api.send_webhook(url=flaky.url)
    worker.drain()

    now = scrape()
    assert now.jobs() == [2, 1, 1]
    for outcome, count in {"accepted": 1, "try_later": 1, "rejected": 1, "unknown": 0}.items():
        assert now("provider_outcomes_total", channel="webhook", outcome=outcome) == count
    assert (now("delivery_seconds_bucket", le="0.025"), now("delivery_seconds_bucket", le="+Inf")) == (0, 1)
    job = Job.objects.get(state="completed", test=False)
    assert now("delivery_seconds_sum") >= (job.finished_at - job.created_at).total_seconds() - 0.001


def test_an_email_counts_for_its_provider(scrape, api, smtp, worker):
    assert api.post("/providers", smtp.provider).status_code == 201
    api.send_email(**{"from": "shop@shop.example"})
    worker.drain()

    assert scrape()("provider_outcomes_total", channel="email", provider="smtp", outcome="accepted") == 1


@pytest.mark.both_setups
def test_counters_outlast_folding_and_a_deleted_tenant(scrape, api, receiver, worker):
    api.send_webhook(url=receiver.url)
    worker.drain()
    before = scrape()

    Tally.objects.update(start=F("start") - 3600)
    list(fold_tallies())
    list(erase(Tenant.objects.filter(id=api.tenant.id)))

    assert not Tally.objects.filter(tenant=api.tenant.id).exists()
    assert (scrape().samples, before.jobs()) == (before.samples, [1, 1, 0])


@pytest.mark.both_setups
def test_a_sending_request_writes_no_count(api, receiver):
    with CaptureQueriesContext(connection) as queries:
        api.send_webhook(url=receiver.url)
    assert queries
    assert not [query for query in queries if "tally" in query["sql"]]


@pytest.mark.both_setups
def test_the_backlog_tells_waiting_from_paused_and_says_when_it_stopped_counting(
    scrape, api, receiver, monkeypatch, request
):
    for campaign in "news", "news", "news", "held":
        api.send_webhook(url=receiver.url, campaign=campaign)
    api.post("/pauses", {"campaign": "held"})
    Job.objects.update(due_at=timezone.now() - timedelta(minutes=10))
    Job.objects.filter(campaign="held").update(due_at=timezone.now() - timedelta(days=1))

    now = scrape()
    assert [now("backlog_jobs", queue="webhook.normal", state=state) for state in ("waiting", "paused")] == [3, 1]
    assert 600 <= now("backlog_oldest_wait_seconds") < 3600
    assert now("backlog_capped") == 0

    request.addfinalizer(backlog.walk_sql.cache_clear)
    backlog.walk_sql.cache_clear()
    monkeypatch.setattr(backlog, "FULL_COUNT", 2)
    assert scrape()("backlog_capped", queue="webhook.normal") == 1


def test_long_outages_and_a_pause_of_everything_are_measured(scrape, api, receiver, smtp, simulation):
    def figures():
        return [scrape()(name) for name in ("providers_down", "endpoints_down", "paused_seconds")]

    api.post("/providers", smtp.provider)
    api.post("/endpoints", {"url": receiver.url, "eventTypes": ["*"]})
    smtp.switch_off()
    receiver.reply_with(404)
    api.send_email(**{"from": "hi@shop.example"})
    api.post("/events", {"type": "order.paid", "data": {}})
    simulation.run(minutes=59)
    assert figures() == [0, 0, 0]

    pause_whole(None)
    simulation.run(minutes=2)
    assert figures() == [1, 1, pytest.approx(120, abs=1)]


def test_the_example_rules_name_real_metrics(scrape, api, receiver, worker):
    api.send_webhook(url=receiver.url)
    worker.drain()
    named = set(re.findall(r"notifykit_\w+", (Path(__file__).parents[3] / "docs/alerts.yml").read_text()))
    assert named
    assert named <= {one.name for one in scrape().samples}


@pytest.mark.both_setups
def test_every_process_gives_the_whole_installations_figures(deployment, receiver, wait_until):
    deployment.up(NOTIFYKIT_METRICS_TOKEN=TOKEN)
    api, port = deployment.create_tenant(), free_port()
    other = deployment.add_web(port=port)
    urls = [deployment.url, f"http://127.0.0.1:{port}"]

    def scrape(url):
        return Scrape(urllib3.request("GET", f"{url}/metrics", headers=BEARER).data)

    for api.url in urls * 2:
        api.send_webhook(url=receiver.url)
    wait_until(lambda: all(scrape(url).jobs() == [4, 4, 0] for url in urls))
    assert scrape(urls[1])("workers_alive") == 1

    api.send_webhook(url=receiver.url)
    assert other.stop() == 0
    assert scrape(urls[0])("jobs_accepted_total") == 5


def test_triggers_and_runs_that_no_worker_takes_are_measured(scrape, api, simulation):
    add_workflow(api, {"id": "pause", "type": "delay", "seconds": 100})
    trigger(api, to=[{"id": "ada"}])
    overdue = []

    for seconds in 30, 150, 10:
        simulation.skip(seconds=seconds)
        overdue.append(round(scrape()("runs_overdue_seconds")))
        simulation.work()

    assert overdue == [30, 50, 0]
