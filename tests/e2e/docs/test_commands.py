"""The manual's commands, run by a shell as they are written, but for the addresses and the keys."""

import pytest
from standardwebhooks import Webhook

from tests.e2e.docs.manual import blocks_in, make_clone, printed_keys, replies_to

pytestmark = pytest.mark.only_on("embedded")


def test_the_readme_and_the_quick_start_work_as_written(tmp_path, deployment, receiver, smtp, wait_until):
    start, *readme = blocks_in("README.md", "sh")
    same_start, *quickstart = blocks_in("docs/quickstart.md", "sh")
    assert start == same_start
    deployment.program = [make_clone(tmp_path) / start.strip()]
    server = deployment.spawn("--port", deployment.port)
    server.wait_for_log("is listening on")
    printed = printed_keys(server.log)
    substitutes = {
        "http://127.0.0.1:8000": deployment.url,
        "nh_test_...": printed["Test API key"],
        "nh_...": printed["API key"],
        "https://shop.example": receiver.url,
        '"smtp.example.com", "port": 587': f'"{smtp.host}", "port": {smtp.port}',
        '"secret"': f'"{smtp.password}"',
    }

    first, _ = replies_to("".join(readme), substitutes)
    second, _, webhook, _, _, email, listing = replies_to("".join(quickstart), substitutes)

    for receipt in first, second:
        deployment.api(printed["Test API key"]).wait_for(receipt["jobId"])
    assert len(replies_to("".join(readme), substitutes)[1]["data"]) >= 2
    assert [job["id"] for job in listing["data"]] == [email["jobId"], webhook["jobId"]]
    [request] = receiver.wait_for()
    assert Webhook(printed["Signing secret"]).verify(request.body, dict(request.headers))["id"] == 42
    assert [sent.recipients for sent in wait_until(lambda: smtp.received)] == [["ada@example.com"]]
