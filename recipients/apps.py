from django.apps import AppConfig


class RecipientsConfig(AppConfig):
    name = "recipients"

    def ready(self) -> None:
        from jobs import chores
        from notifykit.core.encryption import register_column
        from operations import kinds
        from recipients.lists import purge_deleted_lists
        from recipients.models import HashKey, Subscriber
        from recipients.subscribers.erasing import ERASURE, SUBSCRIBER_ERASURE
        from recipients.subscribers.importing import IMPORT, IMPORT_DRY_RUN

        kinds.register(ERASURE, SUBSCRIBER_ERASURE, IMPORT, IMPORT_DRY_RUN)
        register_column(HashKey.objects.all(), "secret", lambda key: key.owner)
        for column in "sealed_data", "sealed_chat_url":
            register_column(Subscriber.objects.all(), column, lambda subscriber: subscriber.owner)
        chores.register(purge_deleted_lists, every=600)
