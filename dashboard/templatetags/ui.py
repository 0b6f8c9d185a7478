"""The tags and filters that the pages of the dashboard and the console are made of. They need no `{% load %}`."""

from datetime import datetime, timedelta
from typing import Any

from django import template
from django.template.loader import render_to_string
from django.templatetags.static import static
from django.urls import reverse
from django.utils import dateformat, timezone
from django.utils.html import format_html, format_html_join

from dashboard.channels import channel_label, channel_word, message_noun, message_stylesheets, reason_label
from dashboard.viewers import Viewer
from dashboard.views.billing import is_sold_to
from jobs.excerpts import masked_url
from recipients.channel import rules_in_words
from webhooks.models import Endpoint

TONES = {
    **dict.fromkeys(("completed", "sent", "delivered", "verified", "ok", "active"), "good"),
    **dict.fromkeys(("pending", "waiting", "deferred", "paused", "failing"), "warn"),
    **dict.fromkeys(("failed", "bounced", "complained", "needs_attention"), "bad"),
    **dict.fromkeys(("processing", "captured", "opened", "clicked", "read"), "info"),
}
CURRENCY_SIGNS = {"NGN": "₦", "USD": "$"}

register = template.Library()
register.filter(is_sold_to)
register.filter(rules_in_words)
register.filter(channel_label)
register.filter(channel_word)
register.filter(message_noun)
register.filter(reason_label)


@register.simple_tag
def message_styles() -> str:
    """Return the links that a page needs in its head to draw any channel's message."""
    return format_html_join("", '<link rel="stylesheet" href="{}">', ([static(path)] for path in message_stylesheets()))


@register.simple_tag
def icon(name: str) -> str:
    return format_html(
        '<svg class="icon" aria-hidden="true"><use href="{}#{}"/></svg>', static("dashboard/icons.svg"), name
    )


@register.simple_tag
def badge(text: str, tone: str = "") -> str:
    """Return a status in its usual colour, or in `tone`: good, warn, bad or info."""
    words = text.replace("_", " ")
    return format_html('<span class="badge {}">{}</span>', tone or TONES.get(text, ""), words[:1].upper() + words[1:])


@register.simple_tag(takes_context=True)
def nav_link(context: template.Context, section: str, label: str) -> str:
    """Return a link in the sidebar. It is current on pages named for the section, such as `jobs_detail` or `list`."""
    first_word = context["request"].resolver_match.url_name.partition("_")[0]
    is_current = section in (first_word, f"{first_word}s")
    url = reverse(section, args=[context["tenant"].id])
    current = format_html(' aria-current="{}"', "page") if is_current else ""
    return format_html('<a href="{}"{}>{}{}</a>', url, current, icon(section), label)


@register.simple_tag(takes_context=True)
def page_url(context: template.Context, name: str, *args: object) -> str:
    """Return the URL of a page that the dashboard and the portal both have, in the one that the viewer is in."""
    return str(context["viewer"].url(name, *args))


@register.simple_tag(takes_context=True)
def error_text(context: template.Context, error: str) -> str:
    """Return a delivery's error, reworded for the viewer if the page has one."""
    return str(context["viewer"].reword(error)) if "viewer" in context else error


@register.filter
def url_for(endpoint: Endpoint, viewer: Viewer) -> str:
    """Return an endpoint's URL. It may hold a token, so somebody who may only look sees it masked."""
    return endpoint.url if viewer.may_act else masked_url(endpoint.url)


@register.filter
def moment(value: datetime | None, precision: str = "") -> str:
    """Return a time in the reader's zone, to the minute unless `precision` is "seconds"."""
    if not value:
        return ""
    local = timezone.localtime(value)
    day = "j M" if local.year == timezone.localtime().year else "j M Y"
    shown = dateformat.format(local, f"{day}, H:i{':s' if precision else ''}")
    full = dateformat.format(local, "j F Y, H:i:s T")
    return format_html('<time datetime="{}" title="{}">{}</time>', local.isoformat(timespec="seconds"), full, shown)


@register.filter
def money(minor_units: int, currency: str) -> str:
    sign = CURRENCY_SIGNS.get(currency.upper(), f"{currency.upper()} ")
    return f"{sign}{minor_units / 100:,.2f}".removesuffix(".00")


@register.filter
def figure(count: int, capped: bool = False) -> str:
    """Format a count, with a plus sign if counting stopped early."""
    return f"{count:,}{'+' if capped and count else ''}"


@register.filter
def duration(span: timedelta) -> str:
    minutes, seconds = divmod(int(span.total_seconds()), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours:,} h {minutes} min"
    return f"{minutes} min {seconds} s" if minutes else f"{seconds} s"


@register.simple_tag(takes_context=True)
def auto_refresh(context: template.Context, element_id: str, seconds: int = 3, url: str = "") -> str:
    """Return the attributes with which an element replaces itself with its copy from this page, or from `url`."""
    attributes = 'data-live hx-get="{}" hx-trigger="every {}s" hx-select="#{}" hx-swap="outerHTML"'
    attributes += """ hx-request='"timeout": 15000'"""  # A server that hangs must count as gone.
    return format_html(attributes, url or context["request"].get_full_path(), seconds, element_id)


@register.simple_block_tag
def capture(content: str) -> str:
    """Return the content, which `{% capture as name %}` stores. A block can be rendered in only one place."""
    return content


@register.simple_block_tag
def table(content: str, label: str) -> str:
    """Wrap rows in a table that scrolls sideways, and that a keyboard and a screen reader can reach."""
    wrapper = '<div class="table" tabindex="0" role="region" aria-label="{}"><table>{}</table></div>'
    return format_html(wrapper, label, content)


@register.simple_block_tag
def empty_state(content: str, icon_name: str, title: str) -> str:
    return render_to_string("dashboard/parts/empty.html", {"icon_name": icon_name, "title": title, "content": content})


@register.inclusion_tag("dashboard/parts/copyable.html")
def copyable(text: str, block: bool = False) -> dict[str, Any]:
    return {"text": text, "block": block}


@register.inclusion_tag("dashboard/parts/post_button.html")
def post_button(action: str, label: str, look: str = "", confirm: str = "", **fields: object) -> dict[str, Any]:
    return {"action": action, "label": label, "look": look, "confirm": confirm, "fields": fields}
