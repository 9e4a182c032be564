"""Keep a few wild values, such as slips of a unit, from setting the scale of all the others."""

import numpy as np

from poise.policy.spaces import Array

_MOST = 3  # at each end
_VALUES_FOR_EACH = 100
_FENCE = 10  # times the range of the others


def tamed(values: Array) -> Array:
    """Winsorised along the first axis (Dixon, Ann. Math. Statist. 31, 1960), where it matters.

    It is only for training. An estimate takes every value as it is.
    """
    count = min(_MOST, len(values) // _VALUES_FOR_EACH)
    if not count:
        return values
    result = columns = values.reshape(len(values), -1)
    for place in _suspects(columns):
        column = columns[:, place]
        known = column[~np.isnan(column)]
        if len(known) <= 2 * count:
            continue
        low, high = np.partition(known, [count, -1 - count])[[count, -1 - count]].astype(float)
        fence = _FENCE * (high - low)
        is_wild = (column < low - fence) | (column > high + fence)
        if fence and is_wild.any():
            result = columns.copy() if result is columns else result
            result[is_wild, place] = column[is_wild].clip(low, high)
    return result.reshape(values.shape)


def _suspects(columns: Array) -> Array:
    """A quick look at a sample clears most columns."""
    sample = np.sort(columns[:: 1 + len(columns) // 1000], axis=0).astype(float)
    usual = sample[-1 - _MOST] - sample[_MOST]
    spans = np.fmax.reduce(columns).astype(float) - np.fmin.reduce(columns)
    return np.flatnonzero(~(spans <= _FENCE * usual))
