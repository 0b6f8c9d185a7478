from django.apps import AppConfig


class ContentConfig(AppConfig):
    name = "content"

    def ready(self) -> None:
        from content.library import erase_from_samples, purge_versions
        from content.models import Template
        from jobs import chores
        from notifykit.core.encryption import register_column
        from recipients import erasure

        chores.register(purge_versions, every=3600)
        erasure.STEPS.append(erase_from_samples)
        register_column(Template.objects.only("tenant", "sealed_sample"), "sealed_sample", lambda row: row.owner)
