import pytest

from tenants.keys import clear_caches
from tenants.models import Tenant, User

pytestmark = pytest.mark.both_setups


@pytest.mark.parametrize("part", ["tenant", "channel", "campaign", "destination"])
def test_a_pause_holds_its_jobs_and_no_others(api, make_api, make_receiver, worker, part):
    paused, other = make_receiver(), make_receiver()
    what = {"channel": "WEBHOOK", "campaign": "spring", "destination": f"{paused.url}/any/path"}
    pause = api.post("/pauses", {part: what[part]} if part in what else {}).data
    held = api.send_webhook(url=paused.url, campaign="spring")["jobId"]
    free = api if part in ("campaign", "destination") else make_api()
    worker.start()

    free.wait_for(free.send_webhook(url=other.url, priority=10)["jobId"])
    assert (api.job(held)["waiting"], paused.received) == ({"reason": "paused", "until": None}, [])

    assert api.delete(f"/pauses/{pause['id']}").status_code == 200
    api.wait_for(held)


def test_pausing_twice_needs_one_resume_and_only_its_tenant_can_give_it(api, make_api):
    first, second = (api.post("/pauses", {"campaign": "spring"}).data["id"] for _ in range(2))

    assert make_api().delete(f"/pauses/{first}").status_code == 404
    assert [pause["id"] for pause in api.get("/pauses").data["data"]] == [first] == [second]


def test_a_pause_on_something_that_is_no_destination_is_refused(api):
    assert api.post("/pauses", {"destination": "not a url"}).body["details"][0]["field"] == "destination"


@pytest.mark.parametrize("everyone", [False, True])
def test_only_the_operator_lifts_the_operators_pause(api, client, receiver, worker, everyone):
    client.force_login(User.objects.create_superuser("ops@example.com"))
    client.post("/admin/jobs/pause/add/", {"tenant": "" if everyone else api.tenant.id, "reason": "Maintenance"})
    job_id = api.send_webhook(url=receiver.url)["jobId"]
    worker.start()
    [pause] = api.get("/pauses").data["data"]

    assert (pause["by"], pause["reason"]) == ("operator", "Maintenance")
    assert api.delete(f"/pauses/{pause['id']}").status_code == 403
    assert api.job(job_id)["waiting"]["reason"] == "paused"

    client.post(f"/admin/jobs/pause/{pause['id']}/delete/", {"post": "yes"})
    api.wait_for(job_id)


def test_a_suspended_tenants_jobs_are_held(api, make_api, receiver, worker):
    job_id, other = api.send_webhook(url=f"{receiver.url}/suspended")["jobId"], make_api()
    Tenant.objects.filter(id=api.tenant.id).update(suspended=True)
    clear_caches()
    worker.start()

    other.wait_for(other.send_webhook(url=receiver.url, priority=10)["jobId"])
    assert len(receiver.received) == 1

    Tenant.objects.update(suspended=False)
    clear_caches()
    api.wait_for(job_id)
