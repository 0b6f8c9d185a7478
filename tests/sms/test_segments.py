import pytest

from sms.segments import GSM_ALPHABET, size_of

CASES = {
    "one full": ("a" * 160, 1, "GSM-7"),
    "one over": ("a" * 161, 2, "GSM-7"),
    "two full": ("a" * 306, 2, "GSM-7"),
    "two over": ("a" * 307, 3, "GSM-7"),
    "escapes fill one": ("€" * 80, 1, "GSM-7"),
    "an escape tips it": ("a" * 159 + "[", 2, "GSM-7"),
    "an escape ends a part": ("a" * 151 + "€" + "a" * 153, 2, "GSM-7"),
    "an escape is not split": ("a" * 152 + "€" + "a" * 152, 3, "GSM-7"),
    "accents of the alphabet": ("Grüße, é à Ñ Δ\n", 1, "GSM-7"),
    "a backtick": ("`", 1, "UCS-2"),
    "a curly quote": ("\u2019" + "a" * 69, 1, "UCS-2"),
    "a curly quote, over": ("\u2019" + "a" * 70, 2, "UCS-2"),
    "no escapes in UCS-2": ("東" + "€" * 69, 1, "UCS-2"),
    "emoji fill one": ("🚚" * 35, 1, "UCS-2"),
    "a pair ends a part": ("a" * 65 + "🚚" + "a" * 67, 2, "UCS-2"),
    "a pair is not split": ("a" * 66 + "🚚" + "a" * 66, 3, "UCS-2"),
}


@pytest.mark.parametrize(("text", "segments", "encoding"), CASES.values(), ids=CASES)
def test_segments_are_counted_as_a_network_splits_them(text, segments, encoding):
    assert size_of(text) == (segments, encoding)


def test_the_alphabet_has_127_characters_and_10_escaped_ones():
    assert len(GSM_ALPHABET) == 137
