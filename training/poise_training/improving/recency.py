"""How far back it pays to look, in a world that may change.

The newest episodes judge a model of the reward, which is fitted to ever shorter stretches. That is
cross-validation of the window (Pesaran and Timmermann, J. Econometrics 137, 2007). The longest
stretch wins that is not clearly worse than the best.
"""

import numpy as np

from poise.policy.spaces import Array
from poise.stats import Verdict, mean_of
from poise_training.outliers import tamed
from poise_training.replay import Batch
from poise_training.table import models
from poise_training.table.facts import ONE_IN
from poise_training.table.split import Split
from poise_training.table.table import Table

_HALVINGS = 4
_PRECISION = 0.001  # of a fit, as a share of the rewards' variance


def recent(table: Table, fewest: int) -> Table:
    """Its latest episodes, and at least so many."""
    if table.times is None:
        return table
    began = np.nan_to_num(table.times[table.starts], nan=-np.inf)
    newest_first = began.argsort(kind="stable")[::-1]
    counts = [len(newest_first) >> halvings for halvings in range(_HALVINGS + 1)]
    counts = [count for count in counts if count >= 2 * fewest]
    if len(counts) < 2:
        return table
    is_usable = table.keys % np.uint64(ONE_IN) > 0  # those that are held out decide nothing
    stretches = [newest_first[:count][is_usable[newest_first[:count]]] for count in counts]
    usable = stretches[-1]
    judges = np.sort(usable[: len(usable) // 2])
    if table.finished[usable].sum() < fewest:
        return table
    losses = [_losses(table, stretch, judges) for stretch in stretches]
    best = min(losses, key=np.sum)
    rounding = _PRECISION * tamed(table.rewards).var() * table.lengths[judges]
    count = next(
        count
        for count, own in zip(counts, losses, strict=True)
        if mean_of(best - own + rounding).verdict != Verdict.WORSE
    )
    return table if count == counts[0] else table.only(np.sort(newest_first[:count]))


def _losses(table: Table, stretch: Array, judges: Array) -> Array:
    """For each judge. An error that all share, such as a season's, changes no choice."""
    is_learnt = np.zeros(len(table.lengths), bool)
    is_learnt[stretch] = True
    is_learnt[judges] = False
    replay = Split(table, judges, is_learnt).replay(models.SETTINGS)
    predict = models.regression(table.problem, replay)

    def errors_of(batch: Batch) -> Array:
        columns = batch.actions + table.problem.actions.offsets
        predicted = np.take_along_axis(predict(batch.states), columns, 1).mean(1, float)
        return np.asarray(predicted - batch.returns)

    errors = models.by_row(errors_of, replay, table.rows_of(judges))
    lengths = table.lengths[judges]
    return np.add.reduceat(np.square(errors - errors.mean()), lengths.cumsum() - lengths)
