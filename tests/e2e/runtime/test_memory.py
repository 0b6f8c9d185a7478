"""What keeps idle processes small: children that share their parent's pages, and libraries that load when used."""

import re
import sys
from pathlib import Path

import pytest

from tests.support.servers import children_of

LATE_LIBRARIES = {"botocore", "css_inline", "dkim", "dns", "jwt", "openpyxl", "phonenumbers"}
GIVE_AN_OWNER_AND_A_SMALL_QUOTA = """
from tenants.models import Member, Tenant, User
acme = Tenant.objects.filter(name="Acme")
acme.update(jobs_per_month=1)
Member.objects.create(tenant=acme.get(), user=User.objects.create_user("ada@shop.example"), role="owner")
"""


def imported_by(process):
    """Return the modules that a process with PYTHONVERBOSE has imported."""
    return set(re.findall(r"^import '([\w.]+)'", process.log, re.MULTILINE))


def kilobytes(pid, field):
    return int(re.findall(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())[0])


@pytest.mark.both_setups
@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
def test_a_child_of_web_shares_most_of_its_memory_but_no_thread_or_connection(deployment):
    deployment.migrate()
    web = deployment.add_web()
    assert deployment.api().get("/health").status_code == 200

    [child] = children_of(web.pid)
    assert kilobytes(child, "Shared_Dirty") > 2 * kilobytes(child, "Private_Dirty")
    assert len(list(Path(f"/proc/{web.pid}/task").iterdir())) == 1
    files = [str(file.readlink()) for file in Path(f"/proc/{web.pid}/fd").iterdir()]
    assert len([file for file in files if "socket:" in file or "sqlite3" in file]) == 1  # The one that listens.


@pytest.mark.only_on("production")
def test_a_worker_that_sends_webhooks_imports_no_view_or_migration(deployment, receiver):
    deployment.migrate()
    deployment.add_web()
    worker = deployment.add_worker(PYTHONVERBOSE=1)

    deployment.create_tenant().send_webhook(url=receiver.url)
    receiver.wait_for(1)

    imported = imported_by(worker)
    assert "jobs.engine.worker" in imported
    assert not imported & {"notifykit.urls", "jobs.migrations.0001_initial", "uvicorn", *LATE_LIBRARIES}


@pytest.mark.only_on("production")
def test_a_worker_can_still_put_a_link_in_a_notice(deployment, receiver, wait_until):
    deployment.migrate()
    deployment.add_web()
    api = deployment.create_tenant()
    deployment.run("shell", "-c", GIVE_AN_OWNER_AND_A_SMALL_QUOTA)
    api.send_webhook(url=receiver.url)
    platform = deployment.api(deployment.run("platform-key").stdout.strip())

    deployment.add_worker()

    [warning] = wait_until(lambda: platform.get("/inbox").data["data"], describe=lambda: deployment.logs)
    assert re.search(r"http://127\.0\.0\.1:\d+/\S*" + api.tenant["id"], str(warning))


@pytest.mark.only_on("embedded")
def test_the_embedded_set_up_does_not_import_redis(deployment, receiver):
    api = deployment.up(PYTHONVERBOSE=1).create_tenant()

    api.send_webhook(url=receiver.url)
    receiver.wait_for(1)

    imported = imported_by(deployment.server)
    assert "notifykit.urls" in imported
    assert not imported & {"redis", *LATE_LIBRARIES}
