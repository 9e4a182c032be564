"""Spans of time, as users write them: `0s`, `10m`, `7d`."""

import re
from datetime import timedelta

from poise.errors import UsageError

Duration = str | timedelta

USUAL_WINDOW = "7d"  # for which an episode's rewards may still come

_SECONDS = {"w": 604_800, "d": 86_400, "h": 3600, "m": 60, "s": 1}
_LONGEST = 100 * 365 * _SECONDS["d"]


def seconds_in(duration: Duration, option: str) -> int:
    seconds = -1.0
    if isinstance(duration, timedelta):
        seconds = duration.total_seconds()
    elif written := re.fullmatch(r"(\d+\.?\d*) ?([wdhms])|0", str(duration).strip()):
        seconds = float(written[1]) * _SECONDS[written[2]] if written[1] else 0
    if not 0 <= seconds <= _LONGEST:
        raise UsageError(
            f"{option} takes a number and a unit (s, m, h, d or w), such as 0s, 10m or 7d, "
            f"of at most 100 years; got {duration!r}"
        )
    return round(seconds)


def in_words(seconds: float) -> str:
    """In the largest unit of which it has one, up to days."""
    unit = next((unit for unit in "dhm" if seconds >= _SECONDS[unit]), "s")
    return f"{round(seconds / _SECONDS[unit], 1):g}{unit}"
