"""CSV and JSON Lines. DuckDB parses a copy in UTF-8, which a live log cannot change under it."""

import csv
import gzip
import json
import shutil
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import IO, Any

from duckdb import DuckDBPyConnection

from poise.policy.spaces import shown
from poise_training.table.reading.source import Field, Name, Source, TableError, is_log, literal

LOADING_MEGABYTES = 256

_MEGABYTES_FOR_A_CHARACTER = 0.1  # of a line, as DuckDB parses 2,048 lines at once
_MOST_MEGABYTES = 2000
_TOP_ROWS = 50  # the header is among them
_WHOLE_FIELDS = ("action", "action_mask")


def open_csv(db: DuckDBPyConnection, path: Path, copy: Path) -> Source:
    _copy(path, copy, errors="strict")
    _allow_for(db, copy)
    sniffing = "SELECT Delimiter FROM sniff_csv(?, ignore_errors = true, null_padding = true)"
    [(delimiter,)] = db.execute(sniffing, [str(copy)]).fetchall()
    skipped, header = _header(path, delimiter)
    names = [cell.strip() or f"Unnamed: {i}" for i, cell in enumerate(header)]
    if twice := [name for name in names if names.count(name) > 1]:
        raise TableError(
            f"{path}, row {skipped}: the header has {shown(twice[0])} twice; "
            "the first row must give each column a name of its own"
        )
    types = {f"c{i}": "VARCHAR" for i in range(len(names))}
    cells = ", ".join(f"nullif(trim({column}), '') AS {column}" for column in types)
    query = f"""
        SELECT row_number() OVER () AS record, * FROM (
            SELECT {cells} FROM read_csv(
                {literal(str(copy))}, auto_detect = false, header = false, skip = {skipped},
                delim = {literal(delimiter)}, quote = '"', escape = '"', columns = {types},
                store_rejects = true
            )
        ) WHERE coalesce({", ".join(types)}) IS NOT NULL
    """

    def place(record: int) -> str:
        rows = enumerate(_rows(path, delimiter), 1)
        filled = (number for number, row in rows if number > skipped and _filled(row))
        return f"row {next(islice(filled, record - 1, None), record)}"

    fields: dict[Name, Field] = {(name,): Field(f"c{i}") for i, name in enumerate(names)}
    return Source(str(path), query, fields, place)


def check_rejects(db: DuckDBPyConnection, source: Source) -> None:
    """Refuse a CSV, once it is loaded, if DuckDB could not split one of its rows."""
    if not db.execute("FROM duckdb_tables() WHERE table_name = 'reject_errors'").fetchall():
        return
    rejected = db.execute(r"""
        SELECT line, csv_line, error_type FROM reject_errors
        WHERE regexp_matches(csv_line, '[^\s,;]') ORDER BY line LIMIT 1
    """).fetchall()
    for line, text, kind in rejected:
        cause = {
            "MISSING COLUMNS": "has fewer cells than the header",
            "TOO MANY COLUMNS": "has more cells than the header; put quotes round a cell's text",
            "UNQUOTED VALUE": "has a quotation mark that is not closed, or not doubled",
        }.get(kind, f"cannot be read ({kind.lower()})")
        raise TableError(f"{source.name}, row {line}: {shown(text.strip())} {cause}")


