"""A workflow's page, a run's page, and the pages that lead to them."""

from html import unescape

import pytest

from tenants.models import Tenant
from tests.support.pages import form_on
from tests.support.people import add_list, add_subscriber, add_topic, put
from tests.support.workflows import BELL, DIGEST_BELL, GATHER, add_workflow, run_of, runs, statuses, step, trigger
from workflows.models import Run

PAUSE = {"id": "pause", "type": "delay", "seconds": 3600}
TEXT = {"id": "text", "type": "sms", "template": "comment"}


def press(pages, page, path):
    return pages.post(path, **form_on(page, pages.url(path)))


def fail_a_run(api, simulation, **fields):
    """Its template reads `data.text`, which is missing."""
    made = trigger(api, None, **fields)
    simulation.run(seconds=2)
    assert run_of(api, made)["status"] == "failed"
    return made


def test_a_run_says_what_each_step_did_and_its_jobs_and_subscriber_lead_back(pages, api, simulation):
    add_workflow(api, BELL, TEXT, PAUSE, BELL | {"id": "again"})
    made = trigger(api, "<b>Hello</b>")
    simulation.run(seconds=2)
    run, ada = run_of(api, made), pages.tenant.subscriber_set.get()
    path, job = f"runs/{run['id']}/", f"jobs/{step(run, 'bell')['jobId']}/"

    page = pages.get(path).text
    for shown in "The subscriber has no", "It waits for the delay to end, until <time", "Not reached yet", "data-live":
        assert shown in page
    for link in job, f"subscribers/{ada.id}/", f"triggers/{made}/", "workflows/flow/":
        assert f'href="{pages.url(link)}"' in page
    assert "&lt;b&gt;Hello" in page
    for other in job, f"subscribers/{ada.id}/", f"triggers/{made}/", "workflows/flow/", "runs/":
        assert f'href="{pages.url(path)}"' in pages.get(other).text
    assert "(skipped): The subscriber has no" in pages.get(f"subscribers/{ada.id}/").text

    simulation.run(hours=1, seconds=5)
    assert "data-live" not in pages.get(path).text
    Run.objects.all().delete()
    assert "Its run is no longer kept" in pages.get(job).text


def test_continuing_ends_only_the_wait_that_the_page_showed(pages, api, simulation):
    add_workflow(api, PAUSE, PAUSE | {"id": "second"})
    made = trigger(api)
    simulation.run(seconds=2)
    path = f"runs/{run_of(api, made)['id']}/"
    page = pages.get(path)

    press(pages, page, f"{path}continue/")
    simulation.run(seconds=2)
    assert "has already gone on" in pages.post(f"{path}continue/", step_id="pause").text
    simulation.run(seconds=2)
    assert statuses(run_of(api, made)) == {"pause": "completed", "second": "waiting"}

    assert "Cancel run" not in press(pages, page, f"{path}cancel/").text
    assert run_of(api, made)["status"] == "cancelled"


def test_a_digests_runs_lead_to_each_other_and_are_counted(pages, api, simulation):
    add_workflow(api, GATHER, DIGEST_BELL)
    add_subscriber(api, "lin")
    for to in "ada", "ada", "ada", "lin":
        trigger(api, to=[to])
    simulation.run(minutes=11)
    carrier, item, _ = runs(api, "subscriber=ada")

    page = pages.get(f"runs/{item['id']}/")
    assert f'{carrier["id"]}/">The run that carries' in page.text
    assert "All its 3 runs" in page.text
    listed = pages.get("runs/", digest=page.context["run"].digest_id)
    assert [row.run.external_id for row in listed.context["runs"]] == ["ada"] * 3
    assert all(count in pages.get("workflows/flow/").text for count in ("2 went on", "2 digested", "2 made a job"))
    assert "made a job" not in pages.get("workflows/flow/", test=1).text


def test_an_item_and_its_trigger_say_that_their_digest_has_failed_and_retry_it(pages, api, simulation):
    put(api, "/templates/strict", {"feed": {"title": "{{ data.absent }}"}})
    add_workflow(api, GATHER, BELL | {"template": "strict"})
    first, second = trigger(api), trigger(api)
    simulation.run(minutes=11)
    item_page, page = pages.get(f"runs/{run_of(api, second)['id']}/"), pages.get(f"triggers/{second}/")

    assert "has failed, so the later steps wait" in item_page.text
    assert "The other runs in its digest are not cancelled" in item_page.text
    assert f'{run_of(api, first)["id"]}/">A digest' in page.text

    put(api, "/templates/strict", {"feed": {"title": "Fixed"}})
    press(pages, page, f"triggers/{second}/retry/")
    simulation.run(seconds=2)
    assert run_of(api, first)["status"] == "completed"


def test_runs_are_filtered(pages, api, test_api, simulation):
    add_workflow(api, PAUSE | {"if": "subscriber.id == 'ada'"})
    add_workflow(api, PAUSE, name="other")
    add_subscriber(api, "lin")
    trigger(api, to=["ada", "lin"])
    trigger(api, name="other")
    trigger(test_api, to=[{"id": "kim"}])
    simulation.run(seconds=2)

    def listed(path="workflows/flow/", **query):
        return sorted(row.run.external_id for row in pages.get(path, **query).context["runs"])

    assert listed() == ["ada", "lin"]
    assert listed(status="completed") == listed(subscriber="lin") == ["lin"]
    assert listed(test=1) == listed(test=1, subscriber="kim") == ["kim"]
    assert listed("runs/", subscriber="ada") == ["ada", "ada"]
    assert listed(status="odd") == listed(subscriber="a\0") == listed("runs/", digest="x") == []


