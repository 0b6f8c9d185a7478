from django.apps import AppConfig


class PushConfig(AppConfig):
    name = "push"

    def ready(self) -> None:
        from jobs import channels
        from notifykit.core.encryption import register_column
        from providers import base as providers
        from push.adapters.fcm import Fcm
        from push.adapters.webpush import WebPush
        from push.channel import PushChannel
        from push.models import Device

        channels.register(PushChannel())
        providers.register(Fcm(), WebPush())
        register_column(Device.objects.all(), "sealed_target", lambda device: device.owner)
