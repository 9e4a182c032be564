"""A time column as numbers that sort."""

from collections.abc import Sequence
from contextlib import suppress

from poise.policy.spaces import Array
from poise_training.table.reading.column import Column
from poise_training.table.reading.kinds import is_date
from poise_training.table.reading.rows import Rows
from poise_training.table.reading.source import TableError

_YEAR_FIRST = r"\d{4}[-/]\d\d?[-/]\d\d?([ T].*)?"
_YEAR_LAST = r"\d\d?[-/.]\d\d?[-/.]\d{4}( .*)?"
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_ADVICE = "write it as a number, or as a date such as 2026-01-31 or 2026-01-31 14:05:00"


def moments(rows: Rows, unused: Sequence[Column]) -> Array | None:
    """For each row, from the time or else a date that was left out. A log comes after a table."""
    clock = None
    if time := Column.of(rows, "time"):
        clock = seconds(time)
    for column in unused:
        if clock is None and rows.has(column.filled) and is_date(column):
            with suppress(TableError):
                clock = seconds(column)
    if clock is None and not any(source.is_log for source in rows.sources):
        return None
    sql = f"coalesce({clock or 'NULL'}, if({rows.is_logged}, 1e12 + rowid, 'nan'::DOUBLE))"
    return Column(rows, "action").fetch(sql, float)


def seconds(time: Column) -> str:
    """SQL for each row's time. It is null only where a whole file has none."""
    time.refuse(f"{time.sql} IS NULL AND {time.rows.given('time')}", f"but is needed; {_ADVICE}")
    iso = f"if({time.matches(_YEAR_FIRST)}, epoch(try_cast({time.sql} AS TIMESTAMPTZ)), NULL)"
    sql = time.number if time.is_numbers else f"coalesce({iso}, {time.number})"
    if not time.is_numbers and time.rows.has(time.matches(_YEAR_LAST)):
        sql = f"coalesce({sql}, {_year_last(time)})"
    is_wrong = f"{time.sql} IS NOT NULL AND isfinite({sql}) IS NOT TRUE"
    time.refuse(is_wrong, f"which is no time; {_ADVICE}")
    return sql


def _year_last(time: Column) -> str:
    """Day first or month first, whichever reads more of them."""
    is_such = time.matches(_YEAR_LAST)
    text = rf"regexp_replace({time.sql}, '^(\d+)\D(\d+)\D', '\1/\2/')"
    day_first, month_first = (
        f"if({is_such}, epoch(try_strptime({text}, {[date + c for c in _CLOCKS]})), NULL)"
        for date in ("%d/%m/%Y", "%m/%d/%Y")
    )
    by_day, by_month = (time.rows.count(f"{sql} IS NOT NULL") for sql in (day_first, month_first))
    if by_day == by_month and not time.all(time.matches(r"\d+\.\d+\..*")):  # dots: day first
        time.refuse(f"{day_first} != {month_first}", f"and either part may be the day; {_ADVICE}")
    return day_first if by_day >= by_month else month_first
