"""Has a policy learnt from this table? Then only the episodes that it held out can judge it."""

import numpy as np

from poise.policy.spaces import Array
from poise_training.table.split import Split
from poise_training.table.table import Table

_KEPT = 32


def fingerprints(split: Split) -> list[int]:
    """The lowest hashes of the episodes that are learnt from: a sample that any copy repeats."""
    return np.unique(_hashes(split.table)[split.learnt])[:_KEPT].tolist()  # type: ignore[no-any-return]


def overlaps(table: Table, known: list[int]) -> bool:
    """In a large table, one hash may match by chance."""
    return int(np.isin(known, _hashes(table)).sum()) >= min(2, len(known))


def _hashes(table: Table) -> Array:
    """32 bits of each episode's first row, by Fowler, Noll and Vo's scheme."""
    first, states = table.starts, table.states.reshape(len(table), -1)
    hashes = np.full(len(first), 0xCBF29CE484222325, np.uint64)
    for column in (*states.T[:64], *table.choices.T, table.rewards):
        hashes ^= column[first].astype(np.float32).view(np.uint32)
        hashes *= np.uint64(0x100000001B3)
        hashes ^= hashes >> np.uint64(29)
    return hashes >> np.uint64(32)
