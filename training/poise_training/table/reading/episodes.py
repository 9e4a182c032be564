"""The order of the rows, and where each episode ends."""

from typing import NamedTuple

import numpy as np

from poise.policy.spaces import Array
from poise_training.table.keys import id_keys
from poise_training.table.reading.column import Column
from poise_training.table.reading.roles import likely_role
from poise_training.table.reading.rows import Rows
from poise_training.table.reading.source import counted, label
from poise_training.table.reading.times import seconds

_NEARLY_ALL = 0.9


class Episodes(NamedTuple):
    order: Array  # of the rows as they were loaded
    lengths: Array
    finished: Array
    keys: Array  # 0 for one that has no id
    lines: list[str]
    ties: Array | None = None  # single decisions: true for a row at the time of the one before


def find(rows: Rows, group: Column | None) -> Episodes:
    episode, time, done = (Column.of(rows, role) for role in ("episode", "time", "done"))
    if episode:
        is_blank = f"{episode.sql} IS NULL AND {rows.given('episode')}"
        episode.refuse(is_blank, "but every row needs its episode's id")
    elif not is_unnumbered(rows):
        return _single_decisions(rows, time)
    owner = episode or group or done
    assert owner
    own_id = rows.sql.get("episode", "NULL")
    series = f"coalesce({plain_id(own_id)}, {_series(rows, group)})"
    clock = seconds(time) if time else "NULL::DOUBLE"
    order = _sorted(rows, f"try_cast({own_id} AS DOUBLE), {series}, {clock}")
    has_id = owner.fetch(f"{own_id} IS NOT NULL", bool)[order]
    ids = owner.fetch(f"md5_number_lower({series})", np.uint64)[order]
    times = owner.fetch(f"coalesce({clock}, 'nan'::DOUBLE)", float)[order]
    is_done = _flags(done)[order] if done else np.zeros(len(order), bool)
    is_same = ids[1:] == ids[:-1]
    lines = _check_order(owner, time, order, times, is_same, is_same & ~is_done[:-1])

    ends = np.flatnonzero(np.append(~is_same | is_done[:-1], True))
    lengths = np.diff(ends, prepend=-1)
    finished, how = _guess_finished(lengths, ends, times)
    finished |= ~has_id[ends]
    if done:
        is_told = done.fetch(f"{rows.is_logged} OR {rows.given('done')}", bool)[order[ends]]
        is_told &= has_id[ends] | ~done.fetch(rows.is_logged, bool)[order[ends]]
        finished = np.where(is_told, is_done[ends], finished)
        how = "their last row is not done"
    count = f"{counted(len(order), 'row')} in {counted(len(ends), 'episode')}"
    if episode is None:
        count += " that end at done"
    if unfinished := int((~finished).sum()):
        count += f", of which {unfinished:,} unfinished: {how}"
    else:
        count += ", none unfinished" + ("" if done else ", as far as shows with no done column")
    return Episodes(order, lengths, finished, id_keys(ids[ends]) * has_id[ends], [*lines, count])


def is_unnumbered(rows: Rows) -> bool:
    """Whether some rows have no episode's id, and only `done` says where their episodes end."""
    done = Column.of(rows, "done")
    is_open = f"{rows.sql.get('episode', 'NULL')} IS NULL AND {rows.given('done')}"
    return done is not None and rows.has(f"{is_open} AND {done.flag} IS DISTINCT FROM 1")


def plain_id(text: str) -> str:
    """SQL for an id. pandas may write 7 as 7.0."""
    text += "::VARCHAR"
    is_whole = f"{text} LIKE '%.0' AND try_cast(({text})[:-3] AS BIGINT) IS NOT NULL"
    return f"if({is_whole}, ({text})[:-3], {text})"


def _series(rows: Rows, group: Column | None) -> str:
    """SQL for a text that rows with no id share, if they follow each other."""
    names = (key for key in rows.sql if isinstance(key, tuple))
    likely = [rows.sql[name] for name in names if likely_role(label(name)) == "episode"]
    owner = f"coalesce({', '.join([*likely, group.sql if group else 'NULL'])}, 'file ' || source)"
    return f"if({rows.given('done')}, 'of ' || {owner}, 'row ' || rowid)"


def _single_decisions(rows: Rows, time: Column | None) -> Episodes:
    count = len(rows)
    order, ties = np.arange(count, dtype=np.int32), None
    if time:
        times = time.fetch(f"coalesce({seconds(time)}, 'nan'::DOUBLE)", float)
        order = np.argsort(times, kind="stable").astype(np.int32)
        ties = np.append(False, np.diff(times[order]) == 0)
    line = f"{counted(count, 'row')}, each an episode of one decision, as no column is the episode"
    keys = np.zeros(count, np.uint64)
    return Episodes(order, np.ones(count, np.int32), np.ones(count, bool), keys, [line], ties)


def _sorted(rows: Rows, by: str) -> Array:
    query = f"SELECT rowid::INTEGER AS x FROM rows ORDER BY {by}, rowid"
    return np.asarray(rows.db.execute(query).fetchnumpy()["x"])


def _flags(done: Column) -> Array:
    is_flag = f"{done.number} IN (0, 1) OR {done.matches('(?i)true|false|yes|no')}"
    done.refuse(f"{done.filled} AND ({is_flag}) IS NOT TRUE", "but must be true or false")
    flags: Array = done.numbers() == 1
    return flags


def _check_order(
    episode: Column, time: Column | None, order: Array, times: Array, is_same: Array, goes_on: Array
) -> list[str]:
    """Refuse neighbours whose order nothing tells. The flags are for each row and the next."""
    rows = episode.rows
    is_logged = episode.fetch(rows.is_logged, bool)[order]  # a log's lines are in order
    is_tied = is_same & (times[1:] == times[:-1]) & ~is_logged[1:]
    if time and is_tied.any():
        first, second = order[is_tied.argmax() :][:2]
        raise time.error(
            second,
            f"as in {rows.where(first)}, of the same episode; give each episode an id of its own "
            "and each of its rows a time, or --ignore the time to keep the file's order",
        )
    sources = episode.fetch("source", np.int32)[order]
    crosses = goes_on & (sources[1:] != sources[:-1]) & ~(is_logged[1:] & is_logged[:-1])
    if (is_blind := crosses & np.isnan(times[1:])).any():
        first, second = order[is_blind.argmax() :][:2]
        raise episode.error(
            second,
            f"as in {rows.where(first)}; if they are one episode, add a time column, "
            "and if not, give them different ids",
        )
    if count := int(crosses.sum()):
        return [f"an episode goes on in another file {counted(count, 'time')}, going by its id"]
    return []


def _guess_finished(lengths: Array, ends: Array, times: Array) -> tuple[Array, str]:
    """With no done column: which episodes had ended, and how the others were told."""
    longest = lengths.max()
    is_full = lengths == longest
    has_fixed_length = is_full.mean() >= _NEARLY_ALL
    starts = times[ends - lengths + 1]
    if longest > 1 and np.ptp(starts) > 0:  # a clock, and no count of steps
        gaps = np.delete(np.diff(times), ends[:-1])
        is_quiet = times.max() - times[ends] >= np.quantile(gaps, _NEARLY_ALL)
        is_old = is_quiet & (times[ends] < times.max())
        fills_limit = is_full & (is_full.sum() > 1) & (is_full[is_old].sum() >= is_old.sum() / 2)
        how = "with no done column, those that were active at the table's last time"
        return is_old | fills_limit, how
    how = f"with no done column, those shorter than the {longest:,} rows that nearly all have"
    return is_full | ~has_fixed_length, how
