"""From loaded rows to a `Table`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Any

import numpy as np

from poise.policy.actions import Actions
from poise.policy.metadata import Metadata
from poise.policy.spaces import Array
from poise_training.durations import USUAL_WINDOW, Duration
from poise_training.problem import Problem
from poise_training.table import keys
from poise_training.table.facts import Fold
from poise_training.table.reading import actions, episodes, groups, logs, sampling, states
from poise_training.table.reading.column import Column
from poise_training.table.reading.roles import ROLES, Roles
from poise_training.table.reading.rows import Rows, loaded
from poise_training.table.reading.source import TableError, counted, printable
from poise_training.table.reading.times import moments
from poise_training.table.table import Table


def read(
    data: Sequence[Any],
    columns: Mapping[str, str] = MappingProxyType({}),
    ignore: Collection[str] = (),
    policy: Metadata | None = None,
    learns_texts: bool = False,
    reward_window: Duration = USUAL_WINDOW,
) -> tuple[Table, list[str]]:
    """The table, and lines that say how it was read.

    `columns` maps a role to a column's name. With a `policy`, the rows are read into its spaces.
    With `learns_texts`, those spaces gain the texts that are new to them.
    """
    known = Problem.of(policy) if policy else None
    with (
        logs.joined(data, reward_window, policy) as (sources, notes),
        loaded(sources, Roles(columns, ignore)) as rows,
    ):
        notes += logs.join_outcomes(rows) + sampling.sample(rows)
        if policy and known and learns_texts:
            wider = states.with_new_texts(rows, known.states, policy.features)
            known = replace(known, states=wider)
        table, lines = _assemble(rows, known, policy)
        given = [role for role in ROLES if Column.of(rows, role)]
        roles = [f"{printable(rows.labels[role])}: {ROLES[role]}" for role in given]
    return table, [*roles, *lines, *notes, actions.tally(table.problem.actions, table.choices)]


def _assemble(
    rows: Rows, known: Problem | None, policy: Metadata | None
) -> tuple[Table, list[str]]:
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
    if known and policy:
        state = states.match(rows, known.states, policy.features)
    else:
        state = states.describe(rows)
    used = {feed.column.key for feed in state.feeds}
    unused = [column for name, column in states.state_columns(rows).items() if name not in used]
    group = groups.find(rows, unused, Fold.of(policy).group if policy else None)
    found = episodes.find(rows, group)
    if not known:
        _check_rewards_differ(reward, rewards, found.lengths)
    times = moments(rows, unused)
    group_keys = _group_keys(group) if group else None
    waits = Column.of(rows, "waiting")
    waiting = waits.fetch(f"{waits.sql} IS NOT DISTINCT FROM 'true'", bool) if waits else None
    arrays = chosen, allowed, rewards, probabilities, times, group_keys, waiting
    by_row = [array for array in arrays if array is not None]
    for array in by_row:
        array[:] = array[found.order]
    rows.make_room()
    encoded = states.encode(state, found.order)
    if found.ties is not None and found.ties.any():
        _settle_ties([encoded, *by_row], found.ties)
    table = Table(
        replace(known or Problem(state.space, space), masked=mask is not None),
        encoded,
        chosen,
        rewards,
        allowed,
        probabilities,
        found.lengths,
        found.finished,
        found.keys,
        times,
        group.label if group and not groups.is_from_log(group) else None,
        waiting,
    )
    if group and group.key != "group":
        notes.append(f"{printable(group.label)} repeats, so it is {ROLES['group']}")
    return _keyed(table, group_keys), [*state.lines, *notes, *found.lines]


def _group_keys(group: Column) -> Array:
    """For each row; 0 where it has none."""
    own = f"coalesce({episodes.plain_id(group.sql)}, {group.rows.sql.get('group', 'NULL')})"
    hashes = group.fetch(f"coalesce(md5_number_lower({own}), 0)", np.uint64)
    return np.where(hashes == 0, hashes, keys.mixed(hashes.copy()))


def _keyed(table: Table, group_keys: Array | None) -> Table:
    found = np.zeros_like(table.keys) if table.is_one_step else table.keys
    if group_keys is not None:
        found = np.where(group_keys[table.starts], group_keys[table.starts], found)
    if not found.all():
        found = np.where(found, found, keys.content_keys(table))
    return replace(table, keys=found)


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


def _settle_ties(arrays: list[Array], ties: Array) -> None:
    """Order single decisions of one time by what they hold, so that the file's order is lost."""
    columns = [column for array in arrays for column in array.reshape(len(ties), -1).T]
    digests = np.zeros(len(ties), np.uint64)
    for column in columns:
        digests ^= column.view(f"u{column.itemsize}")
        keys.mixed(digests)
    digests >>= np.uint64(24)  # room above for the time's rank
    digests |= np.left_shift(np.cumsum(~ties, dtype=np.uint32), 40, dtype=np.uint64)
    order = np.argsort(digests)
    for column in columns:
        column[:] = column[order]
