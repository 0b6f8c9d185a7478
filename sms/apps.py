from django.apps import AppConfig


class SmsConfig(AppConfig):
    name = "sms"

    def ready(self) -> None:
        from jobs import channels
        from sms.channel import SmsChannel

        channels.register(SmsChannel())
