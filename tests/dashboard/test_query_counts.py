import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from jobs.intake import TEST_DESTINATION
from jobs.models import Job
from providers.routing import ALL_PROVIDERS, PLATFORM_PROVIDERS
from tenants.members import invite
from tests.support.people import add_subscriber
from tests.support.workflows import BELL, GATHER, add_templates, add_workflow, runs, trigger

pytestmark = pytest.mark.both_setups


LISTS = ("", "campaigns/", "pauses/", "inbox/", "domains/", "suppressions/", "keys/", "members/", "/tenants/")


def queries(pages, path):
    pages.get(path)
    with CaptureQueriesContext(connection) as made:
        assert pages.get(path).status_code == 200
    return len(made)


def test_more_rows_take_no_more_queries(pages, make_pages, make_api, api, test_api, sendgrid, worker):
    def add_one_of_each(name):
        test_api.send_email(campaign=name)
        worker.drain()
        assert api.post("/pauses", {"campaign": name}).status_code == 201
        assert api.post("/domains", {"domain": f"{name}.example"}).status_code == 201
        assert api.post("/suppressions", {"email": f"{name}@example.com"}).status_code == 201
        make_api(tenant=pages.tenant)
        make_pages(f"{name}@example.com")
        invite(pages.tenant, f"guest-{name}@example.com", "member", by=pages.user)

    api.post("/providers", sendgrid.provider)
    add_one_of_each("first")
    for_one = {path: queries(pages, path) for path in LISTS}
    for name in "second", "third", "fourth":
        add_one_of_each(name)

    # A cached tenant may have lapsed, which costs one.
    assert [path for path in LISTS if queries(pages, path) > for_one[path] + 1] == []


def test_more_workflows_and_runs_take_no_more_queries(pages, api, worker):
    def add_one_of_each(name):
        add_workflow(api, BELL, GATHER, name=name)
        add_subscriber(api, name)
        trigger(api, name=name)
        made = trigger(api, to=["ada", name], name="first")
        worker.drain()
        return made

    add_templates(api)
    add_subscriber(api)
    trigger_id = add_one_of_each("first")
    ada = pages.tenant.subscriber_set.get(external_id="ada")
    [run] = runs(api, f"trigger={trigger_id}&subscriber=ada")
    paths = ("", "workflows/", "workflows/first/", "workflows/first/edit/", "runs/", f"runs/{run['id']}/")
    paths += (f"triggers/{trigger_id}/", f"subscribers/{ada.id}/")
    for_one = {path: queries(pages, path) for path in paths}
    for name in "second", "third", "fourth":
        add_one_of_each(name)

    assert [path for path in paths if queries(pages, path) > for_one[path] + 1] == []


@pytest.mark.only_on("embedded")
@pytest.mark.parametrize(
    ("path", "index"),
    [
        ("", "job_failed_at"),
        ("jobs/?status=failed", "job_failure"),
        ("jobs/?status=failed&type=email", "job_failure"),
        ("jobs/?status=stopped", "job_stopped"),
        ("jobs/?status=failed&campaign=spring", "job_campaign_failure"),
        ("jobs/?status=stopped&campaign=spring", "job_campaign_stopped"),
        ("jobs/?q=hooks.example", "job_destination"),
        ("jobs/?status=bounced", "recipient_setback"),
        ("jobs/?q=metadata.orderId=7", "metadata_digest"),
        ("endpoints/", "job_destination"),
        ("runs/?status=failed", "run_status"),
        ("runs/?workflow=flow", "run_workflow"),
    ],
)
def test_a_page_reads_its_index_and_not_the_tenants_history(pages, api, path, index):
    api.post("/endpoints", {"url": "https://hooks.example", "eventTypes": ["*"]})
    plans = []

    def explain(execute, sql, params, many, context):
        if sql.startswith("SELECT"):
            execute(f"EXPLAIN QUERY PLAN {sql}", params, many, context)
            plans.extend(step for *_, step in context["cursor"].fetchall())
        return execute(sql, params, many, context)

    with connection.execute_wrapper(explain):
        pages.client.get(pages.url(path))

    assert any(index in step for step in plans), plans


@pytest.mark.parametrize("destination", [ALL_PROVIDERS, PLATFORM_PROVIDERS, TEST_DESTINATION])
def test_jobs_that_nobody_searches_by_destination_are_kept_out_of_its_index(add_jobs, destination):
    [index] = [index for index in Job._meta.indexes if index.name == "job_destination"]
    add_jobs(1, destination=destination)

    assert not Job.objects.filter(index.condition).exists()
