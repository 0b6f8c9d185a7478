from django.apps import AppConfig


class ChatConfig(AppConfig):
    name = "chat"

    def ready(self) -> None:
        from chat.channel import ChatChannel
        from jobs import channels

        channels.register(ChatChannel())
