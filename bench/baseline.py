"""The usual Django and Celery design, as a yardstick: a row and a task per webhook. No guard, quota or log.

    DATABASE_URL=postgres://... REDIS_URL=redis://... SSL_CERT_FILE=ca.pem baseline.py PORT

Starts a web process and a worker, and runs until it is sent SIGTERM. Any API key is a tenant.
It is what NotifyKit is measured against, so its behaviour must not change.
"""

import hashlib
import hmac
import json
import os
import signal
import subprocess
import sys
import threading
import time
import uuid
from pathlib import Path

import django
import environ
import requests
from celery import Celery
from django.conf import settings

settings.configure(
    SECRET_KEY="baseline",
    ALLOWED_HOSTS=["127.0.0.1"],
    ROOT_URLCONF=__name__,
    DATABASES={"default": {**environ.Env().db(), "OPTIONS": {"pool": {"min_size": 4, "max_size": 16}}}},
    DATA_UPLOAD_MAX_MEMORY_SIZE=None,
    REST_FRAMEWORK={"UNAUTHENTICATED_USER": None, "DEFAULT_AUTHENTICATION_CLASSES": []},
)
django.setup()

from django.core.wsgi import get_wsgi_application  # noqa: E402
from django.db import connection, models  # noqa: E402
from django.urls import path  # noqa: E402
from rest_framework import serializers  # noqa: E402
from rest_framework.decorators import api_view  # noqa: E402
from rest_framework.request import Request  # noqa: E402
from rest_framework.response import Response  # noqa: E402

celery = Celery("baseline", broker=os.environ["REDIS_URL"])
celery.conf.update(task_default_queue="baseline", task_ignore_result=True, task_acks_late=True)
local = threading.local()


class Tenant(models.Model):
    key_hash = models.CharField(max_length=64, unique=True)

    class Meta:
        app_label = "baseline"


class Job(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    tenant = models.ForeignKey(Tenant, models.CASCADE)
    url = models.TextField()
    payload = models.JSONField()
    status = models.CharField(max_length=12, default="pending")

    class Meta:
        app_label = "baseline"


class Webhook(serializers.Serializer):
    url = serializers.URLField()
    payload = serializers.JSONField()


@celery.task(name="deliver", autoretry_for=(requests.RequestException,), retry_backoff=True, max_retries=2)
def deliver(job_id: str) -> None:
    row = Job.objects.filter(id=job_id)
    job = row.get()
    row.update(status="processing")
    connection.close()
    body = json.dumps(job.payload).encode()
    signature = hmac.new(b"secret", f"{int(time.time())}.".encode() + body, "sha256").hexdigest()
    if not hasattr(local, "session"):
        local.session = requests.Session()
        local.session.trust_env = False
        local.session.verify = os.environ["SSL_CERT_FILE"]
    local.session.post(job.url, body, headers={"X-Webhook-Signature": signature}, timeout=30).raise_for_status()
    row.update(status="completed")
    connection.close()


@api_view(["POST"])
def accept(request: Request) -> Response:
    tenant, _ = Tenant.objects.get_or_create(key_hash=hashlib.sha256(request.headers["X-API-Key"].encode()).hexdigest())
    items = Webhook(data=request.data.get("notifications", [request.data]), many=True)
    items.is_valid(raise_exception=True)
    jobs = Job.objects.bulk_create(Job(tenant=tenant, **item) for item in items.validated_data)
    for job in jobs:
        deliver.delay(str(job.id))
    return Response({"jobs": [job.id for job in jobs]}, status=202)


urlpatterns = [path("api/v1/notifications/webhook", accept), path("api/v1/notifications/batch", accept)]
application = get_wsgi_application()


def main(port: str) -> None:
    with connection.schema_editor() as schema:
        schema.execute("DROP TABLE IF EXISTS baseline_job, baseline_tenant")
        schema.create_model(Tenant)
        schema.create_model(Job)
    celery.control.purge()
    commands = [
        f"granian --interface wsgi --port {port} --blocking-threads 4 --no-log baseline:application",
        "celery -q -A baseline:celery worker -P threads -c 100 --without-mingle --without-gossip --without-heartbeat",
    ]
    here = Path(__file__).parent
    children = [subprocess.Popen([sys.executable, "-B", "-m", *command.split()], cwd=here) for command in commands]
    signal.signal(signal.SIGTERM, lambda *_: [child.terminate() for child in children])
    for child in children:
        child.wait()


if __name__ == "__main__":
    main(sys.argv[1])
