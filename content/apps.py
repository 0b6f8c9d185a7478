from django.apps import AppConfig


class ContentConfig(AppConfig):
    name = "content"

    def ready(self) -> None:
        from content.library import Library, erase_from_samples, purge_versions
        from emails import rendering
        from jobs import chores
        from recipients import erasure

        rendering.register_library(Library())
        chores.register(purge_versions, every=3600)
        erasure.STEPS.append(erase_from_samples)
