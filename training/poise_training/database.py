"""A DuckDB for one job, in bounded memory: what does not fit goes to a scratch folder."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import Any

import duckdb
from filelock import lock_descriptor

_PREFIX = "poise-scratch-"
_CONFIG: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "threads": 2,  # each needs buffers of its own
}


def database(megabytes: int, scratch: Path | None) -> duckdb.DuckDBPyConnection:
    limits = {"memory_limit": f"{megabytes}MB", "temp_directory": str(scratch or "")}
    db = duckdb.connect(config=_CONFIG | limits)
    db.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
    return db


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """It first clears those that `kill -9` left, as cron would fill the disk with them."""
    for claim in Path(gettempdir()).glob(f"{_PREFIX}*/claim"):
        with suppress(OSError), claim.open("rb") as file:
            if file.read(1) and lock_descriptor(file.fileno(), blocking=False):
                shutil.rmtree(claim.parent)
    with (
        TemporaryDirectory(prefix=_PREFIX) as folder,
        (Path(folder) / "claim").open("wb", buffering=0) as file,
    ):
        lock_descriptor(file.fileno())
        file.write(b"locked")  # while it is empty, it may be about to be
        yield Path(folder)
