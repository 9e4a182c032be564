"""`poise evaluate --data`: what a table says of any policy."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from poise.errors import UsageError
from poise.policy import Policy
from poise.policy.spaces import Array
from poise_training import presets
from poise_training.run import process
from poise_training.table.estimate import Estimate, Estimator
from poise_training.table.source import Reading
from poise_training.table.split import Split


def review(
    policy: Policy, data: Any, columns: Mapping[str, str], ignore: Sequence[str], seed: int
) -> Estimate:
    about = policy.metadata
    if not about.actions:
        raise UsageError("--data needs a policy that gives Q-values, and this file gives an action")
    table = Reading(data, columns, ignore).table(about)
    known = table.problem
    if about.data is not None:  # it may have learnt from any of the other episodes
        split = Split.of(table)
    else:  # the critic needs episodes of its own, but for one step only a few
        split = Split.holding_out(table, table.keys % np.uint64(5 if table.is_one_step else 2) > 0)

    def rule(inputs: Array, masks: Array | None) -> Array:
        states = known.window.latest(inputs) if known.window else inputs
        return known.actions.best(policy.run(inputs), policy.masks.allowed(states, masks))

    settings = presets.resolve({"env": None, "seed": seed}, "table")
    with process.torch_threads(table.problem, settings):
        return Estimator(split, settings).estimate(rule)
