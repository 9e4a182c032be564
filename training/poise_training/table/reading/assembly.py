"""From loaded rows to a `Table`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Any

import numpy as np

from poise.policy.actions import Actions
from poise.policy.spaces import Array
from poise_training.problem import Problem
from poise_training.table.reading import actions, episodes, logs, sampling, states
from poise_training.table.reading.column import Column
from poise_training.table.reading.roles import ROLES, Roles
from poise_training.table.reading.rows import Rows, loaded
from poise_training.table.reading.source import TableError, counted, printable
from poise_training.table.table import Table


def read(
    data: Sequence[Any],
    columns: Mapping[str, str] = MappingProxyType({}),
    ignore: Collection[str] = (),
    known: Problem | None = None,
    features: list[str] | None = None,
    learns_texts: bool = False,
) -> tuple[Table, list[str]]:
    """The table, and lines that say how it was read.

    `columns` maps a role to a column's name. With `known`, the rows are read into its spaces,
    whose numbers may be in columns named as `features`. With `learns_texts`, those spaces gain the
    texts that are new to them.
    """
    with logs.joined(data) as (sources, notes), loaded(sources, Roles(columns, ignore)) as rows:
        notes += logs.join_outcomes(rows) + sampling.sample(rows)
        if known and learns_texts:
            known = replace(known, states=states.with_new_texts(rows, known.states, features))
        table, lines, ties = _assemble(rows, known, features)
        given = [role for role in ROLES if Column.of(rows, role)]
        roles = [f"{printable(rows.labels[role])}: {ROLES[role]}" for role in given]
    if ties is not None and ties.any():
        _settle_ties(table, ties)
    return table, [*roles, *lines, *notes, actions.tally(table.problem.actions, table.choices)]


def _assemble(
    rows: Rows, known: Problem | None, features: list[str] | None
) -> tuple[Table, list[str], Array | None]:
    action, reward = Column(rows, "action"), Column(rows, "reward")
    action.refuse(f"coalesce({action.sql}, '') = ''", "but every row needs an action")
    mask = Column.of(rows, "action_mask")
    if known and known.masked and not mask:
        raise TableError(f"{rows.name} has no column 'action_mask', which the policy needs")
    space = known.actions if known else actions.describe(action, mask)
    chosen = actions.choices(action, space)
    allowed = actions.masks(mask, action, space, chosen) if mask else None
    rewards = reward.numbers(np.float32)
    reward.refuse(np.isnan(rewards), "but every row needs a reward; write 0 where nothing came")
    probabilities, notes = _probabilities(rows, space)
    state = states.match(rows, known.states, features) if known else states.describe(rows)
    found = episodes.find(rows)
    if not known:
        _check_rewards_differ(reward, rewards, found.lengths)
    for array in (chosen, allowed, rewards, probabilities):
        if array is not None:
            array[:] = array[found.order]
    rows.make_room()
    table = Table(
        replace(known or Problem(state.space, space), masked=mask is not None),
        states.encode(state, found.order),
        chosen,
        rewards,
        allowed,
        probabilities,
        found.lengths,
        found.finished,
        found.keys,
    )
    return table, [*state.lines, *notes, *found.lines], found.ties


def _probabilities(rows: Rows, space: Actions) -> tuple[Array | None, list[str]]:
    column = Column.of(rows, "probability")
    if column is None:
        return None, []
    if any(block.ordered for block in space.blocks):
        return None, ["the probabilities are not used, as actions are rounded to levels"]
    values = column.numbers(np.float32)
    wanted = "but a probability is above 0 and at most 1"
    column.refuse(values > 1, f"{wanted}; write 20% as 0.2")
    column.refuse(values <= 0, f"{wanted}, since the action was taken")
    is_missing = np.isnan(values)
    is_owed = column.fetch(rows.given("probability"), bool)
    column.refuse(is_missing & is_owed, "but other rows have one; fill it, or --ignore the column")
    if missing := int(is_missing.sum()):
        return None, [f"the probabilities are not used, as {counted(missing, 'row')} had none"]
    return values, []


def _check_rewards_differ(reward: Column, rewards: Array, lengths: Array) -> None:
    """One reward for every step still tells a long episode from a short one."""
    if np.ptp(rewards) == 0 and (rewards[0] == 0 or np.ptp(lengths) == 0):
        raise reward.error(0, "as in every row, so nothing shows which action is better")


def _settle_ties(table: Table, ties: Array) -> None:
    """Order single decisions of one time by what they hold, so that the file's order is lost."""
    arrays = (table.states, table.choices, table.rewards, table.masks, table.probabilities)
    columns = [c for a in arrays if a is not None for c in a.reshape(len(table), -1).T]
    digests = np.zeros(len(table), np.uint64)
    for column in columns:
        digests ^= column.view(f"u{column.itemsize}")
        episodes.mixed(digests)
    digests >>= np.uint64(24)  # room above for the time's rank
    digests |= np.left_shift(np.cumsum(~ties, dtype=np.uint32), 40, dtype=np.uint64)
    order = np.argsort(digests)
    for column in columns:
        column[:] = column[order]
