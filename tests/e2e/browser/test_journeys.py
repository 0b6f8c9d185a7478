import re

import pytest
from playwright.sync_api import expect

from tests.e2e.browser.steps import create_key, follow, open_section, press

pytestmark = pytest.mark.only_on("embedded")


def test_a_newcomer_gets_from_the_first_sign_in_to_a_delivered_email(smtp, operator_page, deployment, check_page):
    page = operator_page
    expect(page.get_by_role("heading", name="Send your first message")).to_be_visible()
    check_page(page)

    page.goto(f"{page.url}providers/add/smtp/")
    for field in "host", "port", "username":
        page.locator(f"[name={field}]").fill(str(smtp.provider[field]))
    page.locator("[name=password]").fill("wrong")
    press(page, "Check and save")
    expect(page.get_by_role("alert")).to_contain_text("refused the login")
    page.locator("[name=username]").fill(smtp.username)
    page.locator("[name=password]").fill(smtp.password)
    press(page, "Check and save")
    page.locator("form", has=page.get_by_role("button", name="Save sender")).get_by_role("textbox").fill(
        "hi@shop.example"
    )
    press(page, "Save sender")

    open_section(page, "Overview")
    page.get_by_label("To", exact=True).fill("customer@example.com")
    press(page, "Send a test email")

    expect(page.locator("main .badge", has_text="Completed").first).to_be_visible()
    assert smtp.received[0].message["To"] == "customer@example.com"
    assert "+05:30" in page.locator("time").first.get_attribute("datetime")
    open_section(page, "Overview")
    expect(page.get_by_role("heading", name="Send your first message")).to_have_count(0)


def test_a_failed_job_appears_by_itself_and_is_retried_from_its_page(operator_page, deployment, receiver):
    page, api = operator_page, create_key(operator_page, deployment)
    open_section(page, "Jobs")
    assert api.key not in page.content()
    receiver.reply_with(404, 200)

    job_id = api.send_webhook(url=receiver.url)["jobId"]

    expect(page.locator("tbody")).to_contain_text("Failed")
    follow(page, page.locator(f"a[href*='{job_id}']").first)
    expect(page.locator("main")).to_contain_text("404")
    press(page, "Retry")
    expect(page.locator("main .badge", has_text="Completed").first).to_be_visible()


def test_an_email_preview_runs_no_script_and_loads_nothing(operator_page, deployment, receiver):
    page, overview = operator_page, operator_page.url
    api = deployment.api(re.search(r"nh_test_\w+", deployment.server.log)[0])
    body = f"""
        <p>Untouched</p><script>document.querySelector("p").textContent = "Changed"</script>
        <img src="{receiver.url}/pixel"><link rel="stylesheet" href="{receiver.url}/style">
        <meta http-equiv="refresh" content="0; url={receiver.url}/away"><iframe src="{receiver.url}/frame"></iframe>
    """
    job_id = api.wait_for(api.send_email(body=body)["jobId"])["id"]

    page.goto(f"{overview}inbox/{job_id}/", wait_until="networkidle")

    expect(page.frame_locator("iframe").locator("p")).to_have_text("Untouched")
    assert receiver.received == []
    page.errors.clear()  # The browser reports each thing that it blocked.
