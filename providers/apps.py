from django.apps import AppConfig


class ProvidersConfig(AppConfig):
    name = "providers"

    def ready(self) -> None:
        from jobs import chores
        from jobs.channels import register
        from notifykit.core.rotation import register_column
        from operations import kinds
        from providers.adapters import register_adapter
        from providers.channel import EmailChannel
        from providers.credentials import owner_of
        from providers.domains.background import check_due_domains
        from providers.erasure.erasing import ERASURE
        from providers.events.registering import register_outstanding
        from providers.health import report_outages
        from providers.models import HashKey, Provider
        from providers.postmark.adapter import Postmark
        from providers.resend.adapter import Resend
        from providers.sendgrid.adapter import SendGrid
        from providers.smtp.adapter import Smtp
        from providers.suppressions.hashes import owner_of_hash_key

        register(EmailChannel())
        kinds.register(ERASURE)
        chores.register(check_due_domains, every=5)
        register_column(Provider.objects.all(), "credentials", owner_of)
        register_column(HashKey.objects.all(), "secret", owner_of_hash_key)
        register_adapter("SENDGRID", SendGrid())
        register_adapter("RESEND", Resend())
        register_adapter("POSTMARK", Postmark())
        register_adapter("SMTP", Smtp())
        chores.register(report_outages, every=15)
        chores.register(register_outstanding, every=300)
