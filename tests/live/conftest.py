import os
import shlex
import subprocess

import pytest

from tests.live.keys import masked
from tests.support.receiver import Reply

PERSON_SECONDS = 300


def pytest_configure(config):
    if config.getoption("live"):
        # Longer tracebacks show arguments and locals, where a key may be in base64 and so escape the mask.
        config.option.tbstyle, config.option.showlocals, config.option.fulltrace = "short", False, False


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.failed:
        report.longrepr = masked(report.longreprtext)
    report.sections = [(title, masked(text)) for title, text in report.sections]
    return report


@pytest.fixture
def ask_person(service, receiver):
    """Return a function that opens a page for a person, and returns the path at `receiver` that they come back to."""
    if not (browser := os.environ.get("LIVE_BROWSER")):
        pytest.skip(f"{service.label}'s own page needs a person, and LIVE_BROWSER to open it")
    receiver.reply_with(Reply(200, {"Content-Type": "text/plain"}, "You can close this tab."))

    def ask_person(url):
        subprocess.Popen([*shlex.split(browser), url])  # It may last as long as the person's browser does.
        return receiver.wait_for(timeout=PERSON_SECONDS)[0].target

    return ask_person
