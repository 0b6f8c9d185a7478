"""The parts that pages are made of."""

from datetime import datetime
from typing import Any

from django import template
from django.template.loader import render_to_string
from django.templatetags.static import static
from django.urls import reverse
from django.utils import dateformat, timezone
from django.utils.html import format_html

register = template.Library()

TONES = {
    **dict.fromkeys(("completed", "sent", "delivered", "verified", "ok", "active"), "good"),
    **dict.fromkeys(("pending", "deferred", "paused", "failing"), "warn"),
    **dict.fromkeys(("failed", "bounced", "complained", "needs_attention"), "bad"),
    **dict.fromkeys(("processing", "opened", "clicked"), "info"),
}


@register.simple_tag
def icon(name: str) -> str:
    return format_html(
        '<svg class="icon" aria-hidden="true"><use href="{}#{}"/></svg>', static("dashboard/icons.svg"), name
    )


@register.simple_tag
def badge(text: str, tone: str = "") -> str:
    """A status has its usual colour, unless `tone` is one of good, warn, bad and info."""
    words = text.replace("_", " ")
    return format_html('<span class="badge {}">{}</span>', tone or TONES.get(text, ""), words[:1].upper() + words[1:])


@register.simple_tag(takes_context=True)
def nav_link(context: template.Context, section: str, label: str) -> str:
    """A section's pages are named after it: `jobs`, `jobs_detail`."""
    is_here = context["request"].resolver_match.url_name.partition("_")[0] == section
    url = reverse(section, args=[context["tenant"].id])
    current = format_html(' aria-current="{}"', "page") if is_here else ""
    return format_html('<a href="{}"{}>{}{}</a>', url, current, icon(section), label)


@register.filter
def moment(value: datetime | None, precision: str = "") -> str:
    """In the reader's zone. Give "seconds" where they matter."""
    if not value:
        return ""
    local = timezone.localtime(value)
    day = "j M" if local.year == timezone.localtime().year else "j M Y"
    shown = dateformat.format(local, f"{day}, H:i{':s' if precision else ''}")
    whole = dateformat.format(local, "j F Y, H:i:s T")
    return format_html('<time datetime="{}" title="{}">{}</time>', local.isoformat(timespec="seconds"), whole, shown)


@register.simple_block_tag
def empty_state(content: str, icon_name: str, title: str) -> str:
    return render_to_string("dashboard/parts/empty.html", {"icon_name": icon_name, "title": title, "content": content})


@register.inclusion_tag("dashboard/parts/copyable.html")
def copyable(text: str, block: bool = False) -> dict[str, Any]:
    return {"text": text, "block": block}


@register.inclusion_tag("dashboard/parts/post_button.html")
def post_button(action: str, label: str, look: str = "", confirm: str = "", **fields: object) -> dict[str, Any]:
    return {"action": action, "label": label, "look": look, "confirm": confirm, "fields": fields}
