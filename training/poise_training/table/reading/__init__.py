"""Read past decisions from files or DataFrames. docs/table-format.md says what they may hold.

Every source is loaded as text into one DuckDB table (`opening`, `rows`). Each `Column` is then
judged and fetched by itself, so that little more than the result is ever in memory.
"""

from poise_training.table.reading.assembly import read
from poise_training.table.reading.source import TableError

__all__ = ["TableError", "read"]
