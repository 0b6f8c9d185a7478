from django.apps import AppConfig


class RecipientsConfig(AppConfig):
    name = "recipients"

    def ready(self) -> None:
        from notifykit.core.encryption import register_column
        from operations import kinds
        from recipients.erasure import ERASURE
        from recipients.models import HashKey

        kinds.register(ERASURE)
        register_column(HashKey.objects.all(), "secret", lambda key: key.owner)
