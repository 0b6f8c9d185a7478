"""The guide's commands, run by a shell as they are written, with its page open in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.e2e.browser.conftest import browser_page, chromium  # noqa: F401
from tests.e2e.docs.manual import blocks_in, printed_keys, replies_to
from tests.support.workflows import statuses

pytestmark = pytest.mark.only_on("embedded")

GUIDE = "docs/first-workflow.md"


def test_the_guide_leads_to_the_bell_and_its_digest(deployment, browser_page, tmp_path, wait_until):  # noqa: F811
    start, keys, write_workflow, write_page, ring, list_runs, comment, read_inbox = blocks_in(GUIDE, "sh")
    assert start == blocks_in("README.md", "sh")[0]
    printed = printed_keys(deployment.up().server.log)
    ours = {
        "http://127.0.0.1:8000": deployment.url,
        "nh_test_...": printed["Test API key"],
        "nh_...": printed["API key"],
    }

    def run(commands):
        return replies_to(keys + commands, ours, tmp_path)

    def listed(commands):
        return run(commands)[0]["data"]

    run(write_workflow + write_page)
    browser_page.goto((tmp_path / "bell.html").as_uri())
    browser_page.locator("[part~=bell]").click()
    expect(browser_page.locator("[part~=empty]")).to_be_visible()

    run(ring)

    expect(browser_page.locator("[part~=count]")).to_have_text("1")
    expect(browser_page.locator("[part~=title]")).to_have_text("Kim commented")
    waiting = [{"bell": "completed", "gather": "waiting", "mail": "pending"}]
    wait_until(lambda: list(map(statuses, listed(list_runs))) == waiting, describe=lambda: listed(list_runs))

    run(comment)

    wait_until(lambda: len(listed(read_inbox)) >= 4, describe=lambda: listed(read_inbox))
    inbox = listed(read_inbox)
    assert sorted(message["type"] for message in inbox) == ["email", "feed", "feed", "feed"]
    [email] = (message["payload"] for message in inbox if message["type"] == "email")
    assert (email["subject"], email["text"].strip()) == ("New comments: 3", blocks_in(GUIDE, "text")[0].strip())
    expect(browser_page.locator("[part~=count]")).to_have_text("1")
