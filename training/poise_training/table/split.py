"""A table as the learner reads it, with some episodes held out from all learning."""

from dataclasses import dataclass

import numpy as np

from poise.errors import PoiseError
from poise.policy.spaces import Array
from poise_training.replay import Replay, States, Uniform
from poise_training.seeds import Purpose, rng_for
from poise_training.settings import Settings
from poise_training.table.table import Table

_ONE_IN = 5
_MOST_HELD_OUT_ROWS = 200_000


@dataclass(frozen=True)
class Split:
    table: Table
    held_out: Array  # the episodes that scores are from
    learnt: Array  # for each episode, whether it may be learnt from

    @classmethod
    def of(cls, table: Table) -> "Split":
        """By its keys alone, so that a table which has grown holds out the same episodes."""
        is_held_out = table.keys % np.uint64(_ONE_IN) == 0
        return cls.holding_out(table, is_held_out if not is_held_out.all() else ~is_held_out)

    @classmethod
    def holding_out(cls, table: Table, is_held_out: Array) -> "Split":
        """An unfinished episode has no return, and a very large table needs only a part scored."""
        scored = np.flatnonzero(is_held_out & table.finished)
        if table.lengths[scored].sum() > _MOST_HELD_OUT_ROWS:
            scored = scored[table.keys[scored].argsort()]
            scored = np.sort(scored[table.lengths[scored].cumsum() <= _MOST_HELD_OUT_ROWS])
        return cls(table, scored, ~is_held_out)

    def held_out_rows(self) -> Array:
        lengths = self.table.lengths[self.held_out]
        shifts = self.table.starts[self.held_out] - (lengths.cumsum() - lengths)
        rows: Array = np.arange(lengths.sum()) + shifts.repeat(lengths)
        return rows

    def replay(self, settings: Settings) -> Replay:
        """It shares the table's arrays. A row is a slot, and its next state is the next row's."""
        table, problem = self.table, self.table.problem
        states = States.holding(table.states, table.lengths, problem.history)
        sampler = Uniform(rng_for(settings.seed, Purpose.SAMPLING))
        replay = Replay(states, sampler, settings.gamma, window=problem.window)
        last_rows = table.starts + table.lengths - 1
        replay.actions = table.choices[:, None]
        replay.returns = table.rewards[:, None]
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
