from django.apps import AppConfig


class ProvidersConfig(AppConfig):
    name = "providers"

    def ready(self) -> None:
        from jobs import chores
        from notifykit.core.encryption import register_column
        from providers.credentials import owner_of
        from providers.events.registering import register_outstanding
        from providers.health import report_provider_outages
        from providers.models import Provider

        register_column(Provider.objects.all(), "credentials", owner_of)
        chores.register(report_provider_outages, every=15)
        chores.register(register_outstanding, every=300)
