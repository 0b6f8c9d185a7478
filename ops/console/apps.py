from django.apps import apps
from django.contrib import admin
from django.contrib.admin.apps import AdminConfig

# allauth's pages would show two-factor secrets and OAuth tokens, and nothing uses Django's groups.
HIDDEN_APPS = {"account", "auth", "mfa", "socialaccount"}


class ConsoleConfig(AdminConfig):
    default_site = "ops.console.site.Console"

    def ready(self) -> None:
        super().ready()
        for model in apps.get_models():
            if model._meta.app_label in HIDDEN_APPS and admin.site.is_registered(model):
                admin.site.unregister(model)
