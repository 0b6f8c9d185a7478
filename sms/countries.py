"""Which numbers a tenant may text."""

from collections.abc import Collection

from notifykit.core.errors import Invalid


def check_number(number: str, countries: Collection[str] | None, *, field: str) -> None:
    """Raise `Invalid` if a number in E.164 is of a costly kind, or is not in one of these countries."""
    import phonenumbers  # Late, so that a process which meets no number never pays for it.

    parsed = phonenumbers.parse(number)
    calling_code = parsed.country_code or 0
    main_country = phonenumbers.region_code_for_country_code(calling_code)
    if main_country == phonenumbers.REGION_CODE_FOR_NON_GEO_ENTITY:
        message = f"is a satellite or international service number (+{calling_code}), and those are not sent SMS"
        raise Invalid(message, field=field, code="number_not_allowed")
    if phonenumbers.number_type(parsed) == phonenumbers.PhoneNumberType.PREMIUM_RATE:
        raise Invalid("is a premium-rate number, and those are not sent SMS", field=field, code="number_not_allowed")
    if countries is not None:
        # Where countries share a calling code, a number in no known range counts as the main one's.
        country = phonenumbers.region_code_for_number(parsed) or main_country
        if country not in countries:
            message = f"is a number in {country}, which the smsCountries setting does not list"
            raise Invalid(message, field=field, code="country_not_allowed")
