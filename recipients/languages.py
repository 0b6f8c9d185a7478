"""Picks the language in which a person reads their preferences. Nothing else in NotifyKit is translated."""

import re
from collections.abc import Iterable, Sequence

from django.conf import settings
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from notifykit.core.locales import LOCALE, fallbacks, normalize_locale
from recipients.channel import personal_channels
from recipients.models import Topic

DEFAULT_LANGUAGE = "en"
MAX_HEADER = 500
ACCEPTED = re.compile(rf"(?P<locale>{LOCALE.pattern})(;q=(?P<weight>[01](\.\d*)?))?", LOCALE.flags)
CHANNEL_LABELS = {
    "email": _("Email"),
    "sms": _("Text messages"),
    "push": _("Push notifications"),
    "chat": _("Chat"),
    "feed": _("In the app"),
}


def labelled_channels() -> dict[str, str]:
    """Return the channels that reach people, each with its name in the active language, or else its own label."""
    return {name: str(CHANNEL_LABELS.get(name, each.label or name)) for name, each in personal_channels().items()}


def wanted_locales(request: HttpRequest, own: str = "") -> list[str]:
    """Return a person's own locale and then their browser's, best first.

    Django's own choice would not do: it drops the regions and languages that only a tenant's topics have.
    """
    header = request.headers.get("Accept-Language", "")[:MAX_HEADER].replace(" ", "")
    found = filter(None, map(ACCEPTED.fullmatch, header.split(",")))
    weighted = [(float(each["weight"] or 1), normalize_locale(each["locale"])) for each in found]
    browsers = [locale for weight, locale in sorted(weighted, key=lambda pair: -pair[0]) if weight]
    return [own, *browsers] if own else browsers


def language_for(wanted: Sequence[str]) -> str:
    """Return the first of these that we have a translation for."""
    ours = dict(settings.LANGUAGES)
    return next((name for locale in wanted for name in fallbacks(locale) if name in ours), DEFAULT_LANGUAGE)


def locale_for_topics(wanted: Sequence[str], topics: Iterable[Topic]) -> str:
    """Return the first of these that the topics are translated into, or that the page will be in."""
    known = {locale for topic in topics for locale in topic.locales} | dict(settings.LANGUAGES).keys()
    return next((locale for locale in wanted if known.intersection(fallbacks(locale))), DEFAULT_LANGUAGE)
