"""One column's text, read as numbers, flags, lists or categories."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from poise.policy.spaces import FLOAT32_MAX, Array, shown
from poise_training.table.reading.roles import Key
from poise_training.table.reading.rows import Rows
from poise_training.table.reading.source import TableError, folded, literal, printable

_GAPS = r"('', 'na', 'n/a', '#n/a', '<na>', 'nan', 'nat', 'null', 'none', '\n', '-', '?')"
_YES = "('true', 'yes')"
_NO = "('false', 'no')"
_POSTCODE = re.compile(r"(?i)(\b|_)(zip|(zip|post|postal)[ _]?code)$")
_COMMA_NUMBER = r"[-+]?\d*,\d+([eE][-+]?\d+)?"
_GROUPED = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"  # 1,234: a thousand and more, or one and a bit


class Column:
    def __init__(self, rows: Rows, key: Key, sql: str | None = None) -> None:
        self.rows = rows
        self.key = key
        self.sql = sql or rows.sql[key]
        self.label = rows.labels[key]
        self.filled = f"lower({self.sql}) NOT IN {_GAPS}"

    @classmethod
    def of(cls, rows: Rows, role: str) -> "Column | None":
        """None, if no row has anything for the role."""
        is_there = role in rows.sql and rows.has(f"{rows.sql[role]} IS NOT NULL")
        return cls(rows, role) if is_there else None

    def text(self, row: int) -> str | None:
        text: str | None = self.rows.ask(f"SELECT {self.sql} FROM rows WHERE rowid = {row}")[0][0]
        return text

    def error(self, row: int, cause: str) -> TableError:
        text = self.text(row)
        value = "empty" if text is None else shown(text)
        return TableError(f"{self.rows.where(row)}: {printable(self.label)} is {value}, {cause}")

    def refuse(self, wrong: str | Array | np.bool, cause: str) -> None:
        """Fail at the first row that meets a condition, or that is flagged."""
        if isinstance(wrong, str):
            row = self.rows.first(wrong)
        else:
            row = int(wrong.argmax()) if wrong.any() else None
        if row is not None:
            raise self.error(row, cause)

    def matches(self, pattern: str) -> str:
        return f"regexp_full_match({self.sql}, {literal(pattern)})"

    def all(self, condition: str) -> bool:
        """Whether it holds in every cell but the gaps."""
        return not self.rows.has(f"CASE WHEN {condition} THEN false ELSE {self.filled} END")

    @cached_property
    def number(self) -> str:
        """SQL for each cell's number, or null."""
        text = f"replace({self.sql}, ',', '.')" if self._has_decimal_commas() else self.sql
        return f"try_cast({text} AS DOUBLE)"

    @property
    def flag(self) -> str:
        """SQL for each cell's number, with true and false as 1 and 0."""
        return f"coalesce({self.number}, {_flag(self.sql)})"

    @cached_property
    def distinct(self) -> int:
        return int(self.rows.ask(f"SELECT count(DISTINCT {self.sql}) FROM rows")[0][0])

    @cached_property
    def is_numbers(self) -> bool:
        return self.all(f"{self.number} IS NOT NULL")

    @cached_property
    def is_codes(self) -> bool:
        """Digits that are text: 01234, a postcode, or what the file itself holds as text."""
        is_text = self.key in self.rows.texts or _POSTCODE.search(self.label)
        if is_text and self.all(self.matches(r"\d+")):
            return True
        return self.rows.has(self.matches(r"0\d+|\d+_[\d_]+"))

    @cached_property
    def is_flags(self) -> bool:
        return self.all(f"lower({self.sql}) IN {_YES} OR lower({self.sql}) IN {_NO}")

    @cached_property
    def first_list(self) -> int | None:
        """(1, 2) is a list, but (12) is how an accountant writes -12."""
        return self.rows.first(f"{self.sql} ^@ '[' OR {self.sql} LIKE '(%,%'")

    @cached_property
    def width(self) -> int:
        """How many items its first list has."""
        if self.first_list is None:
            return 1
        query = f"SELECT len({self._items}) FROM rows WHERE rowid = {self.first_list}"
        return int(self.rows.ask(query)[0][0])

    def fetch(self, sql: str, dtype: Any) -> Array:
        values = np.empty(len(self.rows), dtype)
        for part, chunk in self.rows.chunks(sql):
            values[part] = chunk[:, 0]
        return values

    def numbers(self, dtype: Any = float) -> Array:
        """With NaN in the gaps. True and false are 1 and 0."""
        self._refuse_thousands_points()
        otherwise = f"if({self.filled}, 'inf', 'nan')::DOUBLE"
        sql = f"coalesce({self.flag}, {otherwise})"
        values = np.empty(len(self.rows), dtype)
        for part, chunk in self.rows.chunks(sql):
            if (wrong := np.abs(chunk) > FLOAT32_MAX).any():
                raise self.no_number(part.start + int(wrong.argmax()))
            values[part] = chunk[:, 0]
        return values

    def no_number(self, row: int) -> TableError:
        return self.error(
            row,
            "which is not a plain, finite number; write it as 1234.5, "
            "with no unit and no thousands separator",
        )

    def lists(self, width: int, dtype: Any = np.float32) -> Array:
        """As [rows, width], however they are nested. A gap is NaN, or true among flags."""
        row = self.first_uneven if width == self.width else self.first_list or 0
        if row is not None:
            raise self.error(row, f"but must be a list of {width} numbers or flags")
        values = np.empty((len(self.rows), width), dtype)
        for part, chunk in self.list_chunks(width):
            values[part] = chunk
        return values

    def list_chunks(self, width: int) -> Iterator[tuple[slice, Array]]:
        items = f"if({self.filled}, {self._items}, list_resize([]::VARCHAR[], {width}))"
        numbers = f"list_transform({items}, lambda x: coalesce({_item('x')}, 'nan'::DOUBLE))"
        return self.rows.chunks(f"unnest({numbers})", width)

    @cached_property
    def first_uneven(self) -> int | None:
        """The first row that is no gap, and no list of numbers as long as the first."""
        is_stray = f"lambda x: {_item('x')} IS NULL AND lower(x) NOT IN {_GAPS}"
        has_strays = f"len(list_filter({self._items}, {is_stray})) > 0"
        is_uneven = f"len({self._items}) != {self.width} OR {has_strays}"
        return self.rows.first(f"{self.filled} AND ({is_uneven})", self.width)

    def commonest(self, limit: int) -> dict[str, int]:
        query = f"""
            SELECT {self.sql}, count(*) FROM rows WHERE {self.sql} IS NOT NULL
            GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT {limit}
        """
        return dict(self.rows.ask(query))

    def places(self, texts: Sequence[str | None]) -> Array:
        """Each cell's place among `texts`, or their count if it is none of them."""
        named = [text for text in texts if text is not None]
        places = [place for place, text in enumerate(texts) if text is not None]
        gap = texts.index(None) if None in texts else len(texts)
        code = "NULL"
        if named:
            code = f"enum_code(try_cast({self.sql} AS ENUM({', '.join(map(literal, named))})))"
        sql = f"if({self.sql} IS NULL, {len(named)}, coalesce({code}, {len(named) + 1}))"
        return np.array([*places, gap, len(texts)], np.int32)[self.fetch(sql, np.int32)]

    @property
    def _items(self) -> str:
        return rf"string_split(trim(regexp_replace({self.sql}, '[][(),\s]+', ' ', 'g')), ' ')"

    def _has_decimal_commas(self) -> bool:
        """Some comma can be nothing else, and no file writes this column's numbers both ways."""
        comma = f"contains({self.sql}, ',') AND {self.matches(_COMMA_NUMBER)}"
        if not self.rows.has(f"{comma} AND NOT {self.matches(_GROUPED)}"):
            return False
        point = self.matches(r"[^,]*\.[^,]*")
        both = f"bool_or({comma}) AND bool_or({point})"
        return not self.rows.ask(f"SELECT source FROM rows GROUP BY source HAVING {both}")

    def _refuse_thousands_points(self) -> None:
        """Beside a column with decimal commas, 1.234 is likely to be over a thousand."""
        point = f"contains({self.sql}, '.')"
        if self.rows.has(f"{point} AND NOT {self.matches(_GROUPED)}") or not self.rows.has(point):
            return
        if any(Column(self.rows, key)._has_decimal_commas() for key in self.rows.sql):
            self.refuse(point, "but other columns have decimal commas; use no thousands separator")


def misspelt(counts: dict[str, int]) -> tuple[str, str] | None:
    """A text that looks like a slip for a far commoner one, and that one. Commonest come first."""
    usual: dict[str, str] = {}
    for text, count in counts.items():
        first = usual.setdefault(folded(text), text)
        if count < counts[first] / 2:
            return text, first
    return None


def _flag(sql: str) -> str:
    return f"CASE WHEN lower({sql}) IN {_YES} THEN 1 WHEN lower({sql}) IN {_NO} THEN 0 END"


def _item(sql: str) -> str:
    return f"coalesce(try_cast({sql} AS DOUBLE), {_flag(sql)})"
