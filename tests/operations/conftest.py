from datetime import timedelta

import pytest
from django.utils import timezone
from urllib3 import encode_multipart_formdata

from operations import running
from operations.models import Operation

ASYNC = {"Prefer": "respond-async"}
SINCE = {"since": "2020-01-01T00:00:00Z"}


def start_upload(api, content, campaign="sale", headers=ASYNC, **fields):
    body, kind = encode_multipart_formdata({"file": ("people.csv", content), "template": "sale", **fields})
    return api.post(f"/campaigns/{campaign}/recipients", raw=body, headers={"Content-Type": kind, **headers})


def read(api, started):
    return api.get(f"/operations/{started.data['id']}").data


def finish_all():
    list(running.run_operations())


@pytest.fixture
def work_until(monkeypatch):
    """Runs operations a step at a time until the condition holds. The runner then stands still, with its leases."""

    def work_until(condition, *, saving_every_step=False):
        runner = running.Runner()
        with monkeypatch.context() as patch:
            patch.setattr(running, "TURN_SECONDS", 0)
            patch.setattr(running, "SAVE_SECONDS", 0 if saving_every_step else 3600)
            runner.claim()
            while not condition():
                runner.take_turn()
        return runner

    return work_until


def has_done(count, stage):
    return Operation.objects.filter(stage=stage, done__gte=count).exists


def expire_leases():
    Operation.objects.update(lease_until=timezone.now() - timedelta(seconds=1))
