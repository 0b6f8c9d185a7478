from rest_framework.exceptions import ValidationError

from notifykit.core.fields import Fields, Schema
from providers.adapters import Abilities, CredentialsRefused
from providers.hosted.credentials import Key, check_change, mask, masked
from providers.postmark import domains, events, sending
from providers.postmark.service import ACCOUNT, SERVER

MIN_PASSWORD = 16


class PostmarkFields(Schema):
    apiKey = Key(help_text="The server token.")
    accountToken = Key(required=False, help_text="Needed only to manage domains.")
    eventSecret = Key(required=False, help_text="The webhook's Basic password.")

    def validate_apiKey(self, token: str) -> str:
        if token.upper() == "POSTMARK_API_TEST":
            raise ValidationError("is Postmark's test token, which reports success and delivers nothing")
        return token

    def validate_eventSecret(self, password: str) -> str:
        if len(password) < MIN_PASSWORD:
            raise ValidationError(f"must be at least {MIN_PASSWORD} characters")
        return password


class Postmark:
    schema = PostmarkFields
    idempotent = False
    has_envelope = False
    check_change = staticmethod(check_change)
    send = staticmethod(sending.send)
    find_domain = staticmethod(domains.find_domain)
    create_domain = staticmethod(domains.create_domain)
    verify_domain = staticmethod(domains.verify_domain)
    delete_domain = staticmethod(domains.delete_domain)
    new_event_secret = staticmethod(events.new_event_secret)
    register_events = staticmethod(events.register_events)
    is_genuine = staticmethod(events.is_genuine)
    parse_events = staticmethod(events.parse_events)

    @SERVER.reading()
    def check(self, credentials: Fields) -> Abilities:
        if SERVER.ask(credentials, "GET", "/server").expect()["DeliveryType"] == "Sandbox":
            raise CredentialsRefused("This Postmark server is a sandbox, which reports success and delivers nothing")
        if not credentials.get("accountToken"):
            return Abilities(registers_events=True)
        answer = ACCOUNT.ask(credentials, "GET", "/domains?count=1&offset=0")
        if not answer.ok:
            raise answer.refusal(field="accountToken")
        return Abilities(manages_domains=isinstance(answer.data["Domains"], list), registers_events=True)

    def mask(self, credentials: Fields) -> Fields:
        return {**mask(credentials), "accountToken": masked(credentials.get("accountToken"))}
