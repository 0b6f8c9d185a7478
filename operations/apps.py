from django.apps import AppConfig


class OperationsConfig(AppConfig):
    name = "operations"

    def ready(self) -> None:
        from jobs import chores
        from jobs.campaigns import pauses_in_use
        from notifykit.core.encryption import register_column
        from operations import bulk, kinds, running, storing
        from operations.models import Input, Operation

        kinds.register(bulk.RETRY, bulk.RETRY_DRY_RUN, bulk.CANCEL)
        pauses_in_use.append(bulk.pauses_of_unfinished_cancels)
        chores.register_shared(storing.RUNNER, running.run_operations, while_true=lambda: storing.unfinished().exists())
        chores.register(storing.purge_operations, every=storing.PURGE_SECONDS)
        register_column(Operation.objects.all(), "sealed", lambda row: row.owner)
        register_column(Input.objects.select_related("operation"), "sealed", lambda row: row.owner)
