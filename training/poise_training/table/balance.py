"""Do the actions fit their probabilities?

If they do, then in any slice of the rows an action's inverse probabilities add up to at most the
number of rows (Li et al., arXiv 1403.1891). An excess shows lost rows, a column that was measured
after the decision, or an action that was drawn once for many rows. Half of the rows pick each
slice's likeliest excess, and the other half test it.
"""

from collections.abc import Iterator
from statistics import NormalDist

import numpy as np

from poise.policy.spaces import Array
from poise.stats import Sample
from poise_training.table.table import Table

_LEVEL = 0.001  # of false alarms, as is usual for a sample-ratio mismatch
_QUANTILES = 10
_MOST_COLUMNS = 200


def misfit(table: Table, rows: Array, probabilities: Array) -> str | None:
    """Why these rows' probabilities cannot be right, if they cannot."""
    keys = table.keys.repeat(table.lengths)[rows]
    is_test = keys >> np.uint64(32) & np.uint64(1) == 1
    _, units = np.unique(keys[is_test], return_inverse=True)
    if is_test.all() or units.max(initial=0) < 1:
        return None
    _, actions = np.unique(table.choices[rows], axis=0, return_inverse=True)
    weights = 1 / _rounded_up(probabilities)
    slicings = list(_slicings(table, rows))
    z = NormalDist().inv_cdf(1 - _LEVEL / max(1, len(slicings)))
    worst, largest = None, 1.0
    for cause, slices in slicings:
        likeliest = _likeliest(slices[~is_test], actions[~is_test], weights[~is_test], slices.max())
        ratios = (weights * (actions == likeliest[slices]))[is_test]
        sample = Sample(np.bincount(units, ratios), np.bincount(units))
        if (least := sample.mean - sample.margins(z)[0]) > largest:
            worst, largest = cause, least
    return worst


def _slicings(table: Table, rows: Array) -> Iterator[tuple[str, Array]]:
    """Each with what an excess there would mean. A model's probabilities already fit the state."""
    are_logged = table.probabilities is not None
    if are_logged:
        cause = "the counts of the actions do not fit their probabilities, as when rows were lost"
        yield cause, np.zeros(len(rows), int)
    if table.times is not None:
        cause = "the mix of actions changes over time, " + (
            "and their probabilities do not"
            if are_logged
            else "so their rewards do not compare; log each action's probability"
        )
        for count in (_QUANTILES, round(len(rows) ** 0.5)):
            yield cause, _slices(table.times[rows], count)
    if are_logged:
        space = table.problem.states
        columns = table.problem.features(table.states[rows]).T[:_MOST_COLUMNS]
        for name, column in zip(space.feature_names(), columns, strict=False):
            cause = (
                f"{name!r} predicts the action beyond its probability. If it was measured after "
                "the decision, --ignore it; if an action was drawn once for each customer, name "
                "their id with --column group=NAME"
            )
            yield cause, _slices(column, _QUANTILES)
            yield cause, _slices(column, len(rows))


def _slices(values: Array, count: int) -> Array:
    """By quantiles. Equal values share a slice, and those above the least never share its."""
    _, ranks, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray(np.ceil((counts.cumsum() - counts) * count / len(values)).astype(int)[ranks])


def _likeliest(slices: Array, actions: Array, weights: Array, last: int) -> Array:
    """For each slice, the action with the most weight."""
    width = actions.max() + 1
    pairs, places = np.unique(slices * width + actions, return_inverse=True)
    lightest_first = pairs[np.bincount(places, weights).argsort(kind="stable")]
    likeliest = np.zeros(last + 1, int)
    likeliest[lightest_first // width] = lightest_first % width
    return likeliest


def _rounded_up(probabilities: Array) -> Array:
    """The most that each may stand for: people write a third as 0.33."""
    exact = probabilities.astype(float)
    for digits in (3, 2):
        is_rounded = np.isclose(probabilities, probabilities.round(digits), rtol=1e-6, atol=0)
        exact[is_rounded] = probabilities[is_rounded] + 0.5 * 10.0**-digits
    return exact
