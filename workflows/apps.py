from operator import attrgetter

from django.apps import AppConfig


class WorkflowsConfig(AppConfig):
    name = "workflows"

    def ready(self) -> None:
        from jobs import chores, listeners
        from notifykit.core.encryption import register_column
        from recipients import erasure
        from recipients.subscribers.erasing import SUBSCRIBER_STEPS
        from workflows import erasing, outcomes, retention, runner
        from workflows.models import Trigger

        chores.ROUNDS["workflows"] = runner.take_round
        chores.register(retention.erase_old_trigger_data, every=60)
        chores.register(retention.purge_runs, every=3600)
        chores.register(retention.purge_workflow_versions, every=86400)
        chores.register(retention.purge_workflow_leftovers, every=600)
        listeners.on_results.append(outcomes.note_endings)
        listeners.on_events.append(outcomes.note_events)
        listeners.on_purging.append(outcomes.keep_outcomes)
        erasure.STEPS.append(erasing.erase_address)
        SUBSCRIBER_STEPS.append(erasing.erase_subscribers)
        for column in "sealed_addressees", "sealed_data", "sealed_actor":
            register_column(Trigger.objects.only("tenant", column), column, attrgetter("owner"))
