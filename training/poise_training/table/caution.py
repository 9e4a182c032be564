"""How far a table can be trusted about actions that it seldom shows."""

import copy
import math
from dataclasses import replace

import numpy as np

from poise.policy.spaces import Array, Category, Leaf, build_space
from poise_training.table.table import Table

IMITATION = 3.0  # so much caution that only the likeliest action is ever best

_ERRORS = 4
_MOST_CAUTION = 0.05  # with more, a small table's chance choices are learnt by heart
_LOPSIDED = 0.2
_WIDEST_LOOKUP = 5000
_FEW_VALUES = 12
_ROWS_FOR_EACH_VALUE = 20
_ROWS_FOR_MANY_VALUES = 100_000  # in a smaller table, they would only fit the noise
_FREEDOM_OF_A_NUMBER = 10
_SAMPLE = 1_000_000


def with_lookups(table: Table) -> Table:
    """A whole number may be a code, such as a weekday. Given enough rows, each value gets a row of
    weights too, as a category does."""
    space = build_space(copy.deepcopy(table.problem.states.description))
    rows = table.states.reshape(len(table), -1)[:: 1 + len(table) // _SAMPLE]
    for leaf in space.leaves:
        is_number = leaf.description["type"] == "Box" and leaf.size == 1 and not leaf.may_be_missing
        leaf.description.pop("lookup", None)  # an earlier table's
        if is_number and (span := _span_of_codes(rows[:, space.columns(leaf).start], table)):
            leaf.description["lookup"] = span
    problem = replace(table.problem, states=build_space(space.description))
    return replace(table, problem=problem)


def caution_for(table: Table, probabilities: Array) -> float:
    """It follows the error of a fit to the rare actions, so it fades as the table grows.

    A table whose `probabilities` are all even covers every action alike, and needs none.
    """
    problem = table.problem
    rare = probabilities[probabilities <= 0.5]
    if not len(rare):
        return _MOST_CAUTION
    freedom = sum(map(_freedom, problem.states.leaves)) * (1 + problem.history)
    # The penalty goes as 1 / probability, and the error only as the root of that.
    error = math.sqrt(freedom / len(table) * np.median(rare))
    return _lopsidedness(table, probabilities) * min(_ERRORS * error, _MOST_CAUTION)


def has_habit(table: Table, probabilities: Array) -> bool:
    """Whether whoever wrote it favoured some actions, so that there is something to imitate."""
    return _lopsidedness(table, probabilities) == 1


def _lopsidedness(table: Table, probabilities: Array) -> float:
    """From 0, where all actions were equally likely, to 1."""
    even = math.prod(1 / size for size in table.problem.actions.sizes)
    return float(np.clip((probabilities.mean() - even) / (1 - even) / _LOPSIDED, 0, 1))


def _span_of_codes(column: Array, table: Table) -> list[int] | None:
    values = np.unique(column)
    if len(values) < 3 or (values % 1).any() or np.ptp(values) > _WIDEST_LOOKUP:
        return None
    needed = _ROWS_FOR_EACH_VALUE * len(values)
    if len(values) > _FEW_VALUES and table.problem.states.size > 1:
        needed = max(needed, _ROWS_FOR_MANY_VALUES)
    return [int(values[0]), int(values[-1])] if len(table) >= needed else None


def _freedom(leaf: Leaf) -> float:
    if isinstance(leaf, Category) or leaf.categorical:
        return float((leaf.high - leaf.low + 1).sum())
    low, high = leaf.description.get("lookup", (0, 0))
    return float(max(_FREEDOM_OF_A_NUMBER * leaf.size, high - low))
