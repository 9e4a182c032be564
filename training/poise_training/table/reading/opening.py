"""From what the user names to sources."""

import csv
import glob
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import duckdb
from duckdb import DuckDBPyConnection

from poise.errors import UsageError
from poise_training.table.reading.source import (
    Field,
    Name,
    Source,
    TableError,
    is_log,
    literal,
    printable,
)
from poise_training.table.reading.text_files import open_csv, open_json_lines

READ_ERRORS = (duckdb.Error, OSError, EOFError, csv.Error)


def expand(data: Sequence[Any]) -> list[Any]:
    """DataFrames as they are, and each file once."""
    items: dict[Any, Any] = {}
    for place, item in enumerate(data):
        if isinstance(item, str | os.PathLike):
            items |= {file.resolve(): file for file in _files(Path(item))}
        else:
            items[place] = item
    if not items:
        raise UsageError("there is no data; give a file, a folder or a DataFrame")
    return list(items.values())


def open_source(db: DuckDBPyConnection, item: Any, name: str, scratch: Path) -> Source:
    if isinstance(item, Path):
        return _OPENERS.get(_suffix(item), open_csv)(db, item, scratch / "copy")
    try:
        db.register("frame", item)
    except duckdb.InvalidInputException:
        raise UsageError(f"data must be paths or DataFrames, got {type(item).__name__}") from None
    return _typed(db, name, "frame", first=0)


def unreadable(name: str, error: Exception) -> TableError:
    cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
    return TableError(f"cannot read {name}: {printable(cause)}")


def _open_parquet(db: DuckDBPyConnection, path: Path, _copy: Path) -> Source:
    pattern = glob.escape(str(path.resolve()))
    return _typed(db, str(path), f"read_parquet({literal(pattern)})", first=1)


def _typed(db: DuckDBPyConnection, name: str, table: str, first: int) -> Source:
    """`first` is the number by which its first row is known."""
    relation = db.sql(f"FROM {table}")
    fields: dict[Name, Field] = {}
    for i, (column, kind) in enumerate(zip(relation.columns, relation.types, strict=True)):
        fields |= _fields((column,), f"c{i}", kind)
    columns = ", ".join(f"c{i}" for i in range(len(relation.columns)))
    query = f"SELECT row_number() OVER () AS record, * FROM {table} AS given({columns})"
    from_service = is_log(set(relation.columns))
    return Source(name, query, fields, lambda record: f"row {record - 1 + first}", from_service)


def _fields(name: Name, sql: str, kind: Any) -> Iterator[tuple[Name, Field]]:
    if kind.id == "struct" and name == ("action",):
        yield name, Field(f"to_json({sql})::VARCHAR")
    elif kind.id == "struct":
        for key, member in kind.children:
            yield from _fields((*name, key), f"struct_extract({sql}, {literal(key)})", member)
    else:
        yield name, Field(f"{sql}::VARCHAR", kind.id in ("varchar", "enum"))


def _files(path: Path) -> list[Path]:
    if not path.exists():
        raise UsageError(f"there is no file or folder {path}")
    if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise UsageError(f"{path} is a spreadsheet; save it as CSV UTF-8")
    if not path.is_dir():
        return [path]
    files = [file for file in sorted(path.rglob("*")) if _is_table(file, path)]
    if not files:
        raise UsageError(f"{path} holds no CSV, TSV, Parquet or JSON Lines files")
    return files


def _is_table(file: Path, folder: Path) -> bool:
    is_aside = any(part.startswith((".", "_")) for part in file.relative_to(folder).parts)
    is_made_up = file.match("made-up*.jsonl")
    return _suffix(file) in _OPENERS and file.is_file() and not (is_aside or is_made_up)


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


_OPENERS = {
    ".csv": open_csv,
    ".tsv": open_csv,
    ".jsonl": open_json_lines,
    ".ndjson": open_json_lines,
    ".parquet": _open_parquet,
    ".pq": _open_parquet,
}
