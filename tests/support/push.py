"""FCM and a browser's push service, which check what the real ones do, and the devices behind them."""

import hashlib
import json
import re
import secrets
import time
from base64 import urlsafe_b64decode, urlsafe_b64encode

import jwt
import pytest
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from tests.support.contracts import TEXT
from tests.support.oauth import FakeGoogle, private_key, refuse
from tests.support.receiver import Receiver, Reply
from tests.support.vendors.base import Refuse, answer

WEB_PUSH = {"type": "WEBPUSH", "subject": "mailto:ops@shop.example"}
EVERY_PART = {
    "title": TEXT,
    "body": f"{TEXT}\n<b>",
    "url": "https://shop.example/o/17?a=%2F",
    "collapseKey": "order 17",
}
CURVE = ec.SECP256R1()


def encode(value):
    return urlsafe_b64encode(value).decode().rstrip("=")


def decode(text):
    return urlsafe_b64decode(text + "==")


def point_of(key):
    return key.public_key().public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)


def key_pair():
    key = ec.generate_private_key(CURVE)
    return {"privateKey": encode(key.private_numbers().private_value.to_bytes(32)), "publicKey": encode(point_of(key))}


def add_device(api, fields, subscriber="ada"):
    reply = api.post(f"/subscribers/{subscriber}/devices", fields)
    assert reply.status_code in (200, 201), reply
    return reply.data["id"]


def send_push(api, **fields):
    reply = api.post("/notifications/push", fields if "template" in fields else {"title": "Hello"} | fields)
    assert reply.status_code == 202, reply
    return reply.data["jobId"]


class Device:
    """`received` has what it was sent. Its service gives the `replies` first, and 404 or 410 once it is `dead`."""

    def __init__(self, secret):
        self.secret, self.received, self.replies, self.dead = secret, [], [], False
        self.id = f"dev_{hashlib.sha256(secret.encode()).hexdigest()[:24]}"


class App(Device):
    def __init__(self):
        super().__init__(f"{secrets.token_urlsafe(16)}:APA91b{secrets.token_urlsafe(100)}")
        self.fields = {"token": self.secret}


class Browser(Device):
    def __init__(self, endpoint, server_key=None):
        super().__init__(endpoint)
        self.server_key, self.key, self.auth = server_key, ec.generate_private_key(CURVE), secrets.token_bytes(16)
        keys = {"p256dh": encode(point_of(self.key)), "auth": encode(self.auth)}
        self.fields = {"subscription": {"endpoint": endpoint, "expirationTime": None, "keys": keys}}

    def decrypt(self, body):
        """Follow RFC 8291, without the library that encrypted it."""
        salt, size, sender, record = body[:16], int.from_bytes(body[16:20]), body[21:86], body[86:]
        if body[20] != 65 or len(record) > size:
            raise ValueError("It is not one record")
        shared = self.key.exchange(ec.ECDH(), ec.EllipticCurvePublicKey.from_encoded_point(CURVE, sender))
        material = HKDF(SHA256(), 32, self.auth, b"WebPush: info\0" + point_of(self.key) + sender).derive(shared)
        key = HKDF(SHA256(), 16, salt, b"Content-Encoding: aes128gcm\0").derive(material)
        nonce = HKDF(SHA256(), 12, salt, b"Content-Encoding: nonce\0").derive(material)
        plain = AESGCM(key).decrypt(nonce, record, None).rstrip(b"\0")
        if plain[-1] != 2:
            raise ValueError("Its last record is not marked")
        return plain[:-1].decode()


class FakePushService:
    def __init__(self):
        self.server = Receiver()
        self.server.respond = self.respond
        self.url, self.requests, self.browsers = self.server.url, self.server.received, {}

    def subscribe(self, server_key):
        path = f"/push/{secrets.token_urlsafe(100)}?v=%2B1"
        self.browsers[path] = Browser(self.url + path, server_key)
        return self.browsers[path]

    def respond(self, request):
        browser, headers = self.browsers.get(request.target), request.headers
        if request.method != "POST" or browser is None:
            return 404
        if browser.replies:
            return browser.replies.pop(0)
        if browser.dead:
            return Reply(410, body=f"No such subscription: {request.target}")
        if not (vapid := re.fullmatch(r"vapid t=(\S+), ?k=(\S+)", headers.get("Authorization", ""))):
            return 401
        if vapid[2] != browser.server_key or not self.is_signed(*vapid.groups()):
            return 403
        if len(request.body) > 4096:
            return 413
        if not (
            headers.get("TTL", "").isdigit()
            and headers["Content-Encoding"] == "aes128gcm"
            and headers.get("Urgency", "normal") in ("very-low", "low", "normal", "high")
            and re.fullmatch(r"[\w-]{1,32}", headers.get("Topic", "none"), re.ASCII)
        ):
            return 400
        try:
            browser.received.append(browser.decrypt(request.body))
        except (InvalidTag, ValueError):
            return 400
        return Reply(201, {"Location": f"{self.url}/m/{len(self.requests)}"})

    def is_signed(self, token, key):
        public = ec.EllipticCurvePublicKey.from_encoded_point(CURVE, decode(key))
        try:
            claims = jwt.decode(token, public, ["ES256"], {"require": ["exp", "sub"]}, audience=self.url)
        except jwt.InvalidTokenError:
            return False
        return claims["exp"] <= time.time() + 86_400 and claims["sub"].startswith(("mailto:", "https://"))


