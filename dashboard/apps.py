from django.apps import AppConfig


class DashboardConfig(AppConfig):
    name = "dashboard"

    def ready(self) -> None:
        from dashboard.accounts import two_factor
        from notifykit.core import encryption

        encryption.REENCRYPTORS.append(two_factor.reencrypt)
