from django.apps import AppConfig


class WebhooksConfig(AppConfig):
    name = "webhooks"

    def ready(self) -> None:
        from jobs import chores, listeners
        from jobs.channels import register
        from notifykit.core.rotation import register_column
        from operations import kinds
        from webhooks.channel import WebhookChannel
        from webhooks.endpoints import actions, outages, status
        from webhooks.models import Endpoint, EndpointSecret, SigningSecret
        from webhooks.secrets import delete_expired_secrets, owner

        register(WebhookChannel())
        kinds.register(actions.REPLAY)
        listeners.on_results.append(status.report_endings)
        listeners.on_events.append(status.report_events)
        chores.register(outages.report_outages, every=15)
        chores.register(delete_expired_secrets, every=600)
        register_column(SigningSecret.objects.select_related("tenant"), "sealed", lambda row: owner(row.tenant))
        register_column(Endpoint.objects.all(), "sealed_url", lambda row: row.owner("url"))
        register_column(
            EndpointSecret.objects.select_related("endpoint"), "sealed", lambda row: row.endpoint.owner("secret")
        )
