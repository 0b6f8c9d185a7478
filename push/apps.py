from django.apps import AppConfig


class PushConfig(AppConfig):
    name = "push"

    def ready(self) -> None:
        from jobs import channels
        from push.channel import PushChannel

        channels.register(PushChannel())
