"""A tenant's client for the API, in this process or over real HTTP."""

import json as jsonlib
from collections.abc import Mapping
from dataclasses import dataclass

import urllib3
from django.test import Client

from tests.support.waiting import wait_until


@dataclass
class ApiReply:
    status_code: int
    headers: Mapping[str, str]
    content: bytes

    @property
    def body(self):
        return jsonlib.loads(self.content)

    @property
    def data(self):
        assert "data" in self.body, self
        return self.body["data"]


class Api:
    """A client whose paths are relative to /api/v1. `raw` is sent as it is, and a header set to None is left out."""

    def __init__(self, key, *, tenant=None, url=None):
        self.key = key
        self.tenant = tenant
        self.url = url

    def request(self, method, path, json=None, raw=None, headers=None):
        body = raw if json is None else jsonlib.dumps(json)
        body = body.encode() if isinstance(body, str) else body
        usual = {"X-API-Key": self.key, "Content-Type": None if body is None else "application/json"}
        merged = {name.lower(): value for name, value in (usual | (headers or {})).items()}
        headers = {name: value for name, value in merged.items() if value is not None}
        path = f"/api/v1/{path.removeprefix('/')}"
        if self.url:
            reply = urllib3.request(method, self.url + path, body=body, headers=headers, retries=False, timeout=60)
            return ApiReply(reply.status, reply.headers, reply.data)
        content_type = headers.pop("content-type", "")
        reply = Client().generic(method, path, body or b"", content_type, headers=headers)
        return ApiReply(reply.status_code, reply.headers, reply.getvalue())

    def get(self, path, json=None, raw=None, headers=None):
        return self.request("GET", path, json, raw, headers)

    def post(self, path, json=None, raw=None, headers=None):
        return self.request("POST", path, json, raw, headers)

    def put(self, path, json=None, raw=None, headers=None):
        return self.request("PUT", path, json, raw, headers)

    def patch(self, path, json=None, raw=None, headers=None):
        return self.request("PATCH", path, json, raw, headers)

    def delete(self, path, json=None, raw=None, headers=None):
        return self.request("DELETE", path, json, raw, headers)

    def send_email(self, **fields):
        usual = {"to": "ada@example.com", "subject": "Hello"}
        if not fields.keys() & {"body", "html", "text"}:
            usual["body"] = "<p>Hello, Ada.</p>"
        return self._send("email", usual | fields)

    def send_webhook(self, **fields):
        return self._send("webhook", {"payload": {"event": "order.paid"}} | fields)

    def job(self, job_id):
        return self.get(f"/notifications/jobs/{job_id}").data

    def wait_for(self, job_id, status="completed", *, timeout=20):
        def job_with_status():
            job = self.job(job_id)
            return job if job["status"] == status else None

        return wait_until(job_with_status, timeout=timeout, describe=lambda: self.job(job_id))

    def _send(self, channel, fields):
        reply = self.post(f"/notifications/{channel}", fields)
        assert reply.status_code == 202, reply
        return reply.data
