import json
import re
import signal
import subprocess

import pytest
import urllib3

from tests.support.servers import children_of

pytestmark = pytest.mark.only_on("embedded")


def test_the_printed_curl_lines_put_an_email_in_the_inbox_and_show_it(first_start, wait_until):
    send, read = re.findall(r"^ +(curl .*)$", first_start.server.log, re.MULTILINE)

    def paste(line):
        return json.loads(subprocess.run(line, shell=True, capture_output=True, check=True).stdout)["data"]

    assert paste(send)["status"] == "pending"
    [email] = wait_until(lambda: paste(read)["data"])
    assert "Hello from NotifyKit" in json.dumps(email)


def test_the_printed_login_opens_the_admin(first_start):
    url = f"{first_start.url}/accounts/login/"
    cookie = urllib3.request("GET", url).headers["Set-Cookie"].split(";")[0]
    form = {
        "login": first_start.printed["Email"],
        "password": first_start.printed["Password"],
        "csrfmiddlewaretoken": cookie.split("=")[1],
    }

    login = urllib3.request("POST", url, fields=form, headers={"Cookie": cookie}, redirect=False)

    cookies = "; ".join(cookie.split(";")[0] for cookie in login.headers.getlist("Set-Cookie"))
    assert b"Log out" in urllib3.request("GET", f"{first_start.url}/admin/", headers={"Cookie": cookies}).data


def test_the_front_page_leads_to_a_login_whose_stylesheets_and_scripts_load(first_start):
    page = urllib3.request("GET", first_start.url).data.decode()

    files = re.findall(r'"(/static/[^"]+)"', page)
    assert {urllib3.request("GET", first_start.url + file).status for file in files} == {200}


def test_a_missing_page_gives_nothing_away(first_start):
    reply = urllib3.request("GET", f"{first_start.url}/nowhere")

    assert reply.status == 404
    assert b"URLconf" not in reply.data
    assert "nowhere" not in first_start.logs


def test_everything_runs_in_one_process(first_start):
    assert first_start.api().get("/health").status_code == 200
    assert children_of(first_start.server.pid) == []


def test_only_its_owner_can_read_the_data_folder(first_start):
    files = list(first_start.data_dir.iterdir())

    assert {"keys.env", "notifykit.sqlite3"} <= {file.name for file in files}
    assert [path for path in [first_start.data_dir, *files] if path.stat().st_mode & 0o077] == []


def test_a_tenant_can_be_created_beside_the_running_server(first_start):
    api = first_start.create_tenant("Grüße & Co.", plan="indie")

    assert set(api.tenant) == {"id", "apiKey", "testApiKey", "signingSecret"}
    assert api.get("/usage").data["plan"] == "indie"


def test_a_later_start_keeps_the_keys_and_prints_only_the_folder_and_the_address(deployment):
    first = deployment.up().server
    api = deployment.api(re.search(r"nh_[0-9a-f]{64}", first.log)[0])
    first.signal(signal.SIGINT)
    assert first.wait() == 0

    later = deployment.start()

    assert later.log.splitlines() == [
        f"Data folder: {deployment.data_dir}",
        f"NotifyKit is listening on {deployment.url} (Ctrl-C stops it)",
    ]
    assert api.get("/usage").status_code == 200
