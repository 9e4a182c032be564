"""Keep a table that is too large for memory to a sample of whole episodes."""

from poise_training.table.reading.column import Column
from poise_training.table.reading.episodes import is_unnumbered, plain_id
from poise_training.table.reading.rows import Rows
from poise_training.table.reading.source import TableError
from poise_training.table.reading.states import is_ignored, state_columns

MOST_ROWS = 10_000_000
MOST_NUMBERS = 100_000_000

_FLAGS_IN_A_NUMBER = 4


def sample(rows: Rows) -> list[str]:
    columns = state_columns(rows)
    width = sum(column.width for name, column in columns.items() if not is_ignored(rows, name))
    if mask := Column.of(rows, "action_mask"):
        width += mask.width // _FLAGS_IN_A_NUMBER
    count = len(rows)
    room = min(MOST_ROWS, MOST_NUMBERS // max(width, 1))
    if count <= room:
        return []
    # Salted, so that the sample is independent of the keys, which choose what is held out.
    identity = f"coalesce({plain_id(rows.sql.get('episode', 'NULL'))}, 'row ' || rowid)"
    draw = f"md5_number_lower('sample ' || {identity}) / 2 ** 64"
    is_kept = f"rowid < {room}" if is_unnumbered(rows) else f"{draw} < {room / count}"
    rows.replace(f"FROM rows WHERE {is_kept} ORDER BY rowid")
    if not len(rows):
        raise TableError(f"{rows.name} has {count:,} rows in episodes too long to sample; cut them")
    return [f"kept a sample of whole episodes, to fit in memory: {len(rows):,} of {count:,} rows"]
