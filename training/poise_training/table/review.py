"""`poise evaluate --data`: what a table says of any policy."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from poise.errors import UsageError
from poise.policy import Policy
from poise.stats import Estimate
from poise_training.durations import USUAL_WINDOW, Duration
from poise_training.run import process
from poise_training.table import models
from poise_training.table.estimate import Estimator, Finding
from poise_training.table.facts import Fold, digests_of
from poise_training.table.source import Reading
from poise_training.table.split import Split
from poise_training.table.table import Table


def review(
    policies: Sequence[Policy],
    data: Any,
    columns: Mapping[str, str],
    ignore: Sequence[str],
    reward_window: Duration | None,
) -> list[Finding]:
    if not all(policy.metadata.actions for policy in policies):
        raise UsageError("--data needs a policy that gives Q-values, and this file gives an action")
    window = USUAL_WINDOW if reward_window is None else reward_window
    abouts = [policy.metadata for policy in policies]
    one_ins = [Fold.of(about).one_in for about in abouts if about.data is not None]
    findings: list[Finding] = []
    for policy in policies:
        table = Reading(data, columns, ignore, window, bool(findings)).table(policy.metadata)
        split = Split.of(table, max(one_ins)) if one_ins else _mostly_held_out(table)
        if doubt := _may_have_learnt(policy, table) or _too_small(split):
            findings.append(Finding(Estimate.unknown(0, doubt)))
            continue
        with process.torch_threads(table.problem, models.SETTINGS):
            findings.append(Estimator(split).finding(policy.run))
    return findings


def _may_have_learnt(policy: Policy, table: Table) -> str | None:
    """Why the episodes that are held out now may not be those that were held out from it."""
    data = policy.metadata.data
    if data is None:
        return None
    fold, is_log = Fold.of(policy.metadata), table.waiting is not None
    if "held_out" not in data and ("learnt_episodes" in data or table.group or is_log):
        return "version 0.2 trained it, perhaps on any of these rows; train it again"
    if table.group != fold.group and (table.group or not is_log):
        return (
            f"it was trained with {fold.group or 'no column'} as the group, and here that is "
            f"{table.group or 'no column'}, so it may have learnt from any of these rows"
        )
    decisions, keys = digests_of(table)
    if fold.digests and decisions == fold.digests[0] and keys != fold.digests[1]:
        return "it learnt from these decisions, with other rewards or ids; train it on this table"
    return None


def _too_small(split: Split) -> str | None:
    is_usable = split.learnt & split.table.finished
    return None if is_usable.any() else "the table has too few finished episodes"


def _mostly_held_out(table: Table) -> Split:
    """No policy has learnt from it. The models need episodes, but for one step only a few."""
    return Split.holding_out(table, table.keys % np.uint64(5 if table.is_one_step else 2) > 0)
