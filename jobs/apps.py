from django.apps import AppConfig

from notifykit.core.server.process import MemoryWatch


class JobsConfig(AppConfig):
    name = "jobs"

    def ready(self) -> None:
        from jobs import (
            alerts,
            allowlist,
            campaign_counts,
            campaigns,
            chores,
            content,
            listeners,
            retention,
            time_limit,
            usage,
        )
        from jobs.engine import windows
        from jobs.monitoring import counters, health, logging, samples

        content.register_encrypted_columns()
        listeners.on_results.append(logging.log_results)
        listeners.on_flush.append(MemoryWatch().check)
        listeners.on_accepted.append(counters.count_accepted)
        listeners.on_flush.append(counters.write_accepted)
        listeners.on_results.append(counters.count_results)
        listeners.on_reopened.append(counters.uncount_endings)
        listeners.on_events.append(counters.count_events)
        listeners.on_events.append(campaign_counts.tally_events)
        listeners.on_purging.append(campaign_counts.tally_purged)
        chores.register(campaign_counts.fold_campaign_tallies, every=15)
        chores.register(counters.fold_tallies, every=60)
        chores.register(samples.sample_backlog, every=samples.SAMPLE_EVERY.total_seconds())
        chores.register(samples.purge_samples, every=600)
        chores.register(alerts.post_alerts, every=2)
        chores.register(campaigns.finish_abandoned_cancellations, every=300)
        chores.register(retention.erase_old_content, every=60)
        chores.register(retention.purge_history, every=3600)
        chores.register(retention.purge_leftovers, every=600)
        chores.register(time_limit.fail_held_jobs, every=min(time_limit.limit().total_seconds() / 20, 600))
        chores.register(usage.tally_usage, every=600)
        chores.register(health.watch_backlog, every=15)
        chores.register(health.watch_pauses, every=15)
        chores.register(windows.forget_idle_windows, every=86400)
        chores.register_shared(
            allowlist.REROUTING, allowlist.reroute_waiting_jobs, while_true=allowlist.has_jobs_to_reroute
        )
