"""One file or DataFrame, as DuckDB can select from it."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from poise.errors import PoiseError

Name = tuple[str, ...]  # of a column: the keys that lead to it, where objects are nested

JOINED = "joined-episodes.jsonl"

_LOG_FIELDS = {"request_id", "version", "state", "action"}


class TableError(PoiseError):
    """What a table holds cannot be learnt from."""


class Field(NamedTuple):
    sql: str  # gives text, whatever the file's own type
    is_text: bool = False  # the file says so, which a CSV cannot


@dataclass(frozen=True)
class Source:
    name: str
    query: str  # has the column `record`, which counts from 1
    fields: dict[Name, Field]
    place: Callable[[int], str] = "row {}".format  # of a record, as its editor shows it
    is_log: bool = False
    torn: int = 0  # lines of a log that were cut short

    @property
    def is_joined(self) -> bool:
        """Whether Poise made it from a log, so that its lines are not the user's."""
        return self.is_log and self.name.endswith(JOINED)


def is_log(keys: set[str]) -> bool:
    return keys >= _LOG_FIELDS


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def label(name: Name) -> str:
    return ".".join(name) or "state"


def folded(text: str) -> str:
    """Equal for two spellings of one name, such as `# Action Mask` and `action_mask`."""
    text = unicodedata.normalize("NFKC", text).casefold()
    return re.sub(r"^#|[\s_]|(?<=[^\W\d])-|\.$", "", text)


def printable(text: str) -> str:
    """Someone's text, such that it can neither break a line nor steer a terminal."""
    return text if text.isprintable() else repr(text)


def listed(items: list[str], most: int = 8) -> str:
    return ", ".join(items[:most]) + (", ..." if items[most:] else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
