"""Which rows are of one customer, shop or patient, and so are no independent evidence."""

from collections.abc import Sequence

from poise_training.table.reading.column import Column
from poise_training.table.reading.kinds import is_id
from poise_training.table.reading.rows import Rows


def find(rows: Rows, unused: Sequence[Column], usual: str | None) -> Column | None:
    """The column with that role; or that a policy was trained with; or an id whose values repeat.

    Of several ids, it is the one whose rows most often share their action.
    """
    declared = Column.of(rows, "group")
    if declared and not is_from_log(declared):
        return declared
    if named := [column for column in unused if column.label == usual]:
        return named[0]
    episode = Column.of(rows, "episode")
    ids = [column for column in unused if is_id(column) and _repeats(column)]
    if episode and not ids and _is_reused(episode):
        return episode
    return max(ids, key=_stickiness, default=declared)


def is_from_log(group: Column) -> bool:
    rows = group.rows
    return group.key == "group" and not rows.has(
        f"{group.sql} IS NOT NULL AND NOT {rows.is_logged}"
    )


def _repeats(column: Column) -> bool:
    """In more than one episode."""
    episode = column.rows.sql.get("episode", "rowid")
    query = f"SELECT count(DISTINCT ({column.sql}, {episode})) FROM rows WHERE {column.sql} NOTNULL"
    return bool(column.rows.ask(query)[0][0] > column.distinct)


def _is_reused(episode: Column) -> bool:
    """Such as a shop's own id, for each of its episodes."""
    done = Column.of(episode.rows, "done")
    if done is None or not is_id(episode, is_named=True):
        return False
    query = f"""
        SELECT 1 FROM rows WHERE {episode.sql} NOTNULL AND {done.flag} = 1
        GROUP BY {episode.sql} HAVING count(*) > 1 LIMIT 1
    """
    return bool(episode.rows.ask(query))


def _stickiness(column: Column) -> tuple[float, int]:
    action = column.rows.sql["action"]
    [(filled, pairs)] = column.rows.ask(
        f"SELECT count(*), count(DISTINCT ({column.sql}, {action})) FROM rows "
        f"WHERE {column.sql} NOTNULL"
    )
    return (filled - pairs) / (filled - column.distinct), -column.distinct
