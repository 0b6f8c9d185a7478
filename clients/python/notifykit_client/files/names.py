"""Turns an item's name into a file name that is safe and distinct on Linux, macOS and Windows, and back."""

import hashlib
import re
import unicodedata
from collections.abc import Callable
from urllib.parse import unquote

UNSAFE = re.compile(r"[^\w.-]|\A\.|\.\Z")
RESERVED_ON_WINDOWS = re.compile(r"(con|prn|aux|nul|(com|lpt)[\d¹²³])(\..*)?", re.IGNORECASE)
MAX_BYTES = 200  # File systems allow 255.


def percent_encoded(text: str) -> str:
    return "".join(f"%{byte:02X}" for byte in text.encode())


def escape(name: str, *, leading: int = 0) -> str:
    """Return a name with its unsafe characters percent-encoded, and also its first `leading` ones."""
    if not unicodedata.is_normalized("NFC", name):  # `unescape` would turn it into another name.
        leading = len(name)
    elif RESERVED_ON_WINDOWS.fullmatch(name):
        leading = max(leading, 1)
    return percent_encoded(name[:leading]) + UNSAFE.sub(lambda found: percent_encoded(found[0]), name[leading:])


def unescape(stem: str) -> str:
    return unquote(unicodedata.normalize("NFC", stem))  # macOS may store an accent apart from its letter.


def stem_for(name: str, is_taken: Callable[[str], bool]) -> str:
    """Return a free file name. For a very long name it is a shortened one, which `unescape` cannot restore."""
    for leading in range(len(name) + 1):
        stem = escape(name, leading=leading)
        if stem and len(stem.encode()) <= MAX_BYTES and not is_taken(stem):
            return stem
    return f"{escape(name[:12])}~{hashlib.sha256(name.encode()).hexdigest()[:16]}"


def folded(file_name: str) -> str:
    """Return what two file names share if some file system takes them for one."""
    return unicodedata.normalize("NFC", file_name).upper().casefold()
