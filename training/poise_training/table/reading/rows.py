"""All the sources' rows, as text in one DuckDB table that lasts while they are read."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb

from poise.policy.spaces import Array
from poise_training.database import database, scratch_folder
from poise_training.table.reading import opening
from poise_training.table.reading.roles import Key, Roles
from poise_training.table.reading.source import Source, TableError, label
from poise_training.table.reading.text_files import LOADING_MEGABYTES, check_rejects, limit_memory

_CHUNK_NUMBERS = 500_000
_SCANNING_MEGABYTES = 96


@contextmanager
def loaded(data: Sequence[Any], roles: Roles) -> Iterator["Rows"]:
    items = opening.expand(data)
    with scratch_folder() as scratch, database(LOADING_MEGABYTES, scratch) as db:
        rows = Rows(db, roles)
        for number, item in enumerate(items, 1):
            frame = "the DataFrame" if len(items) == 1 else f"DataFrame {number}"
            name = str(item) if isinstance(item, Path) else frame
            try:
                rows.add(opening.open_source(db, item, name, scratch))
            except opening.READ_ERRORS as error:
                raise opening.unreadable(name, error) from None
        if not len(rows):
            raise TableError(f"{rows.name} has no rows")
        roles.check_used(rows.names)
        try:
            yield rows
        except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
            raise opening.unreadable(rows.name, error) from None


class Rows:
    """Columns are numbered in SQL, so that no name of the user's is ever code."""

    def __init__(self, db: duckdb.DuckDBPyConnection, roles: Roles) -> None:
        self.db = db
        self.roles = roles
        self.sources: list[Source] = []
        self.keys: list[set[Key]] = []  # of each source
        self.sql: dict[Key, str] = {}
        self.labels: dict[Key, str] = {}
        self.texts: set[Key] = set()
        self.names: set[str] = set()  # by which an option may call a column
        db.execute("CREATE TABLE rows (source INTEGER, record BIGINT)")

    def __len__(self) -> int:
        return self.count("true")

    @property
    def name(self) -> str:
        others = len(self.sources) - 1
        return self.sources[0].name + (f" (and {others} more)" if others else "")

    def add(self, source: Source) -> None:
        keys = self.roles.keys(source) if source.fields else {}
        cells = [f"{len(self.sources)} AS source", "record"]
        for key, name in keys.items():
            if key not in self.sql:
                self.sql[key] = f"v{len(self.sql)}"
                self.labels[key] = label(name if isinstance(key, str) else key)
                self.db.execute(f"ALTER TABLE rows ADD COLUMN {self.sql[key]} VARCHAR")
            if source.fields[name].is_text:
                self.texts.add(key)
            cells.append(f"{source.fields[name].sql} AS {self.sql[key]}")
        self.sources.append(source)
        self.keys.append(set(keys))
        for name in [*source.fields, *(key for key in keys if isinstance(key, tuple))]:
            self.names |= {label(name), label(name[:1])}
        if keys:
            self.db.execute(
                f"INSERT INTO rows BY NAME SELECT {', '.join(cells)} FROM ({source.query})"
            )
            check_rejects(self.db, source)

    def replace(self, query: str) -> None:
        """A new table, so that `rowid` still counts the rows from 0."""
        self.db.execute(f"CREATE OR REPLACE TABLE rows AS {query}")

    def make_room(self) -> None:
        """Once all is joined and sorted, DuckDB only scans, and the arrays need its memory."""
        limit_memory(self.db, _SCANNING_MEGABYTES)

    def ask(self, query: str) -> list[tuple[Any, ...]]:
        return self.db.execute(query).fetchall()

    def count(self, condition: str) -> int:
        return int(self.ask(f"SELECT count(*) FROM rows WHERE {condition}")[0][0])

    def first(self, condition: str, width: int = 1) -> int | None:
        """A condition that takes `width` items apart is tried on few rows at a time."""
        step = max(1, _CHUNK_NUMBERS // width)
        for start in range(0, len(self), step):
            within = f"rowid >= {start} AND rowid < {start + step}"
            query = f"SELECT min(if({condition}, rowid, NULL)) FROM rows WHERE {within}"
            if (row := self.ask(query)[0][0]) is not None:
                return int(row)
        return None

    def has(self, condition: str) -> bool:
        return bool(self.ask(f"SELECT 1 FROM rows WHERE {condition} LIMIT 1"))

    def chunks(self, sql: str, width: int = 1) -> Iterator[tuple[slice, Array]]:
        """An expression's values, few rows at a time. It must give `width` for each row."""
        step = max(1, _CHUNK_NUMBERS // width)
        for start in range(0, len(self), step):
            within = f"rowid >= {start} AND rowid < {start + step}"
            query = f"SELECT rowid, {sql} AS x FROM rows WHERE {within}"
            found = self.db.execute(query).fetchnumpy()
            order = found["rowid"].argsort(kind="stable")  # DuckDB's own is any, after a join
            yield slice(start, start + step), found["x"][order].reshape(-1, width)

    def among(self, sources: Sequence[bool]) -> str:
        """The condition that a row is from one of the flagged sources."""
        return f"source IN ({', '.join(['-1', *(str(i) for i, s in enumerate(sources) if s)])})"

    @property
    def is_logged(self) -> str:
        return self.among([source.is_log for source in self.sources])

    def given(self, key: Key) -> str:
        """The condition that a row is from a table, and no log, that has the column."""
        return f"({self.among([key in keys for keys in self.keys])} AND NOT {self.is_logged})"

    def where(self, row: int) -> str:
        [(source, record)] = self.ask(f"SELECT source, record FROM rows WHERE rowid = {row}")
        if self.sources[source].is_joined:
            [(decision,)] = self.ask(
                f"SELECT {self.sql['request_id']} FROM rows WHERE rowid = {row}"
            )
            return f"{self.sources[source].name}, the decision {decision}"
        return f"{self.sources[source].name}, {self.sources[source].place(record)}"
