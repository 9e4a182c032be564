"""What kind of thing a column of the state holds."""

import json
import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from poise.policy.spaces import Array, Json, shown
from poise_training.simulator.precision import merges
from poise_training.table.reading.column import Column, misspelt
from poise_training.table.reading.source import TableError, counted, listed

MOST_CATEGORIES = 1000
FEWEST_ROWS = 5

_SURE_CATEGORIES = 100  # beyond the commonest, a text needs `FEWEST_ROWS`
_FEW = 20  # so few values may well all differ, or be labels that look like numbers
_LONGEST_CATEGORY = 80
_INDEX = re.compile(r"Unnamed: \d+(\.\d+)?|__index_level_\d+__")
_ID = re.compile(r"(.*[\W_])?(?i:id|uuid)|.*[a-z](Id|ID)|(?i:id)[\W_].*")
_DATE = (
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d\d?[-/]\d{2,4}|\d\d?\.\d\d?\.\d{4}"
    r"|\d\d?[- ][A-Z][a-z]{2,8}[- ]\d{2,4}|[A-Z][a-z]{2,8} \d\d?, \d{4})([ T,].*)?"
    r"|\d\d?:\d\d:\d\d.*"
)
_DRESSED_NUMBER = r"[-+(\x{2212}]?[$€£¥]? ?-?\d[\d.,'\x{a0}\x{202f} ]*([eE][-+]?\d+)?[%$€£)]?"
_BLURRED = "its values merge in float32; subtract an origin to learn from it"
_CONSTANT = "it is the same in every row"
_UNIX_TIMES = (1e9, 2.2e9)  # in seconds: 2001 to 2039


class Kind(NamedTuple):
    description: Json
    words: str


def unused(reason: str) -> Kind:
    return Kind({"type": "Unused"}, f"left out: {reason}")


def kind_of(column: Column) -> Kind:
    if _INDEX.fullmatch(column.label):
        return unused("it has no name, like an index")
    if not column.rows.has(f"{column.sql} IS NOT NULL"):
        return unused("it is empty")
    is_filled = column.rows.has(column.filled)
    if is_filled and column.is_flags:
        return _flags(column.numbers())
    if is_filled and column.is_numbers and not column.is_codes:
        return _number(column, column.numbers())
    if column.first_list is not None:
        if column.first_uneven is None:
            return _lists(column)
        if column.all(column.matches(r"\[.*")):
            place = column.rows.where(column.first_uneven)
            return unused(f"its lists differ in length or hold text ({place})")
    if is_filled and is_date(column):
        return unused("a date or a time; to learn from it, add a column such as the weekday")
    return _text(column)


def is_date(column: Column) -> bool:
    return column.all(column.matches(_DATE))


def is_id(column: Column, is_named: bool = False) -> bool:
    """Of a column that is no part of the state: by its name, or by its many single words."""
    if is_named or _ID.fullmatch(column.label):
        return column.distinct > _FEW
    is_word = column.matches(r"[\w@.+:/-]+")
    is_fraction = column.matches(r"-?\d*\.\d*[1-9].*")
    if not column.all(f"{is_word} AND NOT {is_fraction}") or is_date(column):
        return False
    return column.distinct > min(MOST_CATEGORIES, max(_FEW, len(column.rows) / 2))


def shape_of(column: Column) -> list[int]:
    """Of its first list: flat, unless that is nested evenly."""
    with suppress(ValueError):
        text = column.text(column.first_list or 0) or ""
        return list(np.shape(json.loads(re.sub(r"[^][(),\s]+", "0", text)))) or [1]
    return [column.width]


def _box(values: Array, shape: list[int], words: str, **changes: object) -> Kind:
    gaps = np.isnan(values).reshape(len(values), -1)
    is_constant = ((values == values[0]).reshape(gaps.shape) | (gaps & gaps[0])).all()
    if is_constant:
        return unused(_CONSTANT)
    box = {"type": "Box", "shape": shape, "dtype": "float32", "low": None, "high": None} | changes
    if missing := int(gaps.any(axis=1).sum()):
        return Kind(box | {"missing": True}, f"{words}; missing in {counted(missing, 'row')}")
    return Kind(box, words)


