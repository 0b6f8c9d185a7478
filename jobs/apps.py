from django.apps import AppConfig

from notifykit.core.serving.interpreter import MemoryWatch


class JobsConfig(AppConfig):
    name = "jobs"

    def ready(self) -> None:
        from jobs import (
            alerts,
            campaigns,
            chores,
            content,
            journal,
            listeners,
            retention,
            time_limit,
            usage,
            watch,
            windows,
        )

        content.register_encrypted_columns()
        listeners.on_accepted.append(journal.log_accepted)
        listeners.on_results.append(journal.log_results)
        listeners.on_flush.append(MemoryWatch().check)
        chores.register(alerts.post_alerts, every=2)
        chores.register(campaigns.finish_abandoned_cancellations, every=300)
        chores.register(retention.erase_old_content, every=60)
        chores.register(retention.purge_history, every=3600)
        chores.register(retention.purge_leftovers, every=600)
        chores.register(time_limit.fail_held_jobs, every=min(time_limit.limit().total_seconds() / 20, 600))
        chores.register(usage.tally_usage, every=600)
        chores.register(watch.watch_backlog, every=15)
        chores.register(watch.watch_pauses, every=15)
        chores.register(windows.forget_idle_windows, every=86400)
