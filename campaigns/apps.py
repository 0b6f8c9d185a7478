from django.apps import AppConfig


class CampaignsConfig(AppConfig):
    name = "campaigns"

    def ready(self) -> None:
        from campaigns import erasing, lists, mailed, queuing, reputation, uploads
        from campaigns.models import StagedRow, Upload, owner
        from content import library
        from jobs import chores, listeners
        from jobs.campaigns import on_cancelling
        from notifykit.core.encryption import register_column
        from operations import kinds
        from recipients import erasure
        from recipients.subscribers.erasing import SUBSCRIBER_STEPS

        library.unqueued_checks.append(queuing.has_open_uploads)
        erasure.STEPS.extend([erasing.erase_from_lists, queuing.erase_from_uploads])
        SUBSCRIBER_STEPS.extend([erasing.erase_members_from_lists, erasing.erase_members_from_operations])
        kinds.register(uploads.CHECK, uploads.DRY_RUN, uploads.SEND, uploads.UPLOAD)
        chores.register(queuing.tend_uploads, every=15)
        chores.register(lists.finish_abandoned_lists, every=15)
        on_cancelling.extend([queuing.stop_queuing, uploads.stop_checking])
        chores.register(reputation.judge_campaigns, every=5)
        listeners.on_events.append(reputation.note_events)
        listeners.on_purging.append(mailed.keep_fates)
        register_column(Upload.objects.all(), "sealed_report", lambda upload: owner(upload.id, "report"))
        register_column(StagedRow.objects.all(), "sealed_body", lambda row: owner(row.upload_id, "row"))