@pytest.mark.parametrize("retried", ["workflow", "trigger", "run"])
def test_failed_live_runs_need_attention_until_they_are_retried(pages, api, test_api, simulation, retried):
    add_workflow(api, BELL)
    tested = fail_a_run(test_api, simulation)
    assert "of flow ha" not in pages.get().text
    made = fail_a_run(api, simulation)
    [concern] = [each for each in pages.get().context["concerns"] if each.title == "1 run of flow has failed"]
    assert "data.text: is missing" in pages.client.get(concern.url).text

    put(api, "/templates/comment", {"feed": {"title": "Fixed"}})
    paths = {"workflow": "workflows/flow/", "trigger": f"triggers/{made}/", "run": f"runs/{run_of(api, made)['id']}/"}
    press(pages, pages.get(paths[retried]), f"{paths[retried]}retry/")
    simulation.run(seconds=2)

    assert (run_of(api, made)["status"], run_of(test_api, tested)["status"]) == ("completed", "failed")
    assert "of flow ha" not in pages.get().text


def test_a_trigger_whose_list_was_deleted_needs_attention(pages, api, simulation):
    add_workflow(api, BELL)
    add_list(api, "crowd", "ada")
    trigger(api, to=[{"list": "crowd"}])
    api.delete("/lists/crowd")
    simulation.run(seconds=2)

    [concern] = [each for each in pages.get().context["concerns"] if "trigger of flow" in each.title]
    assert "crowd" in concern.detail
    assert concern.detail in unescape(pages.get(concern.url).text)


@pytest.mark.parametrize("sensitive", ["never", "then", "since"])
def test_data_and_errors_that_quote_it_are_content(pages, member, api, simulation, sensitive):
    put(api, "/templates/comment", {"feed": {"title": "{{ data.text | plus: 1 }}"}})
    add_workflow(api, BELL | {"sensitive": sensitive == "then"})
    made = trigger(api, "secret-text", actor={"name": "secret-actor"})
    simulation.run(seconds=2)
    add_workflow(api, BELL | {"sensitive": sensitive == "since"})
    path, ada = f"runs/{run_of(api, made)['id']}/", pages.tenant.subscriber_set.get()

    for each in path, "runs/", "workflows/flow/", f"triggers/{made}/", f"subscribers/{ada.id}/":
        assert "secret-" not in member.get(each).text
        assert "secret-" not in pages.get(each).text or sensitive == "never", each
    shown = [secret in pages.get(path).text for secret in ("secret-text", "secret-actor")]
    assert shown == [sensitive == "never"] * 2


def test_a_member_is_told_of_a_spent_quota(member, api, tenant, simulation):
    add_workflow(api, BELL)
    Tenant.objects.filter(id=tenant.id).update(jobs_per_month=0)
    made = trigger(api)
    simulation.run(seconds=2)
    run = run_of(api, made)

    assert run["errorCode"] == "quota_exceeded"
    assert run["errorMessage"] in unescape(member.get(f"runs/{run['id']}/").text)


def test_an_erased_subscribers_run_can_still_be_read(pages, api, simulation):
    add_workflow(api, PAUSE)
    made = trigger(api)
    simulation.run(seconds=2)
    api.delete("/subscribers/ada")
    simulation.run(seconds=2)

    assert "flow for an erased subscriber" in pages.get(f"runs/{run_of(api, made)['id']}/").text


@pytest.mark.parametrize(("fields", "status"), [({}, "waiting"), ({"cancel_runs": "on"}, "cancelled")])
def test_deleting_cancels_runs_only_if_asked_and_spares_a_newer_version(pages, api, simulation, fields, status):
    add_workflow(api, PAUSE)
    made = trigger(api)
    simulation.run(seconds=2)
    path = "workflows/flow/delete/"
    stale = form_on(pages.get(path))
    add_workflow(api, PAUSE, BELL)

    assert "was not deleted" in pages.post(path, **stale, **fields).text
    assert run_of(api, made)["status"] == "waiting"
    pages.post(path, **form_on(pages.get(path)), **fields)

    assert api.get("/workflows/flow").status_code == 404
    assert run_of(api, made)["status"] == status
    assert "a workflow that was deleted" in pages.get(f"runs/{run_of(api, made)['id']}/").text


@pytest.mark.parametrize("gone", ["template", "part", "topic"])
def test_a_workflow_says_that_what_a_step_needs_is_gone(pages, api, simulation, gone):
    add_topic(api)
    add_workflow(api, BELL | {"topic": "comments"})
    assert "cannot send" not in pages.get("workflows/flow/").text

    if gone == "part":
        put(api, "/templates/comment", {"sms": {"text": "Hello"}})
    else:
        api.delete("/templates/comment" if gone == "template" else "/topics/comments")

    [(_, _, problem)] = (page := pages.get("workflows/flow/")).context["steps"]
    assert "comment" in problem
    assert f"This step cannot send: {problem}" in unescape(page.text)
    assert form_on(pages.get("workflows/flow/edit/"))["step-0-template"] == "comment"
    made = trigger(api)
    simulation.run(seconds=2)
    assert run_of(api, made)["status"] == "failed"
