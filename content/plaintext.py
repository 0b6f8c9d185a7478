"""The text part for an email that has only HTML.

`html.parser` takes quadratic time on unclosed tags in some of the Pythons that we run on. Here whatever is left open
runs to the end, so nothing is scanned again and again.
"""

import re
from collections.abc import Iterator
from html import unescape

from notifykit.core.budget import spend

TOKEN = re.compile(
    r"""
      <!--.*?(?:-->|\Z)
    | <(?P<hidden>script|style|title)(?=[\s>]).*?(?:</(?P=hidden)\s*+>|\Z)
    | <[!?][^>]*+>?
    | <(?P<tag>/?[a-z][^\s/>]*+)(?P<attributes>(?:=\s*+"[^"]*+"|=\s*+'[^']*+'|[^>])*+)>?
    | (?P<text><?[^<]*+)
    """,
    re.VERBOSE | re.DOTALL | re.IGNORECASE | re.ASCII,
)
ATTRIBUTE = re.compile(r"""\s(href|alt)\s*+=\s*+(?:"([^"]*+)"?|'([^']*+)'?|(\S*+))""", re.IGNORECASE)
BLANKS = re.compile(r"[ \t\r\n\f]{2,}|[\t\r\n\f]")  # Not one space, which would be replaced by itself.
LONG_NUMBER = re.compile(r"&#[0-9]{10,};?")  # `unescape` raises on a number of thousands of digits.

BLOCKS = ("p", "h1", "h2", "h3", "h4", "h5", "h6", "ul", "ol", "table", "blockquote", "pre", "hr")
ROWS = ("div", "tr", "li", "dt", "dd", "section", "article", "header", "footer")
LINE_BREAKS = dict.fromkeys(BLOCKS, 2) | dict.fromkeys(ROWS, 1)
MARKS = {"li": "- ", "td": " ", "th": " "}


def text_of(html: str) -> str:
    spend(len(html) // 20 + html.count("<") + html.count("&"))
    parts: list[str] = []
    breaks, blank = 0, ""
    for piece in pieces(LONG_NUMBER.sub("\ufffd", html)):
        if isinstance(piece, int):
            breaks = min(2, max(breaks, piece) if piece else breaks + 1)
        elif words := piece.strip(" "):
            if parts:
                parts.append("\n" * breaks or blank or " " * piece.startswith(" "))
            parts.append(words)
            breaks, blank = 0, " " * piece.endswith(" ")
        elif piece:
            blank = " "
    return "".join(parts).replace("\xa0", " ").strip()


def pieces(html: str) -> Iterator[str | int]:
    """Yield text, and between it how many line breaks there must at least be. 0 asks for one more."""
    link, label, preformatted = "", "", False
    for token in TOKEN.finditer(html):
        if token["text"]:
            label = unescape(token["text"] if preformatted else BLANKS.sub(" ", token["text"]))
            yield label.replace(" ", "\xa0") if preformatted else label
        elif tag := (token["tag"] or "").lower():
            if breaks := LINE_BREAKS.get(tag.lstrip("/")):
                yield breaks
            match tag:
                case "br":
                    yield 0
                case "pre" | "/pre":
                    preformatted = tag == "pre"
                case "img":
                    yield attribute(token["attributes"], "alt")
                case "a":
                    link, label = attribute(token["attributes"], "href"), ""
                case "/a":
                    if link and not link.startswith("#") and link.removeprefix("mailto:") != label.strip():
                        yield f" ({link})"
                    link = ""
                case _:
                    yield MARKS.get(tag, "")


def attribute(attributes: str, name: str) -> str:
    for found in ATTRIBUTE.finditer(attributes):
        if found[1].lower() == name:
            value = (found[2] or found[3] or found[4] or "").strip()
            # Only whole references: in a link, `&copy=1` is a parameter.
            return re.sub(r"&#?\w++;", lambda reference: unescape(reference[0]), value)
    return ""
