from django.apps import AppConfig


class BillingConfig(AppConfig):
    name = "billing"

    def ready(self) -> None:
        from billing.actions import stop_charging
        from billing.chores import handle_events, reconcile_due, release_usage
        from billing.deleted_tenants import stop_late_payers
        from billing.quota_warnings import warn_of_quotas
        from jobs import chores
        from tenants.deletion import before_deletion

        chores.register(handle_events, every=2)
        chores.register(reconcile_due, every=30)
        chores.register(stop_late_payers, every=30)
        chores.register(release_usage, every=3600)
        chores.register(warn_of_quotas, every=30)
        before_deletion.append(stop_charging)
