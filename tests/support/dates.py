"""A date in the future."""

from datetime import UTC, datetime

LATER_YEAR = datetime.now(UTC).year + 2
LATER = f"{LATER_YEAR}-01-01T00:00:00Z"  # A `sendAt` that no test reaches, and that is not too far ahead.
