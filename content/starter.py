"""The layout that a new tenant starts with."""

from html import escape
from pathlib import Path

from content.models import Layout
from tenants.models import Tenant

STARTER_NAME = "default"
HTML = Path(__file__).with_name("starter_layout.html").read_text(encoding="utf-8")
TEXT = "{{ content }}{% if unsubscribe_url %}\n\nUNSUBSCRIBE_LABEL: {{ unsubscribe_url }}{% endif %}"
UNSUBSCRIBE = {
    "de": "Abmelden",
    "es": "Cancelar la suscripción",
    "fr": "Se désabonner",
    "pl": "Wypisz się",
    "pt": "Cancelar inscrição",
}
# Not as the layout's own translations: those follow the reader, even if the message has none in their language.
LABEL = (
    '{% assign message_language = locale | default: "en" | split: "-" | first %}{% case message_language %}'
    + "".join(f'{{% when "{language}" %}}{label}' for language, label in UNSUBSCRIBE.items())
    + "{% else %}Unsubscribe{% endcase %}"
)


def starter_parts(tenant: Tenant) -> dict[str, str]:
    name = escape(tenant.name).replace("{", "&#123;")  # A name must become neither HTML nor Liquid.
    html, text = (source.replace("UNSUBSCRIBE_LABEL", LABEL) for source in (HTML, TEXT))
    return {"html": html.replace("TENANT_NAME", name), "text": text}


def add_starter_layout(tenant: Tenant) -> None:
    Layout.objects.create(tenant=tenant, name=STARTER_NAME, **starter_parts(tenant))
