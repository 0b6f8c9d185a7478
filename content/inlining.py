"""Copies an email's CSS rules into `style` attributes, for mail clients that drop `<style>`.

css-inline has no limits of its own, and cannot be interrupted. Deep nesting overflows its stack, nested selectors take
exponential time, and a small document can grow to gigabytes. So it gets only the plain rules that were picked out here,
and only after the work has been counted. As in the sandbox, no limit may ever tighten: accepted mail would fail.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from content.plaintext import TOKEN
from notifykit.core.budget import spend
from notifykit.core.errors import Invalid

MAX_ELEMENTS = 5_000
MAX_TAGS = 15_000
MAX_DEPTH = 100
MAX_ATTRIBUTES = 50
MAX_CSS = 100_000
MAX_PROPERTIES = 200
MAX_REPEATED = 20_000_000
MAX_STEPS = 200_000
COMPARISONS_PER_STEP = 200
CHARACTERS_PER_STEP = 20

NOT_FOR_INLINING = re.compile(
    r"""\sdata-css-inline\s*+=\s*+["']?+ignore|\smedia\s*+=\s*+["']?+(?!(?:all|screen)["'\s>])""", re.IGNORECASE
)
CSS_TOKEN = re.compile(
    r"""/\*.*?(?:\*/|\Z)|"(?:\\.|[^"\\\n])*+"?|'(?:\\.|[^'\\\n])*+'?|[{};]|[^{};"'/]++|/""", re.DOTALL
)
COMPOUND = (
    r"(?:\*|[a-zA-Z][\w-]*+|(?=[.#:]))"
    r"(?:[.#]-?[^\W\d][\w-]*+|:(?:first|last)-child|:nth-child\((?:odd|even|\d{1,4}|\d{0,4}n(?: ?\+ ?\d{1,4})?)\))*+"
)
PLAIN_SELECTOR = re.compile(rf"{COMPOUND}(?:(?: ?[>+] ?| ){COMPOUND})*+")
COMBINATOR = re.compile(r" ?[>+] ?| ")
UNREADABLE = re.compile(r"""[{}]|\\["']""")  # A nested rule, or a quote whose backslash `apply` would hide.
PROPERTY = re.compile(r"(?:^|;)([^:;]*+):")

# This finds whatever could be a tag, even in a comment, so that no tag is missed where a browser would read otherwise.
INSIDE = r"(?!</?[a-zA-Z])"
MARKUP = re.compile(
    rf"""<[!?]|<(?P<closing>/?)(?P<name>[a-zA-Z][^\s/<>]*+)(?P<rest>(?:
        [\s/]*+[^\s/<>][^\s/<>=]*+
        (?:\s*+=\s*+(?:"(?:[^"<]++|{INSIDE}<)*+"|'(?:[^'<]++|{INSIDE}<)*+'|(?!["'])[^\s<>]*+)|(?!\s*+=))
    ){{0,{MAX_ATTRIBUTES}}}+[\s/]*+>)?""",
    re.VERBOSE | re.ASCII,
)
# An HTML parser repeats one of these in each later element until it is closed, or merges it into an earlier one.
REPEATED = frozenset(
    ["a", "b", "big", "code", "em", "font", "i", "nobr", "s", "small", "strike", "strong", "tt", "u", "html", "body"]
)
VOID = frozenset(["area", "base", "br", "col", "hr", "img", "input", "link", "meta", "source", "wbr"])
# What looks like an end tag inside one of these may not be one.
OPAQUE = frozenset(
    [
        "iframe",
        "noembed",
        "noframes",
        "noscript",
        "plaintext",
        "script",
        "select",
        "style",
        "template",
        "textarea",
        "title",
        "xmp",
    ]
)
NODE_BYTES = 100
IDENTICAL_REPEATS = 3  # A parser repeats no more open tags than this that are alike.

# css-inline decodes a `style` and writes it back unescaped, so that a variable with `\22` in it could end the
# attribute and add HTML. While it works, noncharacters stand in for backslashes and ampersands.
BACKSLASH, AMPERSAND = "\ufdd0", "\ufdd1"

