"""What counts as a time, in a file, a request or a flag."""

from datetime import UTC, datetime

SECONDS_AT_1900 = -2208988800.0
SECONDS_TO_1973 = 1e8
# As seconds this is the year 5138, and as milliseconds 1973.
LARGEST_SECONDS = 1e11


def iso_seconds(text: str) -> float:
    """Unix seconds. A time without an offset is UTC."""
    moment = datetime.fromisoformat(text)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
