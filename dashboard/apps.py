from django.apps import AppConfig


class DashboardConfig(AppConfig):
    name = "dashboard"

    def ready(self) -> None:
        from dashboard import quota_warnings
        from dashboard.accounts import chores as account_chores
        from dashboard.accounts import two_factor
        from dashboard.console import bulk
        from dashboard.stats import accepted, backlog, tallies
        from jobs import chores, listeners
        from notifykit.core import rotation
        from operations import kinds

        kinds.register(bulk.ACT)
        rotation.PASSES.append(two_factor.reencrypt)
        chores.register(account_chores.erase_deleted_tenants, every=30)
        chores.register(account_chores.purge_expired, every=600)
        chores.register(quota_warnings.warn_of_quotas, every=30)

        listeners.on_accepted.append(accepted.count_accepted)
        listeners.on_flush.append(accepted.write_accepted)
        listeners.on_results.append(tallies.count_results)
        listeners.on_events.append(tallies.count_events)
        chores.register(tallies.fold_tallies, every=60)
        chores.register(backlog.sample_backlog, every=backlog.SAMPLE_EVERY.total_seconds())
        chores.register(backlog.purge_samples, every=600)