def open_json_lines(db: DuckDBPyConnection, path: Path, copy: Path) -> Source:
    _copy(path, copy, errors="replace")  # a kill may tear a line within a character
    _allow_for(db, copy)
    lines = f"""(
        SELECT row_number() OVER () AS record, if(json ^@ '{{', json, NULL) AS json
        FROM read_ndjson_objects({literal(str(copy))}, ignore_errors = true)
    )"""
    # One line of each form, as merging the forms of all lines holds them all in memory.
    [(structure, torn, first_torn)] = db.execute(f"""
        SELECT json_group_structure(json), sum(n) FILTER (json IS NULL),
            min(record) FILTER (json IS NULL)
        FROM (
            SELECT any_value(json) AS json, count(*) AS n, min(record) AS record
            FROM {lines} AS line GROUP BY json_structure(line.json)
        )
    """).fetchall()

    def place(record: int) -> str:
        with _open(path) as file:
            filled = (number for number, line in enumerate(file, 1) if line.strip())
            return f"line {next(islice(filled, record - 1, None), record)}"

    keys = json.loads(structure or "{}")
    keys = keys if isinstance(keys, dict) else {}
    is_new_log = not keys and path.name == "decisions.jsonl"
    if torn and not (is_log(set(keys)) or is_new_log):
        raise TableError(f"{path}, {place(first_torn)}: each line must be one whole JSON object")
    leaves = dict(_leaves(keys, ()))
    pointers = ", ".join(literal(_pointer(name)) for name in leaves)
    query = f"""
        SELECT record, json_extract_string(json, [{pointers}]) AS cells FROM {lines}
        WHERE json IS NOT NULL AND (json ->> 'made_up') IS DISTINCT FROM 'true'
            AND NOT ({is_log(set(keys))} AND json_exists(json, 'forgotten'))
    """
    fields = {
        name: Field(f"cells[{i}]", kind == "VARCHAR")
        for i, (name, kind) in enumerate(leaves.items(), 1)
    }
    return Source(str(path), query, fields, place, is_log(set(keys)), torn or 0)


def limit_memory(db: DuckDBPyConnection, megabytes: int) -> None:
    """To so much, and what the longest lines need besides."""
    [(longest,)] = db.execute("SELECT coalesce(getvariable('longest_line'), 0)").fetchall()
    allowance = min(int(longest * _MEGABYTES_FOR_A_CHARACTER), _MOST_MEGABYTES)
    db.execute(f"SET memory_limit = '{megabytes + allowance}MB'")


def _allow_for(db: DuckDBPyConnection, copy: Path) -> None:
    with copy.open("rb") as file:
        longest = max(map(len, islice(file, _TOP_ROWS)), default=0)
    db.execute(f"SET VARIABLE longest_line = greatest(getvariable('longest_line'), {longest})")
    limit_memory(db, LOADING_MEGABYTES)


def _leaves(structure: dict[str, Any], above: Name) -> Iterator[tuple[Name, Any]]:
    for key, kind in structure.items():
        if isinstance(kind, dict) and (above or key not in _WHOLE_FIELDS):
            yield from _leaves(kind, (*above, key))
        else:
            yield (*above, key), kind


def _pointer(name: Name) -> str:
    return "".join("/" + key.replace("~", "~0").replace("/", "~1") for key in name)


def _header(path: Path, delimiter: str) -> tuple[int, list[str]]:
    """Its row's number, and its cells. A title above it fills few of them."""
    top = list(islice(_rows(path, delimiter), _TOP_ROWS))
    most = max(map(_filled, top), default=0)
    for number, row in enumerate(top, 1):
        if _filled(row) > most / 2:
            return number, row
    raise TableError(f"{path} is empty")


def _filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _rows(path: Path, delimiter: str) -> Iterator[list[str]]:
    with _open(path) as file:
        yield from csv.reader(file, delimiter=delimiter)


def _copy(path: Path, copy: Path, errors: str) -> None:
    try:
        with _open(path, errors) as file, copy.open("w", encoding="utf-8", newline="\n") as out:
            shutil.copyfileobj(file, out)
    except UnicodeError:
        with _open(path) as file:
            row = next((number for number, line in enumerate(file, 1) if "\ufffd" in line), 1)
        raise TableError(f"{path}, row {row}: it is not UTF-8; save it as CSV UTF-8") from None


def _open(path: Path, errors: str = "replace") -> IO[str]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rb") as file:
        encoding = json.detect_encoding(file.read(4))
    text: IO[str] = opener(path, "rt", encoding=encoding, errors=errors)
    return text
