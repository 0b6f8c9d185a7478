from django.apps import AppConfig


class SmsConfig(AppConfig):
    name = "sms"

    def ready(self) -> None:
        from jobs import channels, chores, listeners
        from providers import base as providers
        from providers.events.base import on_keywords
        from sms import cap
        from sms.adapters.telnyx import Telnyx
        from sms.adapters.twilio import Twilio
        from sms.channel import SmsChannel
        from sms.keywords import apply_keywords

        channels.register(SmsChannel())
        providers.register(Twilio(), Telnyx())
        on_keywords[SmsChannel.name] = apply_keywords
        listeners.on_results.append(cap.release_unsent)
        listeners.on_reopened.append(cap.forget_reservations)
        listeners.on_flush.append(cap.notify_of_caps)
        chores.register(cap.purge_sms_use, every=3600)
