from django.apps import AppConfig


class CampaignsConfig(AppConfig):
    name = "campaigns"

    def ready(self) -> None:
        from campaigns.reputation import judge_campaigns, note_events
        from campaigns.templates.library import Library
        from campaigns.templates.upkeep import erase_from_samples, purge_versions
        from campaigns.uploads.erasing import erase_from_uploads
        from campaigns.uploads.kinds import CHECK, DRY_RUN, SEND, UPLOAD, stop_checking
        from campaigns.uploads.queuing import stop_queuing, tend_uploads
        from jobs import chores, listeners
        from jobs.campaigns import on_cancelling
        from operations import kinds
        from providers import drafts
        from providers.erasure.erasing import STEPS

        drafts.register_library(Library())
        chores.register(purge_versions, every=3600)
        STEPS.append(erase_from_samples)
        STEPS.append(erase_from_uploads)
        kinds.register(CHECK, DRY_RUN, SEND, UPLOAD)
        chores.register(tend_uploads, every=15)
        on_cancelling.extend([stop_queuing, stop_checking])
        chores.register(judge_campaigns, every=5)
        listeners.on_events.append(note_events)
