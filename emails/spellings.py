"""Finds an email address inside other text, and tells it from the longer addresses that contain it.

A local part may hold most punctuation, so `o'brien@` is someone else while `'brien@…'` and `?email=brien@` are not.
"""

import html
import re
import string
from collections.abc import Callable
from functools import partial
from urllib.parse import unquote

import idna

from jobs.channels import Spellings

LOCAL_PUNCTUATION = "!#$%&'*+-/=?^_`{|}~."
LOCAL_CHARACTERS = string.ascii_letters + string.digits + LOCAL_PUNCTUATION
QUOTES = {"'": "'", "`": "`", "*": "*", "~": "~", "|": "|", "{": "}"}
ENTITIES = {"&": "amp", "'": "apos", "@": "commat"}
CONTEXT = 150  # How many characters are read on each side of a match.

ESCAPE = re.compile(
    r"""\\+(?:u(?P<code>[0-9a-f]{4})|(?P<literal>['/])|[nrt])|(?P<url>(?:%[0-9a-f]{2})+)|(?P<entity>&#?\w+;)""",
    re.IGNORECASE,
)
# What an address can come straight after.
SEPARATOR = re.compile(
    rf"""(?:
        ^ | [^\w{re.escape(LOCAL_PUNCTUATION)}]
        | @[\w.-]+[^\w.+-]                          # Another address, and a mark
        | [?&][\w.-]*= | \]=                        # A URL's parameter
        | (?<![\w.=+-])[a-z][\w.-]+=                # A name and its value, as in a log line
        | /[^/=\s"<>]*[/?\#] | \.[a-z]{{2,}}/       # A URL's path
        | (?:mail|address|user|name|recipient|sender|login|account|customer|contact|subscriber)s?[=/|]
        | (?<![a-z])(?:to|from|b?cc|rcpt|id|key)[=/|]
    )\Z""",
    re.IGNORECASE | re.VERBOSE,
)
MORE_DOMAIN = re.compile(r"[a-z0-9]|\.[^\W_]|(?:-|[^\W_])[\w-]{0,62}\.[^\W\d_]{2}", re.IGNORECASE)
MORE_LABEL = re.compile(r"(?:-+[a-z0-9]+)*", re.IGNORECASE | re.ASCII)


def in_unicode(address: str) -> str:
    """Return an address with its domain in its own alphabet, where that is in punycode."""
    local_part, _, domain = address.rpartition("@")
    try:
        return f"{local_part}@{idna.decode(domain)}" if "xn--" in domain else address
    except UnicodeError:
        return address


def spellings_of(address: str) -> Spellings:
    """Match a normalized address in URLs, JSON and HTML too, and with its domain in either alphabet."""
    local_part, _, domain = address.rpartition("@")
    domains = "|".join(map(re.escape, {domain, in_unicode(address).rpartition("@")[2]}))
    pattern = "".join(map(spellings_of_character, f"{local_part}@")) + f"(?:{domains})"
    fragment = max(re.split(r"[^\w.-]", local_part), key=len)
    return Spellings(pattern, fragment, partial(is_whole, address))


def spellings_of_character(character: str) -> str:
    if re.fullmatch(r"[\w.-]", character):
        return re.escape(character)
    code = ord(character)
    ways = [re.escape(character), f"%{code:x}", rf"\\{{1,4}}u{code:04x}", f"&#0*{code};", f"&#x0*{code:x};"]
    if character in ENTITIES:
        ways.append(f"&{ENTITIES[character]};")
    return f"(?:{'|'.join(ways)})"


def is_whole(address: str, match: re.Match[str], is_recipient: Callable[[str], bool]) -> bool:
    """Return whether a match is the address itself. Text that reads both ways is a known recipient's, if it can be."""
    raw_before = match.string[max(match.start() - CONTEXT, 0) : match.start()]
    before, after = unescaped(raw_before), unescaped(match.string[match.end() : match.end() + CONTEXT])
    if MORE_DOMAIN.match(after):
        return False
    if is_quoted(before, after):
        return True
    if not SEPARATOR.search(before):
        return False
    tail = more[0] if (more := MORE_LABEL.match(after)) else ""
    heads = {text[len(text.rstrip(LOCAL_CHARACTERS)) :] for text in (raw_before, before)}
    return not any(is_recipient(f"{head}{address}{tail}".lower()) for head in heads if head or tail)


def is_quoted(before: str, after: str) -> bool:
    """Return whether the mark just before an address opens a quotation that is closed after it."""
    closer = QUOTES.get(before[-1:])
    if closer is None or closer not in re.split(r'["<>\n]', after)[0]:
        return False
    is_table_cell = closer == after[0] == "|"
    return is_table_cell or not before.rstrip("".join(QUOTES))[-1:].isalnum()


def unescaped(text: str) -> str:
    """Return text without the escapes of JSON, URLs and HTML, and with plain apostrophes."""

    def plain(escape: re.Match[str]) -> str:
        if escape["code"]:
            return chr(int(escape["code"], 16))
        if escape["url"]:
            return unquote(escape["url"])
        if escape["entity"]:
            return html.unescape(escape["entity"])
        return escape["literal"] or "\n"

    return re.sub("[\u2018\u2019]", "'", ESCAPE.sub(plain, text))