def _flags(values: Array) -> Kind:
    return _box(values, [1], "true or false", spelt=True, dtype="bool", low=0, high=1)


def _number(column: Column, values: Array) -> Kind:
    known = values[~np.isnan(values)]
    low, high = known.min(), known.max()
    if any(_UNIX_TIMES[0] < low / 1e3**k < high / 1e3**k < _UNIX_TIMES[1] for k in range(4)):
        return unused("it looks like a Unix time; subtract an origin to learn from it")
    if low < high and (known == known.round()).all():
        distinct = np.count_nonzero(np.diff(np.sort(known))) + 1
        counts_rows = _FEW < distinct == len(known) and high - low < 1.2 * distinct
        if counts_rows or _is_named_id(column, int(distinct), len(known)):
            return unused("an id")
    if _is_blurred(known):
        return unused(_BLURRED)
    return _box(values, [1], f"a number, from {low:.6g} to {high:.6g}")


def _is_blurred(values: Array) -> bool:
    rounded = values.astype(np.float32)
    return bool((values != rounded).any()) and merges(values, rounded)


def _is_named_id(column: Column, distinct: int, rows: int) -> bool:
    """A shop's or a state's id recurs, and is worth learning from. A customer's does not."""
    seldom_recurs = distinct > MOST_CATEGORIES or distinct > max(_FEW, rows / FEWEST_ROWS)
    return seldom_recurs and bool(_ID.fullmatch(column.label))


def _lists(column: Column) -> Kind:
    shape = shape_of(column)
    values = column.lists(column.width)
    column.refuse(np.isinf(values).any(axis=1), "but its numbers must be finite")
    _, exact = next(column.list_chunks(column.width))
    if any(_is_blurred(item[~np.isnan(item)]) for item in exact.T):
        return unused(_BLURRED)
    size = " × ".join(map(str, shape))
    if column.all(column.matches(r"(?i)([][(),\s]|true|false|null|none)+")):
        return _box(values, shape, f"flags, in a list of {size}", dtype="bool", low=0, high=1)
    return _box(values, shape, f"numbers, in a list of {size}")


def _text(column: Column) -> Kind:
    distinct, filled = column.distinct, column.rows.count(f"{column.sql} IS NOT NULL")
    counts = column.commonest(MOST_CATEGORIES)
    gaps = len(column.rows) - filled
    if not column.is_codes:
        _refuse_spoilt_numbers(column, distinct)
    if distinct == 1 and not gaps:
        return unused(_CONSTANT)
    if distinct > max(_FEW, filled / 2) or _is_named_id(column, distinct, filled):
        return unused("an id or free text, as its values seldom recur")
    if distinct > _FEW and np.mean([len(text) for text in counts]) > _LONGEST_CATEGORY:
        return unused("free text")
    kept = [t for i, t in enumerate(counts) if i < _SURE_CATEGORIES or counts[t] >= FEWEST_ROWS]
    examples = listed([*map(shown, kept)], 3)
    words = f"text, with {counted(len(kept), 'value')} ({examples})"
    if rare := distinct - len(kept):
        words += f" and {rare:,} rarer, which count as unknown"
    if slip := misspelt(counts):
        words += f"; {shown(slip[0])} and {shown(slip[1])} count as two"
    if gaps:
        words += f"; missing in {counted(gaps, 'row')}"
    return Kind({"type": "Text", "categories": [None] * bool(gaps) + [*sorted(kept)]}, words)


def _refuse_spoilt_numbers(column: Column, distinct: int) -> None:
    """Numbers with a typo or a unit among them must not pass for categories."""
    has_fractions = column.rows.has(column.matches(r"-?\d+[.,]\d+"))
    if distinct <= _FEW and not has_fractions:
        return  # labels, such as 1, 2 and 3+
    numbers = column.rows.count(column.matches(_DRESSED_NUMBER))
    if numbers > column.rows.count(column.filled) * (0.5 if has_fractions else 0.8):
        row = column.rows.first(f"{column.number} IS NULL AND {column.filled}")
        if row is not None:
            raise TableError(f"{column.no_number(row)}, or leave the column out with --ignore")
