"""Liquid, with no access to files or the clock. The same template, variables and time give the same mail."""

import json
import re
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property, partial
from typing import NamedTuple
from zoneinfo import ZoneInfo

from cachetools import LRUCache, cached
from django.conf import settings
from django.utils import timezone
from liquid import BoundTemplate, Environment, Markup, RenderContext
from liquid.exceptions import LiquidError, OutputStreamLimitError

from content import arithmetic, formats, sandbox
from content.fields import MAX_SUBJECT
from content.inlining import inline_css
from content.locales import channel_sources, origins, sources_for
from content.models import Layout, Template, Version
from content.plaintext import text_of
from content.sandbox import MAX_STEPS, Context, MissingVariable, OverBudget
from content.subscribers import SUBSCRIBER, decode_subscriber
from content.values import Dialect, decode_variables
from notifykit.core.api.fields import CONTROL, UNSTORABLE
from notifykit.core.api.parsing import STRING, RawJson
from notifykit.core.budget import load_once, spend
from notifykit.core.errors import Invalid

UNSUBSCRIBE_URL = "unsubscribe_url"
PREVIEW_LINK = "/u/preview"
BUILT_IN = {"now", "today", UNSUBSCRIBE_URL}
BUILT_INTO_LAYOUTS = BUILT_IN | {"content", "subject", "locale"}
MAX_OUTPUT_BYTES = 2 * 2**20
CACHED_CHARACTERS = 4_000_000
# What a request pays for the time and the memory that it takes to read a template, or an email's variables.
CHARACTERS_PER_STEP = 4
STEPS_PER_TAG_CHARACTER = 10
TAG = re.compile(r"\{\{.*?(?:\}\}|\Z)|\{%.*?(?:%\}|\Z)", re.DOTALL)
# Filters of Liquid's let these through when they are given odd values.
FAULTS = (ArithmeticError, AssertionError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


class Rendered(NamedTuple):
    subject: str
    html: str
    text: str

    def plain_text(self) -> str:
        return self.text or text_of(self.html)


class Sandbox(Environment):
    output_stream_limit = MAX_OUTPUT_BYTES

    def __init__(self, *, autoescape: bool) -> None:
        super().__init__(autoescape=autoescape)
        del self.tags["include"], self.tags["render"]
        self.filters["date"] = sandbox.date
        self.filters |= {"to_number": arithmetic.to_number, **formats.FILTERS}
        self.filters = {name: sandbox.guarded(name, apply) for name, apply in self.filters.items()}


HTML, PLAIN = Sandbox(autoescape=True), Sandbox(autoescape=False)


class Parsed:
    def __init__(self, part: str, source: str) -> None:
        self.size = len(source) + 100
        self.liquid: BoundTemplate = (HTML if part == "html" else PLAIN).from_string(source)
        self.top_level_steps = sandbox.meter(self.liquid.nodes, RenderContext(self.liquid))

    @cached_property
    def names(self) -> frozenset[str]:
        """The variables that it reads, including those that it may have assigned."""
        return frozenset(self.liquid.variables(include_partials=False))


parsed = cached(LRUCache(CACHED_CHARACTERS, getsizeof=lambda part: part.size), lock=threading.Lock())(Parsed)


def check(version: Version) -> None:
    for locale, parts in version.parts_by_locale.items():
        for part, source in parts.items():
            check_part(version, locale, part, source)


def check_part(version: Version, locale: str, part: str, source: str) -> None:
    field = f"locales.{locale}.{part}" if locale else part
    sandbox.check_delimiters(field, source)
    with explaining(field):
        used = parsed(part, source).liquid.analyze(include_partials=False)
    if unknown := sorted(used.filters.keys() - PLAIN.filters.keys()):
        raise Invalid(f"there is no filter called {unknown[0][:100]}", field=field)
    if isinstance(version, Layout) and source and "content" not in used.globals:
        raise Invalid("needs {{ content }}, where the message goes", field=field)
    if "." in part and UNSUBSCRIBE_URL in used.globals:
        raise Invalid(f"cannot use {UNSUBSCRIBE_URL}, which only an email has", field=field)


def variables_of(version: Version, *, only_email: bool = False) -> set[str]:
    """Return every variable that it or its layout reads, in any locale, guarded or not, without the built-in ones."""
    names = {
        name
        for parts in version.parts_by_locale.values()
        for part, source in parts.items()
        if part in version.PARTS or not only_email
        for name in parsed(part, source).liquid.global_variables(include_partials=False)
    }
    if not isinstance(version, Template):
        return names - BUILT_INTO_LAYOUTS
    return (names - BUILT_IN) | (variables_of(version.layout) if version.layout else set())


def reads(name: str, template: Template, layout: Layout | None, locale: str) -> bool:
    """Return whether the parts that a reader with this locale gets read a variable."""
    versions: list[Version] = [template, layout] if layout else [template]
    return any(name in part.names for version in versions for part in load_parts(version, locale).values())


def preview(
    template: Template,
    variables: object = None,
    locale: str = "",
    *,
    dialect: Dialect = Dialect.JSON,
    typed: Collection[str] = (),
    subscriber: str = "",
    time_zone: str = "",
) -> Rendered:
    """Render it as marketing mail would be now, with a link that unsubscribes nobody."""
    return render(
        template,
        variables_as_text(variables),
        timezone.now(),
        settings.PUBLIC_URL + PREVIEW_LINK,
        template.layout,
        locale,
        dialect=dialect,
        typed=typed,
        subscriber=subscriber,
        time_zone=time_zone,
    )


def lacks_unsubscribe_link(previewed: Rendered) -> bool:
    """Return whether a reader of a preview's HTML, or of the text that was written for it, would find no link."""
    return any(part.strip() and PREVIEW_LINK not in part for part in (previewed.html, previewed.text))


def load_parts(version: Version, locale: str) -> dict[str, Parsed]:
    """Return the parts for a locale, parsed. Locales that fall back to the same parts are read, and charged, once."""
    key, sources = (version.id, *origins(version, locale).values()), partial(sources_for, version, locale)
    return load_once(key, lambda: parse_parts(sources()), lambda: cost_of_parsing(sources()))


def parse_parts(sources: dict[str, str]) -> dict[str, Parsed]:
    with explaining("template"):
        return {part: parsed(part, source) for part, source in sources.items()}


def cost_of_parsing(sources: dict[str, str]) -> int:
    """Return the steps that parsing takes. They are charged even if it is cached, so that the answer never varies."""
    in_tags = sum(len(tag) for text in sources.values() for tag in TAG.findall(text))
    return sum(len(text) // CHARACTERS_PER_STEP for text in sources.values()) + in_tags * STEPS_PER_TAG_CHARACTER


def render(
    template: Template,
    variables: str,
    now: datetime,
    unsubscribe_url: str,
    layout: Layout | None = None,
    locale: str = "",
    *,
    dialect: Dialect,
    typed: Collection[str] = (),
    subscriber: str = "",
    time_zone: str = "",
) -> Rendered:
    """Render each part within its own limits, and charge the request's budget, whether or not that succeeds.

    `layout` is the version to put it in. Only mail with a layout has its CSS inlined. `typed` names the variables
    that are JSON among cells. `subscriber` is from `encode_subscriber`, and every date is written in `time_zone`.
    """
    if not template.has_email:
        raise Invalid(f"{template.name} has no email part", field="template", code="no_template")
    parts = load_parts(template, locale)
    render_part = part_renderer(variables, now, unsubscribe_url, locale, dialect, typed, subscriber, time_zone)
    subject, html, text = (render_part(parts.get(part), part) for part in Template.PARTS)
    mail = checked(Rendered(subject.strip(), html, text))
    if layout is None:
        return mail
    around = load_parts(layout, locale)
    # The message goes in as a value, so nothing in it is read as Liquid a second time.
    wrap = partial(render_part, subject=mail.subject, locale=origins(template, locale)["html"] or None)
    if "html" in around and html.strip():
        html = wrap(around["html"], "layout's html", content=Markup(html))
    if "text" in around:
        text = wrap(around["text"], "layout's text", content=mail.plain_text())
    return checked(Rendered(mail.subject, inline_css(html), text))


def render_channel(
    template: Template,
    channel: str,
    variables: str,
    now: datetime,
    locale: str = "",
    *,
    subscriber: str = "",
    time_zone: str = "",
) -> dict[str, str]:
    """Render the parts for another channel than email, as `render` does. They are plain text, and have no layout."""
    if channel not in template.channels:
        raise Invalid(f"{template.name} has no {channel} part", field="template", code="no_template")
    origin, sources = channel_sources(template, channel, locale)
    parts = load_once((template.id, channel, origin), partial(parse_parts, sources), partial(cost_of_parsing, sources))
    render_part = part_renderer(variables, now, "", locale, Dialect.JSON, (), subscriber, time_zone)
    return {name: render_part(part, f"{channel}.{name}").strip() for name, part in parts.items()}


def part_renderer(
    variables: str,
    now: datetime,
    unsubscribe_url: str,
    locale: str,
    dialect: Dialect,
    typed: Collection[str],
    subscriber: str,
    time_zone: str,
) -> Callable[..., str]:
    """Return a function that renders a parsed part, given with its name and any values of its own."""
    spend((len(variables) + len(subscriber)) // CHARACTERS_PER_STEP)
    zone = ZoneInfo(time_zone) if time_zone else None
    now = sandbox.in_zone(now, zone)
    with explaining("variables"):
        values = {"now": now, "today": now.date(), **decode_variables(variables, dialect, typed)}
        if subscriber:
            values[SUBSCRIBER] = decode_subscriber(subscriber)
    values[UNSUBSCRIBE_URL] = unsubscribe_url or None

    def render_part(source: Parsed | None, name: str, **added: object) -> str:
        if source is None:
            return ""
        with explaining("template", f"in the {name}, "):
            context = Context(source.liquid, values | added if added else values, now, locale, dialect, zone)
            output = context.get_buffer()
            try:
                source.liquid.render_with_context(context, output)
            finally:
                # A charge that passes the part's limit is for work that was never started.
                spend(source.top_level_steps + min(context.steps, MAX_STEPS))
        text = output.getvalue()
        if ("\0" in text or not text.isascii()) and UNSTORABLE.search(text):  # The search alone is slow.
            raise Invalid(f"the {name} would hold a character that cannot be sent", field="template")
        return text

    return render_part


def checked(mail: Rendered) -> Rendered:
    if CONTROL.search(mail.subject):
        raise Invalid("would put a line break or a control character in the subject", field="variables")
    if not 0 < len(mail.subject) <= MAX_SUBJECT:
        raise Invalid(f"would make the subject empty, or longer than {MAX_SUBJECT} characters", field="variables")
    if not (mail.html.strip() or mail.text.strip()):
        raise Invalid("would make the email empty", field="variables")
    return mail


@contextmanager
def explaining(field: str, where: str = "") -> Iterator[None]:
    try:
        yield
    except MissingVariable as missing:
        if missing.name == UNSUBSCRIBE_URL:
            message = f"must be true, because the template uses {UNSUBSCRIBE_URL}. Or give a topic that is not required"
            raise Invalid(message, field="marketing") from None
        if not missing.name:
            raise Invalid(f"{where}a filter such as first or find found nothing", field=field) from None
        raise Invalid("is missing or null", field=f"variables.{missing.name}", code="missing_variable") from None
    except OverBudget:
        raise Invalid(f"{where}loops and filters take more than {MAX_STEPS:,} steps", field=field) from None
    except OutputStreamLimitError:
        raise Invalid(f"{where}the result is larger than {MAX_OUTPUT_BYTES // 2**20} MB", field=field) from None
    except LiquidError as error:
        raise Invalid(f"{where}{line_of(error)}{str(error.message)[:200]}", field=field) from None
    except FAULTS as error:
        raise Invalid(f"{where}a value cannot be used: {str(error)[:200]}", field=field) from None


def line_of(error: LiquidError) -> str:
    if error.token is None or error.token.start_index < 0:
        return ""
    line = error.token.source.count("\n", 0, error.token.start_index) + 1
    return f"line {line}: "


def variables_as_text(variables: object) -> str:
    """Return JSON with its numbers as written, and its strings in one spelling, so that an erasure can search it."""

    def respelled(string: re.Match[str]) -> str:
        if found := UNSTORABLE.search(text := json.loads(string[0])):
            raise Invalid(f"must not contain the character U+{ord(found[0]):04X}", field="variables")
        return json.dumps(text, ensure_ascii=False)

    text = variables.text if isinstance(variables, RawJson) else json.dumps(variables or {}, ensure_ascii=False)
    return re.sub(STRING, respelled, text) if "\\u" in text or "\\/" in text else text
