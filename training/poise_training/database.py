"""A DuckDB for one job, in bounded memory: what does not fit goes to a scratch folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb

_CONFIG: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "threads": 2,  # each needs buffers of its own
}


@contextmanager
def scratch_database(megabytes: int) -> Iterator[tuple[duckdb.DuckDBPyConnection, Path]]:
    config = _CONFIG | {"memory_limit": f"{megabytes}MB"}
    with (
        TemporaryDirectory(prefix="poise-") as scratch,
        duckdb.connect(Path(scratch) / "scratch.duckdb", config=config) as db,
    ):
        db.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
        db.execute("SET force_compression = 'uncompressed'; PRAGMA disable_checkpoint_on_shutdown")
        yield db, Path(scratch)
