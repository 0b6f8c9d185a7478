import hmac
import json
import re
import secrets
import time
from base64 import b64decode, b64encode
from datetime import UTC, datetime
from uuid import uuid4

from tests.support.vendors.base import Refuse, Vendor, answer, is_address, people

FIELDS = {"from", "to", "cc", "bcc", "reply_to", "subject", "text", "html", "headers", "attachments", "tags"}
ERRORS = {
    400: ("validation_error", "Invalid `to` field."),
    401: ("validation_error", "API key is invalid"),
    403: ("suspended_api_key", "This API key is suspended"),
    404: ("not_found", "Not found"),
    409: ("concurrent_idempotent_requests", "Another request with this key is in progress"),
    422: ("validation_error", "Invalid `to` field."),
    429: ("rate_limit_exceeded", "Too many requests"),
    503: ("service_unavailable", "Service unavailable"),
}
EVENTS = {
    "delivered": ("email.delivered", {}),
    "deferred": ("email.delivery_delayed", {}),
    "hard_bounce": ("email.bounced", {"bounce": {"type": "Permanent", "message": "550 no such user"}}),
    "soft_bounce": ("email.bounced", {"bounce": {"type": "Transient", "message": "552 mailbox full"}}),
    "complaint": ("email.complained", {}),
    "dropped": ("email.failed", {"failed": {"reason": "reached_daily_quota"}}),
    "unsubscribe": ("contact.updated", {"unsubscribed": True}),  # Resend has none for plain sends.
    "open": ("email.opened", {}),
    "click": ("email.clicked", {"click": {"link": "https://shop.example/"}}),
}


def error(status, name, message="Refused", headers=None):
    return answer(status, {"statusCode": status, "name": name, "message": message}, headers)


def require(condition, field):
    if not condition:
        raise Refuse(error(422, "validation_error", f"Invalid `{field}` field."))


