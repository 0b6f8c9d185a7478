import os
from io import StringIO

import pytest
from django.apps import apps
from django.core.mail import send_mail
from django.core.management import CommandError, call_command
from django.db.models import BinaryField
from standardwebhooks import Webhook

from jobs.monitoring.health import live_workers
from notifykit.core.encryption import check_keys, fingerprint

pytestmark = pytest.mark.both_setups


def stored_bytes():
    return [
        bytes(value)
        for model in apps.get_models()
        for field in model._meta.fields
        if isinstance(field, BinaryField)
        for value in model.objects.values_list(field.name, flat=True)
        if value
    ]


def test_after_a_rotation_the_old_key_is_not_needed(api, test_api, receiver, smtp, worker, settings):
    [old], new = settings.ENCRYPTION_KEYS, os.urandom(32)
    check_keys()
    api.post("/providers", smtp.provider)
    test_api.send_webhook(url=f"{receiver.url}/simulated")
    worker.drain()
    api.send_webhook(url=f"{receiver.url}/live", headers={"X-Token": "hunter2"})
    api.send_email(**{"from": "shop@example.com"})
    api.put("/subscribers/ada", {"data": {"plan": "pro"}, "chatUrl": "https://chat.example/hook"})
    send_mail("Sign in", "Your code", None, ["ada@example.com"])

    settings.ENCRYPTION_KEYS = [new, old]
    call_command("rotate_keys", stdout=StringIO())
    settings.ENCRYPTION_KEYS = [new]
    check_keys()

    assert {value[:8] for value in stored_bytes()} == {fingerprint(new)}
    worker.drain()
    [request] = receiver.received
    assert (request.target, request.headers["X-Token"], len(smtp.received)) == ("/live", "hunter2", 1)
    Webhook(api.tenant.signing_secret).verify(request.body, dict(request.headers))
    assert api.get("/inbox").data["data"][0]["payload"]["url"].endswith("/simulated")


def test_a_rotation_waits_until_every_worker_has_the_new_key(worker, settings, wait_until):
    worker.start()
    wait_until(live_workers().exists)
    settings.ENCRYPTION_KEYS = [os.urandom(32), *settings.ENCRYPTION_KEYS]

    with pytest.raises(CommandError, match="Restart every web and worker"):
        call_command("rotate_keys")