TOO_DEEP = ">".join("*" * (MAX_DEPTH + 1))
OPT_OUT = re.compile("data-css-inline", re.IGNORECASE)
DOCTYPE = re.compile(r"<!doctype[^<>]*+>", re.IGNORECASE)
ELEMENT_NAME = re.compile(r"<([a-zA-Z][^\s/<>]*+)")
CLASSES_AND_IDS = re.compile(r' (?:class|id)=(?="([^"]*+))')


class Rule(NamedTuple):
    selector: str
    declarations: str


def inline_css(html: str) -> str:
    """Return the HTML with its plain rules inlined, or raise `Invalid`. Its `<style>` blocks stay, for the others."""
    spend(len(html) // 200 + 2 * html.count("<"))
    rules = list(plain_rules(css_in(html)))
    if not rules:
        return html
    check_markup(html)
    steps = cost_of(rules, parse_unless_too_deep(html))
    spend(min(steps, MAX_STEPS))
    if steps > MAX_STEPS:
        raise too_complex(f"has rules that take more than {MAX_STEPS:,} steps to apply")
    inlined = apply("".join(f"{rule.selector}{{{rule.declarations}}}" for rule in rules), html)
    # css-inline shortens every doctype to HTML5's, under which images in tables get gaps below them.
    if doctype := DOCTYPE.match(html.lstrip()):
        return doctype[0] + inlined.removeprefix("<!DOCTYPE html>")
    return inlined


def parse_unless_too_deep(html: str) -> str:
    """Return the HTML as the parser writes it, or raise `Invalid`. Only the parser knows the depth of faulty HTML."""
    mark = f"--{hashlib.sha256(html.encode()).hexdigest()[:16]}"  # A property that the HTML cannot already hold.
    parsed = apply(f"{TOO_DEEP}{{{mark}:1}}", OPT_OUT.sub("data-counted", html))
    if mark in parsed:
        raise too_complex(f"nests elements more than {MAX_DEPTH} deep")
    return parsed


def apply(css: str, html: str) -> str:
    from css_inline import CSSInliner, InlineError  # Late, so that a process which inlines nothing never pays for it.

    inliner = CSSInliner(
        extra_css=css.replace("\\", BACKSLASH).replace("&", AMPERSAND),
        inline_style_tags=False,
        keep_style_tags=True,
        keep_link_tags=True,
        load_remote_stylesheets=False,  # Or else a `<link>` would read any file or URL.
    )
    try:
        inlined = inliner.inline(html.replace("\\", BACKSLASH).replace("&amp;", AMPERSAND))
    except InlineError as error:
        raise too_complex(f"has a style that cannot be read: {str(error)[:200]}") from None
    return inlined.replace(BACKSLASH, "\\").replace(AMPERSAND, "&amp;")


def too_complex(problem: str) -> Invalid:
    return Invalid(f"its CSS cannot be inlined, because the html {problem}", field="template")


def css_in(html: str) -> str:
    """Return the CSS of the `<style>` blocks that apply on every screen. Those in comments are for Outlook alone."""
    blocks = []
    for token in TOKEN.finditer(html):
        if (token["hidden"] or "").lower() == "style":
            opening, _, rest = token[0].partition(">")
            if not NOT_FOR_INLINING.search(f"{opening}>"):
                blocks.append(rest.rpartition("</")[0])
    css = "\n".join(block.strip().removeprefix("<!--") for block in blocks)  # As Word and older editors write it.
    if len(css) > MAX_CSS:
        raise too_complex(f"has more than {MAX_CSS:,} characters of CSS")
    spend(len(css) // 4)
    return css


def plain_rules(css: str) -> Iterator[Rule]:
    """Yield a rule for each plain selector outside the at-rules."""
    depth, selectors = 0, ""
    pieces: list[str] = []
    for token in CSS_TOKEN.findall(css):
        if token == "{" and depth == 0:
            depth, selectors, pieces = 1, "".join(pieces), []
        elif token == "}" and depth == 1:
            yield from rules_of(selectors, "".join(pieces))
            depth, pieces = 0, []
        elif token in ("}", ";") and depth == 0:
            pieces = []
        elif not token.startswith("/*"):
            depth += (token == "{") - (token == "}")
            pieces.append(token)


def rules_of(selectors: str, declarations: str) -> Iterator[Rule]:
    if UNREADABLE.search(declarations) or "@" in selectors:
        return
    outside_brackets = re.sub(r"[(\[][^()\[\]]*+[)\]]", lambda found: found[0].replace(",", ";"), selectors)
    for written in outside_brackets.split(","):
        selector = " ".join(written.split())
        if PLAIN_SELECTOR.fullmatch(selector):
            yield Rule(selector, declarations)


def check_markup(html: str) -> None:
    """Raise `Invalid` unless the HTML can be parsed in little time and memory."""
    if html.count("<") > MAX_TAGS:
        raise too_complex(f"has more than {MAX_TAGS:,} tags and comments")
    tags = []
    for tag in MARKUP.finditer(html):
        if tag["name"] and not tag["rest"]:
            name = tag["name"][:20].lower()
            raise too_complex(f"has a <{name}> tag with no end, a tag inside it, or over {MAX_ATTRIBUTES} attributes")
        tags.append(tag)
    if sum(1 for tag in tags if tag["name"] and not tag["closing"]) > MAX_ELEMENTS:
        raise too_complex(f"has more than {MAX_ELEMENTS:,} elements")
    if repeated_bytes(tags, html.count("<")) > MAX_REPEATED:
        raise too_complex("leaves too many tags such as <a> and <b> open")


def repeated_bytes(tags: list[re.Match[str]], end: int) -> int:
    """Return the most that a parser could add by repeating open tags. One that is never closed lasts until `end`."""
    closed_at = dict(closing_positions(tags))
    left_open: Counter[str] = Counter()
    total = 0
    for position, tag in enumerate(tags):
        if tag["closing"] or (tag["name"] or "").lower() not in REPEATED:
            continue
        if position not in closed_at:
            left_open[tag[0]] += 1
            if left_open[tag[0]] > IDENTICAL_REPEATS:
                continue
        total += (len(tag[0]) + NODE_BYTES) * (closed_at.get(position, end) - position)
    return total


def closing_positions(tags: list[re.Match[str]]) -> Iterator[tuple[int, int]]:
    """Yield the positions of each start tag that is certainly closed, and of its end tag.

    The tags in a comment, such as those for Outlook, are paired only with each other.
    """
    outside: list[tuple[str, int]] = []
    unclosed, comment_end = outside, 0
    for position, tag in enumerate(tags):
        name = (tag["name"] or "").lower()
        if tag.start() >= comment_end:
            unclosed = outside
            if tag.string.startswith("<!--", tag.start()):
                found = tag.string.find("-->", tag.end())
                unclosed, comment_end = [], found if found >= 0 else len(tag.string)
                continue
        if tag["closing"] and unclosed and unclosed[-1][0] == name:
            yield unclosed.pop()[1], position
        elif name in OPAQUE:
            outside.clear()
            unclosed.clear()
        elif tag["closing"] or not name:  # From here on, what is open may never be closed.
            unclosed.clear()
        elif name not in VOID:
            unclosed.append((name, position))


def cost_of(rules: list[Rule], parsed: str) -> int:
    """Return the steps that applying the rules can take at most. `parsed` is the HTML as the parser writes it."""
    names, labels = ELEMENT_NAME.findall(parsed), CLASSES_AND_IDS.findall(parsed)
    counts = Counter(" ".join(names + labels).lower().split())
    properties = {name.strip() for block in {rule.declarations for rule in rules} for name in PROPERTY.findall(block)}
    if len(properties) > MAX_PROPERTIES:
        raise too_complex(f"has more than {MAX_PROPERTIES} different CSS properties")
    comparisons = characters = 0
    for selector, declarations in rules:
        compounds = COMBINATOR.split(re.sub(r":[\w-]++(\([^)]*+\))?", ".*", selector.lower()))
        # It can match only elements that have each name, class and id of its last compound.
        words = re.findall(r"[\w-]+", compounds[-1])
        candidates = min((counts[word] for word in words), default=len(names))
        comparisons += len(names) * (1 + len(words)) + candidates * (len(compounds) - 1) * MAX_DEPTH
        characters += (1 + candidates) * len(declarations)
    longest_label = max(map(len, labels), default=0)
    return comparisons * (1 + longest_label // 200) // COMPARISONS_PER_STEP + characters // CHARACTERS_PER_STEP
