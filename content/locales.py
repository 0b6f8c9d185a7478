"""Which translation of a part each locale gets."""

from content.models import Template, Version
from notifykit.core.locales import fallbacks


def origins(version: Version, locale: str) -> dict[str, str]:
    """Return the locale that each part is taken from. It is empty for the version's own part."""
    translated = [name for name in fallbacks(locale) if name in version.locales]
    found: dict[str, str] = {}
    for group in version.FALLBACK_GROUPS:
        having = (name for name in translated if any(part in version.locales[name] for part in group))
        found |= dict.fromkeys(group, next(having, ""))
    return found


def sources_for(version: Version, locale: str) -> dict[str, str]:
    """Return the source of each part that a reader with this locale gets, without the empty ones."""
    sources = {
        part: version.locales[origin].get(part) if origin else getattr(version, part)
        for part, origin in origins(version, locale).items()
    }
    return {part: source for part, source in sources.items() if source}


def channel_sources(template: Template, channel: str, locale: str) -> tuple[str, dict[str, str]]:
    """Return the locale that a channel's parts are taken from, and their sources. Only a `url` falls back alone."""
    own = template.channels[channel]
    for name in fallbacks(locale):
        if translated := template.locales.get(name, {}).get(channel):
            return name, ({"url": own["url"]} if "url" in own else {}) | translated
    return "", own
