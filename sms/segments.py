"""Counts the segments that a text is sent in, and billed by (3GPP TS 23.038)."""

from typing import NamedTuple

GSM, UCS2 = "GSM-7", "UCS-2"
GSM_ESCAPED = frozenset("^{}\\[]~|€\f")  # Each takes two units.
GSM_ALPHABET = GSM_ESCAPED | frozenset(
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789 \n\r!\"#$%&'()*+,-./:;<=>?@_"
    "£¥¤§¡¿ÄÅÆÇÉÑÖØÜßàäåæèéìñòöøùüΓΔΘΛΞΠΣΦΨΩ"
)
# The units in a message of one segment, and in each segment of a longer one, where a header takes the rest.
UNITS = {GSM: (160, 153), UCS2: (70, 67)}


class Size(NamedTuple):
    segments: int
    encoding: str


def size_of(text: str) -> Size:
    if GSM_ALPHABET.issuperset(text):
        encoding, widths = GSM, [2 if character in GSM_ESCAPED else 1 for character in text]
    else:
        encoding, widths = UCS2, [2 if character > "\uffff" else 1 for character in text]
    alone, each = UNITS[encoding]
    if sum(widths) <= alone:
        return Size(1 if text else 0, encoding)
    segments, room = 0, 0
    for width in widths:
        if width > room:  # A pair of units is never split, so a segment may end one short.
            segments, room = segments + 1, each
        room -= width
    return Size(segments, encoding)
