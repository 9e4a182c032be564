"""Each episode's key, which decides whether it is held out. Those of one group share theirs.

A key comes from an id or from content, so that an episode stays held out in any copy of the table:
sorted, cut or grown. No library's next version can change these hashes.
"""

import numpy as np

from poise.policy.spaces import Array
from poise_training.table.table import Table

_MOST_COLUMNS = 64


def mixed(numbers: Array) -> Array:
    """SplitMix64's finaliser, in place."""
    numbers += np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        numbers ^= numbers >> np.uint64(shift)
        numbers *= np.uint64(factor)
    return numbers


def id_keys(ids: Array) -> Array:
    """An id that goes on after `done` has a key for each of its episodes."""
    places = np.arange(len(ids))
    is_first = np.append(True, ids[1:] != ids[:-1])
    earlier = places - np.maximum.accumulate(places * is_first)
    return mixed(ids + earlier.astype(np.uint64))


def decision_keys(table: Table) -> Array:
    """For each row, from its state and its action."""
    states = table.states.reshape(len(table), -1)
    keys = np.ones(len(table), np.uint64)
    for column in (*states.T[:: 1 + states.shape[1] // _MOST_COLUMNS], *table.choices.T):
        _mix_in(keys, column)
    return keys


def content_keys(table: Table) -> Array:
    """Equal episodes are numbered. If they all fell on one side, a reward would decide the side."""
    keys = decision_keys(table)
    _mix_in(keys, table.rewards)
    keys = np.add.reduceat(keys, table.starts)

    order = keys.argsort()
    ordered = keys[order]
    repeats = np.empty(len(keys), np.float32)
    repeats[order] = np.arange(len(keys)) - ordered.searchsorted(ordered)
    _mix_in(keys, repeats)
    return keys


def _mix_in(keys: Array, numbers: Array) -> None:
    keys ^= numbers.astype(np.float32).view(np.uint32)
    for shift in (32, 29):
        keys *= np.uint64(0x9E3779B97F4A7C15)  # odd, so nothing is lost
        keys ^= keys >> np.uint64(shift)
