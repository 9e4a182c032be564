"""`poise evaluate --data`: what a table says of any policy."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from poise.errors import UsageError
from poise.policy import Policy
from poise.policy.spaces import Array
from poise_training import presets
from poise_training.problem import Problem
from poise_training.run import process
from poise_training.table.estimate import Estimate, Estimator
from poise_training.table.models import Rule
from poise_training.table.source import Reading
from poise_training.table.split import Split
from poise_training.table.table import Table


def review(
    policies: Sequence[Policy],
    data: Any,
    columns: Mapping[str, str],
    ignore: Sequence[str],
    seed: int,
) -> list[Estimate]:
    if not all(policy.metadata.actions for policy in policies):
        raise UsageError("--data needs a policy that gives Q-values, and this file gives an action")
    settings = presets.resolve({"env": None, "seed": seed}, "table")
    any_from_table = any(policy.metadata.data is not None for policy in policies)
    estimates: list[Estimate] = []
    for policy in policies:
        table = Reading(data, columns, ignore, quiet=bool(estimates)).table(policy.metadata)
        split = Split.of(table) if any_from_table else _mostly_held_out(table)
        with process.torch_threads(table.problem, settings):
            estimates.append(Estimator(split, settings).estimate(rule_of(policy, table.problem)))
    return estimates


def rule_of(policy: Policy, problem: Problem) -> Rule:
    def rule(inputs: Array, masks: Array | None) -> Array:
        states = problem.window.latest(inputs) if problem.window else inputs
        return problem.actions.best(policy.run(inputs), policy.masks.allowed(states, masks))

    return rule


def _mostly_held_out(table: Table) -> Split:
    """No policy has learnt from it. The critic needs episodes, but for one step only a few."""
    return Split.holding_out(table, table.keys % np.uint64(5 if table.is_one_step else 2) > 0)
