import secrets
from base64 import b64encode
from datetime import UTC, datetime
from email.utils import format_datetime
from urllib.parse import parse_qsl, urldefrag, urlencode

from tests.support.vendors.base import Refuse, answer
from tests.support.vendors.carrier import OWN_NUMBER, Callback, Carrier

FORM = "application/x-www-form-urlencoded"
FIELDS = {"To", "From", "MessagingServiceSid", "Body", "StatusCallback"}
STATUSES = {"sent": "sent", "delivered": "delivered", "undelivered": "undelivered", "unsent": "failed"}


class FakeTwilio(Carrier):
    type, key_field = "TWILIO", "authToken"
    codes = {
        "dead": 21211,
        "stop": 21610,
        "sender": 21606,
        "country": 21408,
        "empty": 21602,
        "long": 21617,
        "landline": 30006,
        "unreachable": 30003,
        "queue": 30001,
    }

    def __init__(self):
        self.account, self.service = f"AC{secrets.token_hex(16)}", f"MG{secrets.token_hex(16)}"
        messages = f"/2010-04-01/Accounts/{self.account}/Messages"
        self.send_path, self.incoming = f"{messages}.json", {}
        self.routes = (("GET", self.send_path, "list_messages"), ("GET", rf"{messages}/(\w+)\.json", "get_message"))
        super().__init__()

    def make_key(self):
        return secrets.token_hex(16)

    def make_id(self):
        return f"SM{secrets.token_hex(16)}"

    def key_fields(self, key):
        return {"accountSid": self.account, "authToken": key, "from": OWN_NUMBER}

    def new_event_secret(self):
        self.event_secret = self.provider["authToken"]

    @property
    def event_fields(self):
        return {}

    def error(self, status, code):
        return answer(status, {"code": code, "message": "Refused", "status": status})

    def error_for(self, status):
        return self.error(status, 20003 if status == 401 else 20000 + status)

    def check_request(self, request):
        if request.body and request.headers["Content-Type"] != FORM:
            raise Refuse(self.error(400, 21604))

    def authorize(self, request, path):
        logins = [f"Basic {b64encode(f'{self.account}:{key}'.encode()).decode()}" for key in self.keys]
        if request.headers["Authorization"] not in logins:
            raise Refuse(self.error_for(401))

    def is_too_long(self, text):
        return len(text.encode("utf-16-le")) > 3200

    def send(self, request, key):
        form = dict(parse_qsl(request.body.decode("ascii"), keep_blank_values=True, strict_parsing=True))
        if not form.keys() <= FIELDS or not form.get("StatusCallback", "https://").startswith("https://"):
            return self.error(400, 20001)
        sender = form.get("From", OWN_NUMBER if form.get("MessagingServiceSid") == self.service else "")
        sms = self.take_text(form.get("To", ""), sender, form.get("Body"), form.get("StatusCallback", ""))
        return answer(201, {"sid": sms.message_id, "status": "queued", "body": sms.text, "error_code": None})

    def list_messages(self, request):
        return answer(200, {"messages": [], "page_size": int(request.query["PageSize"])})

    def get_message(self, request, sid):
        if sid not in self.incoming:
            return self.error_for(404)
        return answer(200, {"sid": sid, "date_created": format_datetime(self.incoming[sid])})

    def status(self, sms, status, trouble=None):
        form = {"MessageSid": sms.message_id, "To": sms.to, "From": sms.sender}
        form |= dict.fromkeys(("MessageStatus", "SmsStatus"), STATUSES[status])
        return self.signed(sms.callback_url, form | ({"ErrorCode": str(self.codes[trouble])} if trouble else {}))

    def inbound(self, url, number, text, at=None):
        self.incoming[sid := self.make_id()] = at or datetime.now(UTC)
        form = {"MessageSid": sid, "SmsStatus": "received", "From": number, "To": OWN_NUMBER, "ToCity": ""}
        return self.signed(url, form | {"Body": text})

    def signed(self, url, form):
        from twilio.request_validator import RequestValidator

        url = urldefrag(url).url
        signature = RequestValidator(self.event_secret).compute_signature(url, form)
        return Callback(url, {"Content-Type": FORM, "X-Twilio-Signature": signature}, urlencode(form).encode())
