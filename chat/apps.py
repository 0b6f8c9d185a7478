from django.apps import AppConfig


class ChatConfig(AppConfig):
    name = "chat"

    def ready(self) -> None:
        from chat.channel import ChatChannel
        from chat.refusals import purge_discord_refusals
        from jobs import channels, chores

        channels.register(ChatChannel())
        chores.register(purge_discord_refusals, every=3600)