class FakeResend(Vendor):
    type, send_path, max_bytes = "RESEND", "/emails", 40_000_000
    routes = (
        ("GET", "/domains", "list_domains"),
        ("POST", "/domains", "create_domain"),
        ("GET", "/domains/([^/]+)", "get_domain"),
        ("POST", "/domains/([^/]+)/verify", "verify_domain"),
        ("DELETE", "/domains/([^/]+)", "delete_domain"),
        ("GET", "/webhooks", "list_hooks"),
        ("POST", "/webhooks", "create_hook"),
        ("GET", "/webhooks/([^/]+)", "get_hook"),
        ("PATCH", "/webhooks/([^/]+)", "change_hook"),
    )

    def __init__(self):
        super().__init__()
        self.replays, self.secrets = {}, {}

    def make_key(self):
        return f"re_{secrets.token_hex(16)}"

    def make_id(self):
        return str(uuid4())

    def error_for(self, status):
        headers = {"retry-after": 1, "ratelimit-reset": 1, "ratelimit-remaining": 0} if status == 429 else {}
        return error(status, *ERRORS.get(status, ("application_error", "Something went wrong")), headers)

    def quota_reply(self):
        return error(429, "daily_quota_exceeded", "You have reached your daily email sending quota.")

    def no_such_domain(self):
        return error(404, "not_found", "Domain not found")

    def check_request(self, request):
        if not request.headers["User-Agent"]:
            raise Refuse(self.error_for(403))
        require(not request.body or request.headers["Content-Type"] == "application/json", "body")

    def authorize(self, request, path):
        scheme, _, key = request.headers.get("Authorization", "").partition(" ")
        if scheme != "Bearer":
            raise Refuse(error(401, "missing_api_key", "Missing API Key"))
        if key not in self.keys:
            raise Refuse(error(401 if path == self.send_path else 400, *ERRORS[401]))
        if not self.keys[key] and path != self.send_path:
            raise Refuse(error(401, "restricted_api_key", "This API key is restricted to only send emails"))
        return key

    def send(self, request, key):
        once = request.headers["Idempotency-Key"]
        if once is not None and not 1 <= len(once) <= 256:
            return error(400, "invalid_idempotency_key")
        if once in self.replays:
            body, reply = self.replays[once]
            return reply if body == request.body else error(409, "invalid_idempotent_request", "Another body")
        reply = answer(200, {"id": self.accept(request.json(), key).message_id})
        if once:
            self.replays[once] = request.body, reply
        return reply

    def accept(self, mail, key):
        require(mail.keys() <= FIELDS, "body")
        if not (all(map(mail.get, ("from", "to", "subject"))) and (mail.get("html") or mail.get("text"))):
            raise Refuse(error(422, "missing_required_field", "Missing a required field."))
        groups = {name: people(mail.get(name)) for name in ("from", "to", "cc", "bcc", "reply_to")}
        for name, group in groups.items():
            require(len(group) <= 50 and all(is_address(address) for _, address in group), name)
        require(len(senders := groups.pop("from")) == 1, "from")
        tags = {tag["name"]: tag["value"] for tag in mail.get("tags", [])}
        require(all(re.fullmatch(r"[A-Za-z0-9_-]{1,256}", word) for word in [*tags, *tags.values()]), "tags")
        require(all(isinstance(value, str) for value in mail.get("headers", {}).values()), "headers")
        if not self.knows_sender(senders[0][1]):
            message = f"The {senders[0][1].rpartition('@')[2]} domain is not verified. Please, add and verify it."
            raise Refuse(error(403, "validation_error", message))
        return self.take(
            key=key,
            sender=senders[0],
            **groups,
            subject=mail["subject"],
            html=mail.get("html", ""),
            text=mail.get("text", ""),
            headers=mail.get("headers", {}),
            files=[
                (file["filename"], file["content"], file["content_type"], file.get("content_id", ""))
                for file in mail.get("attachments", [])
            ],
            job_id=tags.get("delivery_id"),
            message_id=self.make_id(),
            raw=mail,
        )

    def records_for(self, name):
        return [
            {"type": "TXT", "name": f"resend._domainkey.{name}", "value": "p=MIGfMA0GCSqGSIb3DQEB"},
            {"type": "MX", "name": f"send.{name}", "value": "feedback-smtp.us-east-1.amazonses.com", "priority": 10},
            {"type": "TXT", "name": f"send.{name}", "value": "v=spf1 include:amazonses.com ~all"},
        ]

    def shown(self, domain):
        status = "temporary_failure" if domain.rechecking else "verified" if domain.verified else "pending"
        zone = ".".join(domain.name.split(".")[-2:])
        records = [
            record | {"record": use, "name": record["name"].removesuffix(f".{zone}"), "ttl": "Auto", "status": status}
            for use, record in zip(("DKIM", "SPF", "SPF"), domain.records, strict=True)
        ]
        return {"id": domain.id, "name": domain.name, "status": status, "records": records}

    def list_domains(self, request):
        require((limit := int(request.query.get("limit", 20))) <= 100, "limit")
        domains = list(self.domains.values())
        if "after" in request.query:
            domains = domains[domains.index(self.domain_with(request.query["after"])) + 1 :]
        data = [{name: self.shown(domain)[name] for name in ("id", "name", "status")} for domain in domains[:limit]]
        return answer(200, {"data": data, "has_more": len(domains) > limit})

    def create_domain(self, request):
        if (name := request.json()["name"]) in self.domains:
            return error(403, "validation_error", f"The {name} domain has been registered already.")
        return answer(201, self.shown(self.add_domain(name, verified=False)))

    def get_domain(self, request, remote_id):
        return answer(200, self.shown(self.domain_with(remote_id)))

    def verify_domain(self, request, remote_id):
        self.domain_with(remote_id).verify()
        return answer(200, {"object": "domain", "id": remote_id})

    def delete_domain(self, request, remote_id):
        del self.domains[self.domain_with(remote_id).name]
        return answer(200, {"id": remote_id, "deleted": True})

    def list_hooks(self, request):
        return answer(200, {"data": [{"id": id, "endpoint": url} for id, url in self.hooks.items()], "has_more": False})

    def create_hook(self, request):
        require(request.json().get("events"), "events")
        self.hooks[hook_id := self.make_id()] = request.json()["endpoint"]
        self.secrets[hook_id] = self.new_event_secret()
        return answer(201, {"id": hook_id, "signing_secret": self.event_secret})

    def get_hook(self, request, hook_id):
        return answer(200, {"id": hook_id, "endpoint": self.hooks[hook_id], "signing_secret": self.secrets[hook_id]})

    def change_hook(self, request, hook_id):
        self.hooks[hook_id] = request.json()["endpoint"]
        return answer(200, {"id": hook_id})

    def new_event_secret(self):
        self.event_secret = f"whsec_{b64encode(secrets.token_bytes(24)).decode()}"
        return self.event_secret

    def event_body(self, kind, email, recipient, overrides):
        """`type`, `created_at` and `data` replace outer fields, and any other override a field of `data`."""
        name, details = EVENTS[kind]
        data = {"email_id": email.message_id if email else self.make_id(), "to": [recipient], **details}
        if email:
            data |= {"from": email.sender, "subject": email.subject, "tags": {"delivery_id": email.job_id}}
        event = {"type": name, "created_at": datetime.now(UTC).isoformat().replace("+00:00", "Z"), "data": data}
        for field, value in overrides.items():
            (event if field in event else data)[field] = value
        return json.dumps(event).encode()

    def sign(self, body, at=None):
        event_id, timestamp = f"msg_{secrets.token_hex(12)}", str(int(at or time.time()))
        key = b64decode(self.event_secret.removeprefix("whsec_"))
        signature = b64encode(hmac.digest(key, f"{event_id}.{timestamp}.".encode() + body, "sha256")).decode()
        return {"svix-id": event_id, "svix-timestamp": timestamp, "svix-signature": f"v1,{signature}"}
