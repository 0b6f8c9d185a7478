"""What the pages call each channel, and the files with which a channel draws its messages."""

from functools import cache

from django.contrib.staticfiles import finders
from django.utils.text import capfirst

from content.composing import schemas_with_parts
from content.models import Template
from emails.message import CHANNEL as EMAIL
from jobs.channels import CHANNELS
from recipients.suppressions.lists import Reason


def channel_label(name: str) -> str:
    """Return a channel's name for a heading: "Email", "SMS"."""
    return getattr(CHANNELS.get(name), "label", "") or str(capfirst(name))


def channel_word(name: str) -> str:
    """Return a channel's name for the middle of a sentence: "email", "SMS"."""
    label = channel_label(name)
    return label if label.isupper() else label[:1].lower() + label[1:]


def message_noun(name: str) -> str:
    """Return what one of a channel's messages is called: "email", "chat message". Its plural takes an s."""
    return f"{channel_word(name)} message" if name in schemas_with_parts() else channel_word(name)


def reason_label(reason: str, channel: str) -> str:
    """Return what a suppression's reason is called on a channel. Only mail bounces."""
    if reason == Reason.HARD_BOUNCE and channel != EMAIL:
        return "Dead address"
    return "Replied STOP" if reason == Reason.REPLIED_STOP else reason.replace("_", " ").capitalize()


def channel_choices() -> list[tuple[str, str]]:
    return [("", "Any"), *((name, channel_label(name)) for name in CHANNELS)]


def channels_of(template: Template) -> list[str]:
    return [name for name in CHANNELS if name in template.channels or (name == EMAIL and template.has_email)]


def message_templates(name: str) -> list[str]:
    """Return the templates that can draw a channel's rendered parts, best first."""
    return [f"{name}/message.html", "jobs/detail.html"]


@cache
def message_stylesheets() -> list[str]:
    """Return the static files that style the channels' messages. A channel need not have one."""
    return [path for name in CHANNELS if finders.find(path := f"{name}/message.css")]
