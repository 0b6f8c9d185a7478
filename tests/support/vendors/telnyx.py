import json
import secrets
import time
from base64 import b64encode
from datetime import UTC, datetime
from uuid import uuid4

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from tests.support.vendors.base import Refuse, answer
from tests.support.vendors.carrier import OWN_NUMBER, Callback, Carrier

STATUSES = {"sent": "sent", "delivered": "delivered", "undelivered": "delivery_failed", "unsent": "sending_failed"}


class FakeTelnyx(Carrier):
    type, send_path = "TELNYX", "/v2/messages"
    profile = "40017a7e-5c1b-4d0e-9f3a-2b6c8d1e0f47"
    routes = (("GET", "/v2/balance", "balance"),)
    codes = {
        "dead": 40310,
        "stop": 40300,
        "sender": 40305,
        "country": 40309,
        "empty": 40316,
        "long": 40302,
        "landline": 40001,
        "unreachable": 40008,
        "queue": 40318,
    }

    def make_key(self):
        return f"KEY{secrets.token_hex(24)}"

    def make_id(self):
        return str(uuid4())

    def key_fields(self, key):
        return {"apiKey": key, "from": OWN_NUMBER}

    def new_event_secret(self):
        self.private_key = Ed25519PrivateKey.generate()
        self.event_secret = b64encode(self.private_key.public_key().public_bytes_raw()).decode()

    def error(self, status, code):
        return answer(status, {"errors": [{"code": str(code), "title": "Refused"}]})

    def error_for(self, status):
        return self.error(status, {401: 10009, 404: 10005, 429: 10011}.get(status, 10007))

    def quota_reply(self):
        return self.error(403, 40333)

    def check_request(self, request):
        if request.body and request.headers["Content-Type"] != "application/json":
            raise Refuse(self.error(400, 10015))

    def authorize(self, request, path):
        if request.headers["Authorization"] not in [f"Bearer {key}" for key in self.keys]:
            raise Refuse(self.error_for(401))

    def is_too_long(self, text):
        return len(text) > 1530 if text.isascii() else len(text.encode("utf-16-le")) > 1340

    def send(self, request, key):
        sent = request.json()
        is_known = sent.keys() <= {"to", "from", "text", "webhook_url", "messaging_profile_id"}
        if not (is_known and sent.get("webhook_url", "https://").startswith("https://")):
            return self.error(400, 10015)
        if any(map(str.isalpha, sent.get("from", ""))) and sent.get("messaging_profile_id") != self.profile:
            self.refuse("sender")
        sms = self.take_text(sent.get("to", ""), sent.get("from"), sent.get("text"), sent.get("webhook_url", ""))
        return answer(200, {"data": {"id": sms.message_id, "to": [{"phone_number": sms.to, "status": "queued"}]}})

    def balance(self, request):
        return answer(200, {"data": {"record_type": "balance", "balance": "10.00", "currency": "USD"}})

    def status(self, sms, status, trouble=None):
        errors = [{"code": str(self.codes[trouble]), "title": "Not delivered"}] if trouble else []
        payload = {"id": sms.message_id, "to": [{"phone_number": sms.to, "status": STATUSES[status]}], "errors": errors}
        return self.posted(sms.callback_url, "message.sent" if status == "sent" else "message.finalized", payload)

    def inbound(self, url, number, text, at=None):
        payload = {"id": self.make_id(), "from": {"phone_number": number}, "to": [{"phone_number": OWN_NUMBER}]}
        payload |= {"text": text, "received_at": (at or datetime.now(UTC)).isoformat()}
        return self.posted(url, "message.received", payload)

    def posted(self, url, kind, payload):
        data = {"id": self.make_id(), "event_type": kind, "occurred_at": datetime.now(UTC).isoformat()}
        return self.signed(url, json.dumps({"data": data | {"payload": payload}}).encode())

    def signed(self, url, body, age=0):
        timestamp = str(int(time.time() - age))
        signature = b64encode(self.private_key.sign(f"{timestamp}|".encode() + body)).decode()
        headers = {"telnyx-timestamp": timestamp, "telnyx-signature-ed25519": signature}
        return Callback(url, headers | {"Content-Type": "application/json"}, body)
