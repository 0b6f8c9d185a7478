"""An operator who is signed in to the console."""

from datetime import timedelta

import pytest
from django.contrib.admin.models import LogEntry
from django.test import Client
from django.utils import timezone

from jobs.models import Job
from tenants.models import User


@pytest.fixture
def operator(clean_slate):
    client = Client()
    client.user = User.objects.create_superuser("ops@example.com")
    client.force_login(client.user)
    return client


@pytest.fixture
def act(operator):
    def act(path, action, *ids, **fields):
        return operator.post(path, {"action": action, "_selected_action": ids, **fields}, follow=True)

    return act


@pytest.fixture
def logged():
    return lambda: [(entry.object_repr, entry.get_change_message()) for entry in LogEntry.objects.order_by("id")]


@pytest.fixture
def add_jobs(tenant):
    """Return a function that adds bare rows, for states and numbers that would take a worker long to reach."""

    def add_jobs(count=1, *, waited=0, **fields):
        then = timezone.now() - timedelta(seconds=waited)
        usual = {"tenant": tenant, "channel": "webhook", "priority": 5, "destination": "https://a.example:443"}
        row = usual | {"state": "ready", "size": 1, "due_at": then, "created_at": then} | fields
        return Job.objects.bulk_create(Job(**row, window_key=row["destination"]) for _ in range(count))

    return add_jobs
