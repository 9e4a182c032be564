"""Train a candidate. Nothing is held out and nothing is estimated, as its trial is the judge."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from poise.errors import PolicyError, UsageError
from poise.policy import Policy
from poise.policy.metadata import Metadata
from poise.service.policies.succession import obstacle
from poise_training.run import process
from poise_training.run.describe import exportable
from poise_training.run.export import export
from poise_training.settings import Settings
from poise_training.table import caution
from poise_training.table.estimate import Estimator
from poise_training.table.run import prepared, settings_for, trained
from poise_training.table.source import Reading
from poise_training.table.split import Split
from poise_training.table.table import Table

_INHERITED = ("feature_names", "action_names")
_ACTION_GAP = 0.6  # it averages the errors of successive targets
_ROWS_FOR_CAUTION = 20_000


def retrain(
    reading: Reading, earlier: Policy | None, chosen: dict[str, Any], path: Path
) -> tuple[Policy, int]:
    """Write a policy that can take the earlier one's place. Also gives the number of episodes."""
    about = earlier.metadata if earlier else None
    if about and not (about.action_space and about.actions):
        raise UsageError("only a policy that gives Q-values shows which actions there are to learn")
    table = replace(reading, quiet=about is not None).table(about, learns_texts=True)
    suiting = {} if table.is_one_step else {"action_gap": _ACTION_GAP}
    settings = settings_for(table, suiting | _inherited(about) | chosen, None, None)
    table = prepared(caution.with_lookups(_centred(table, settings)), settings)
    episodes = len(table.lengths)
    with process.torch_threads(table.problem, settings):
        estimator = Estimator(Split.holding_out(table, np.zeros(episodes, bool)), settings)
        rows = np.arange(0, len(table), 1 + len(table) // _ROWS_FOR_CAUTION)
        needed = caution.caution_for(table, estimator.probabilities_of(rows))
        trainer = trained(estimator, settings, settings.caution * needed)
        findings = {"learnt_episodes": episodes}
        made = exportable(trainer.latest(), table.problem, settings, trainer.replay, data=findings)
        if about:
            made = made._replace(metadata=replace(made.metadata, env=about.env))
        staged = path.with_name(f".{path.name}.new")
        candidate = export(made, staged)
    if earlier and (problem := obstacle(earlier, candidate)):
        staged.unlink()
        raise PolicyError(f"the service would refuse the new policy: {problem}")
    staged.replace(path)
    return candidate, episodes


def _centred(table: Table, settings: Settings) -> Table:
    """Where all episodes have one length, that changes no choice, and leaves far less to fit."""
    lengths = table.lengths[table.finished]
    is_fixed = len(lengths) > 1 and 1 < lengths.min() == table.lengths.max()
    if not is_fixed or settings.clip_rewards:
        return table
    return replace(table, rewards=table.rewards - table.rewards.mean())


def _inherited(about: Metadata | None) -> dict[str, Any]:
    if about is None:
        return {}
    return {name: about.settings.get(name) for name in _INHERITED} | {"history": about.history}
