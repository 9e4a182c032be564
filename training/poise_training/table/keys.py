"""Keys for one-step decisions, which have no id.

They come from a row's content, so that a row stays held out in any copy of the table: sorted, cut
or grown.
"""

import numpy as np

from poise.policy.spaces import Array
from poise_training.table.table import Table

_MOST_COLUMNS = 64


def content_keys(table: Table) -> Array:
    """Equal rows are numbered. If they all fell on one side, a reward would decide the side."""
    states = table.states.reshape(len(table), -1)
    keys = np.ones(len(table), np.uint64)
    for column in (*states.T[:: 1 + states.shape[1] // _MOST_COLUMNS], *table.choices.T):
        _mix_in(keys, column)
    _mix_in(keys, table.rewards)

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
