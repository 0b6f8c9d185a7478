import re
from datetime import timedelta

import pytest
from django.utils import timezone


def test_a_pause_made_on_the_page_is_the_apis_and_can_be_resumed(pages, api):
    assert "Nothing is paused" in pages.get("pauses/").text

    page = pages.post("pauses/", campaign="<spring>", destination="https://hooks.example/in")

    [pause] = api.get("/pauses").data["data"]
    assert (pause["campaign"], pause["destination"]) == ("<spring>", "https://hooks.example:443")
    assert "&lt;spring&gt;" in page.text
    assert "Nothing is paused" in pages.post(f"pauses/{pause['id']}/resume/").text


def test_a_refusal_is_shown_beside_its_field(pages):
    assert list(pages.post("pauses/", destination="nowhere").context["form"].errors) == ["destination"]


def test_the_title_is_also_the_heading_and_a_table_is_a_named_region_that_escapes_its_cells(pages):
    page = pages.post("pauses/", reason="<b>Maintenance</b>").text

    assert "<title>Pauses · NotifyKit</title>" in page
    assert "<h1>Pauses</h1>" in page
    assert 'role="region" aria-label="Pauses"><table>\n    <thead>' in page
    assert "&lt;b&gt;Maintenance&lt;/b&gt;" in page


def test_an_endpoints_url_holds_its_events_and_the_direct_webhooks_there(pages, api):
    url = "https://hooks.example/in"
    for path in "", "/elsewhere":
        api.post("/endpoints", {"url": url + path, "eventTypes": ["*"]})
    jobs = [job["jobId"] for job in api.post("/events", {"type": "paid", "data": {}}).data["jobs"]]
    jobs.append(api.send_webhook(url=url)["jobId"])

    page = " ".join(pages.post("pauses/", url=url).text.split())

    assert [api.job(job_id)["waiting"]["reason"] for job_id in jobs] == ["paused", "turn", "paused"]
    assert "Every event to <a" in page
    assert "Every direct webhook or Web Push message to <code>https://hooks.example:443" in page


@pytest.mark.both_setups
def test_only_real_destinations_are_offered_and_a_providers_name_claims_no_more_than_it_holds(pages, api, smtp):
    api.post("/providers", smtp.provider)
    api.send_email(**{"from": "hi@shop.example"})
    api.send_webhook(url="https://hooks.example/in")
    endpoint = api.post("/endpoints", {"url": "https://kim.example", "eventTypes": ["*"]}).data

    offered = re.findall(r'value="([^"]*)"', str(pages.get("pauses/").context["form"]["destination"]))

    assert offered == ["", endpoint["destination"], "https://hooks.example:443"]
    assert list(pages.post("pauses/", url="SMTP").context["form"].errors) == ["url"]
    api.post("/pauses", {"destination": "SMTP"})
    assert "Jobs that name no provider still go" in pages.get("pauses/").text


def test_pausing_again_keeps_the_newest_reason(pages, api):
    for reason in "First", "Second", "":
        pages.post("pauses/", channel="email", reason=reason)

    assert [pause["reason"] for pause in api.get("/pauses").data["data"]] == ["Second"]


def test_a_pause_of_an_unknown_campaign_warns(pages, api):
    api.send_webhook(url="https://hooks.example", campaign="spring")

    assert "No campaign" not in pages.post("pauses/", campaign="spring").text
    assert "No campaign is called “sprnig”" in pages.post("pauses/", campaign="sprnig").text
    assert "No campaign has this name yet" in pages.get("pauses/").text


def test_a_scheduled_job_says_that_it_is_paused(pages, api):
    send_at = (timezone.now() + timedelta(hours=1)).isoformat()
    job_id = api.send_webhook(url="https://hooks.example", sendAt=send_at)["jobId"]
    pages.post("pauses/", reason="Moving house")

    page = pages.get(f"jobs/{job_id}/").text

    assert "will be sent" not in page
    assert "until you resume a pause: “Moving house”" in page
    assert ", and paused" in pages.get("jobs/").text
    assert api.job(job_id)["waiting"]["reason"] == "scheduled"
