"""Phone numbers as people type them."""

import re

from jobs.channels import Spellings

MAX_LENGTH = 50
MAX_DIGITS = 15
EXAMPLE = "+44 7400 123456"


def normalize_phone(text: str) -> str:
    """Return a number in E.164. It must be possible, but need not be in a range that is known to be in use.

    Raise a `ValueError` whose text completes a sentence that starts with the field's name.
    """
    import phonenumbers  # Late, so that a process which meets no number never pays for it.

    if len(text) > MAX_LENGTH:
        raise ValueError("is too long for a phone number")
    if re.search(r"\dE\+\d", text, re.IGNORECASE):
        raise ValueError("has lost digits, because a spreadsheet rounded it. Format its column as text")
    try:
        number = phonenumbers.parse(re.sub(r"^(\W*)00", r"\1+", text) if "+" not in text else text)
    except phonenumbers.NumberParseException as error:
        if error.error_type != error.INVALID_COUNTRY_CODE:
            raise ValueError(f"is not a phone number, such as {EXAMPLE}") from None
        problem = "has no known country code" if "+" in text else "needs a + and its country code"
        raise ValueError(f"{problem}, as in {EXAMPLE}") from None
    if number.extension:
        raise ValueError("has an extension, which cannot get a text message")
    if re.search(r"\d.*[^\W\d_]", text, re.DOTALL):  # The library would drop them, or dial them as on a keypad.
        raise ValueError("has letters among or after its digits")
    written = phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.E164)
    verdict = phonenumbers.is_possible_number_with_reason(number)
    # The library allows more digits than E.164 in some countries, and `is_possible_number` allows no area code.
    is_long = verdict == phonenumbers.ValidationResult.TOO_LONG or len(written.removeprefix("+")) > MAX_DIGITS
    if is_long or verdict != phonenumbers.ValidationResult.IS_POSSIBLE:
        raise ValueError(f"has {'too many' if is_long else 'the wrong number of'} digits for +{number.country_code}")
    return written


def phone_in(text: str) -> str | None:
    """Return the number that a provider gives in E.164, or None for anything else, such as a short code."""
    return text if re.fullmatch(rf"\+[0-9]{{4,{MAX_DIGITS}}}", text) else None


def phone_spellings(number: str) -> Spellings:
    """Return how an erasure finds a number in E.164, however it is spaced. It must have its country code."""
    digits = r"(?:\ ?\(0\))?[\s().-]{0,3}".join(number.removeprefix("+"))
    return Spellings(rf"(?:\+|%2B|(?<![\w.])00)[ (]?{digits}(?!\d)", number[-2:])
