from django.apps import AppConfig


class ContentConfig(AppConfig):
    name = "content"

    def ready(self) -> None:
        from content.library import erase_from_samples, purge_versions
        from jobs import chores
        from recipients import erasure

        chores.register(purge_versions, every=3600)
        erasure.STEPS.append(erase_from_samples)
