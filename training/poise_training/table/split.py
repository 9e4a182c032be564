"""A table as the learner reads it, with some episodes held out from all learning."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from poise.errors import PoiseError
from poise.policy.spaces import Array
from poise_training.outliers import tamed
from poise_training.replay import Replay, States, Uniform
from poise_training.seeds import Purpose, rng_for
from poise_training.settings import Settings
from poise_training.table.facts import ONE_IN
from poise_training.table.table import Table, sums_onward

_MOST_SCORED_ROWS = 200_000


@dataclass(frozen=True)
class Split:
    table: Table
    held_out: Array  # the episodes that scores are from
    learnt: Array  # for each episode, whether it may be learnt from

    @classmethod
    def of(cls, table: Table, one_in: int = ONE_IN) -> "Split":
        """By its keys alone, so that a table which has grown holds out the same episodes."""
        is_held_out = table.keys % np.uint64(one_in) == 0
        return cls.holding_out(table, is_held_out if not is_held_out.all() else ~is_held_out)

    @classmethod
    def holding_out(cls, table: Table, is_held_out: Array) -> "Split":
        return cls(table, np.zeros(0, int), ~is_held_out).scoring(is_held_out)

    def scoring(self, is_wanted: Array) -> "Split":
        """An unfinished episode has no return, and a very large table needs only a part scored."""
        table = self.table
        scored = np.flatnonzero(is_wanted & table.finished & had_time_to_end(table))
        if table.lengths[scored].sum() > _MOST_SCORED_ROWS:
            scored = scored[table.keys[scored].argsort(kind="stable")]
            scored = np.sort(scored[table.lengths[scored].cumsum() <= _MOST_SCORED_ROWS])
        return replace(self, held_out=scored)

    def replay(self, settings: Settings) -> Replay:
        """It shares the table's arrays. A row is a slot, and its next state is the next row's."""
        table, problem = self.table, self.table.problem
        states = States.holding(self._states, table.lengths, problem.history)
        sampler = Uniform(rng_for(settings.seed, Purpose.SAMPLING))
        replay = Replay(states, sampler, settings.gamma, window=problem.window)
        last_rows = table.starts + table.lengths - 1
        replay.actions = table.choices[:, None]
        replay.returns = tamed(table.rewards)[:, None]
        if settings.clip_rewards:
            replay.returns = replay.returns.clip(-1, 1)
        if table.masks is not None:
            replay.masks = table.masks[:, None]
        replay.discounts[:] = settings.gamma
        replay.discounts[last_rows] = 0
        replay.spans[:, 0] = self.learnt.repeat(table.lengths)
        replay.spans[last_rows[~table.finished]] = 0  # it only gives a state to bootstrap from
        if not replay.spans.any():
            raise PoiseError(
                "the table has too few steps to learn from: an episode that is still under way "
                "needs two rows, and some episodes are held out"
            )
        return replay

    def replay_of_returns(self, settings: Settings) -> Replay | None:
        """Each row earns all that followed it, so nothing bootstraps. None, if no episode ended."""
        table, replay = self.table, self.replay(settings)
        onward = sums_onward(replay.returns[:, 0], table.lengths)
        replay.returns = onward.astype(np.float32)[:, None]
        replay.discounts[:] = 0
        replay.spans[~(table.finished & had_time_to_end(table)).repeat(table.lengths)] = 0
        return replay if replay.spans.any() else None

    @cached_property
    def _states(self) -> Array:
        states = self.table.states
        return states if self.table.problem.states.is_image else tamed(states)


def had_time_to_end(table: Table) -> Array:
    """For each episode. Of those that began just before the table was cut, only short ones end."""
    if table.times is None or table.finished.all() or table.has_one_length:
        return np.ones(len(table.lengths), bool)
    began = table.times[table.starts]
    took = table.times[table.starts + table.lengths - 1] - began
    if np.isnan(took[table.finished]).all():
        return np.ones(len(table.lengths), bool)
    return np.asarray(~(began + np.nanmax(took[table.finished]) > np.nanmax(table.times)))