def fcm_error(status, message, code=None):
    details = [{"@type": "type.googleapis.com/google.firebase.fcm.v1.FcmError", "errorCode": code}] if code else []
    return answer(status, {"error": {"code": status, "message": message, "details": details}})


class FakeFcm:
    """Gives `google` a service account in each project, for FCM's scope alone."""

    def __init__(self, google):
        self.server = Receiver()
        self.server.respond = self.respond
        self.url, self.requests, self.google = self.server.url, self.server.received, google
        self.apps, self.accounts = {}, {}
        self.other_subject_of, google.subject_of = google.subject_of, self.project_of
        self.provider = self.account("shop-app")

    def account(self, project):
        email = f"push-{secrets.token_hex(4)}@{project}.iam.gserviceaccount.com"
        self.accounts[email] = project
        return {"type": "FCM", "serviceAccount": self.google.key_file | {"project_id": project, "client_email": email}}

    def install(self, project="shop-app"):
        app = App()
        self.apps[app.secret] = app, project
        return app

    def project_of(self, assertion):
        claims = jwt.decode(assertion, options={"verify_signature": False})
        if claims.get("scope") != "https://www.googleapis.com/auth/firebase.messaging":
            return self.other_subject_of(assertion)
        jwt.decode(assertion, private_key().public_key(), ["RS256"], audience="https://oauth2.googleapis.com/token")
        if claims["iss"] not in self.accounts or "sub" in claims:
            refuse(400, "invalid_grant", "Invalid grant: account not found")
        return self.accounts[claims["iss"]]

    def respond(self, request):
        if request.method != "POST" or not (path := re.fullmatch(r"/v1/projects/(.+)/messages:send", request.target)):
            return Reply(404, body="Not Found")
        project, _ = self.google.tokens.get(request.headers.get("Authorization", "").removeprefix("Bearer "), (None, 0))
        if project is None:
            return fcm_error(401, "Request had invalid authentication credentials.")
        if project != path[1]:
            return fcm_error(403, "Permission 'cloudmessaging.messages.create' denied.")
        try:
            self.check(message := request.json()["message"])
        except Refuse as refusal:
            return refusal.reply
        if request.json().get("validate_only"):
            return answer(200, {"name": f"projects/{project}/messages/fake_message_id"})
        app, home = self.apps.get(message.get("token"), (None, None))
        if app is None:
            return fcm_error(400, f"{message.get('token')} is not a valid FCM registration token", "INVALID_ARGUMENT")
        if home != project:
            return fcm_error(403, "SenderId mismatch", "SENDER_ID_MISMATCH")
        if app.replies:
            return app.replies.pop(0)
        if app.dead:
            return fcm_error(404, "Requested entity was not found.", "UNREGISTERED")
        app.received.append(message)
        return answer(200, {"name": f"projects/{project}/messages/{len(self.requests)}"})

    def check(self, message):
        data, ttl = message.get("data", {}), message.get("android", {}).get("ttl", "0s")
        texts = [text for part in (data, message.get("notification", {})) for pair in part.items() for text in pair]
        link = message.get("webpush", {}).get("fcm_options", {}).get("link", "https://")
        if not (
            message.keys() <= {"token", "topic", "notification", "data", "android", "apns", "webpush"}
            and len(message.keys() & {"token", "topic"}) == 1
            and all(isinstance(text, str) for text in texts)
            and len("".join(texts).encode()) <= 4096
            and not any(re.fullmatch(r"from|message_type|google\..*|gcm\..*", name) for name in data)
            and re.fullmatch(r"\d+s", ttl)
            and int(ttl[:-1]) <= 28 * 86_400
            and link.startswith("https://")
        ):
            raise Refuse(fcm_error(400, "Request contains an invalid argument.", "INVALID_ARGUMENT"))


def live_variables(fcm, push_service):
    """Return the variables that point the live tests at these fakes."""
    pair = key_pair()
    return {
        "NOTIFYKIT_FCM_URL": fcm.url,
        "NOTIFYKIT_GOOGLE_TOKEN_URL": fcm.google.url,
        "LIVE_FCM_SERVICE_ACCOUNT_KEY": json.dumps(fcm.provider["serviceAccount"]),
        "LIVE_FCM_TOKEN": fcm.install().secret,
        "LIVE_WEBPUSH_SUBJECT": WEB_PUSH["subject"],
        "LIVE_WEBPUSH_PRIVATE_KEY": pair["privateKey"],
        "LIVE_WEBPUSH_SUBSCRIPTION": json.dumps(push_service.subscribe(pair["publicKey"]).fields["subscription"]),
    }


@pytest.fixture
def fcm(request, receivers, monkeypatch):
    from providers.base import ADAPTERS
    from providers.oauth import TOKEN_URLS

    if "google" in request.fixturenames:  # There is one token URL, so they share it.
        google = request.getfixturevalue("google")
    else:
        receivers.append((google := FakeGoogle()).server)
        monkeypatch.setitem(TOKEN_URLS, google.name, google.url)
    receivers.append((fake := FakeFcm(google)).server)
    monkeypatch.setattr(ADAPTERS["FCM"], "url", fake.url)
    return fake


@pytest.fixture
def make_push_service(receivers):
    def make_push_service():
        receivers.append((service := FakePushService()).server)
        return service

    return make_push_service


@pytest.fixture
def push_service(make_push_service):
    return make_push_service()
