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
from poise_training.run.export import Exportable, export
from poise_training.settings import Settings
from poise_training.table import caution
from poise_training.table.estimate import Estimator
from poise_training.table.run import imitator, prepared, settings_for, trained
from poise_training.table.source import Reading
from poise_training.table.split import Split
from poise_training.table.table import Table

FEWEST_DEPARTURES = 100  # from what was usual; with fewer, nothing shows what else would work

_INHERITED = ("feature_names", "action_names")
_ACTION_GAP = 0.6  # it averages the errors of successive targets
_ROWS_FOR_CAUTION = 20_000


class Lesson:
    """A table, in the spaces of the policy whose place the candidate may take."""

    def __init__(self, reading: Reading, earlier: Policy | None, chosen: dict[str, Any]) -> None:
        self._earlier = earlier
        about = earlier.metadata if earlier else None
        if about and not (about.action_space and about.actions):
            raise UsageError("only a policy that gives Q-values shows which actions there are")
        table = replace(reading, quiet=about is not None).table(about, learns_texts=True)
        suiting = {} if table.is_one_step else {"action_gap": _ACTION_GAP}
        self._settings = settings = settings_for(
            table, suiting | _inherited(about) | chosen, None, None
        )
        self._table = table = prepared(caution.with_lookups(_centred(table, settings)), settings)
        self.episodes = len(table.lengths)
        none_held_out = Split.holding_out(table, np.zeros(self.episodes, bool))
        self._estimator = Estimator(none_held_out, settings)
        rows = np.linspace(0, len(table) - 1, min(len(table), _ROWS_FOR_CAUTION), dtype=int)
        with process.torch_threads(table.problem, settings):
            self._probabilities = self._estimator.probabilities_of(rows)
        self.departures = round(len(table) * np.mean(self._probabilities <= 0.5))
        self.can_only_copy = self.departures < FEWEST_DEPARTURES

    def write_candidate(self, path: Path) -> Policy | None:
        """None, if someone else has put one there meanwhile."""
        staged = path.with_name(f".{path.name}.new")
        with process.torch_threads(self._table.problem, self._settings):
            candidate = export(self._learn(), staged)
        if self._earlier and (problem := obstacle(self._earlier, candidate)):
            staged.unlink()
            raise PolicyError(f"the service would refuse the new policy: {problem}")
        if path.exists():
            staged.unlink()
            return None
        staged.replace(path)
        return candidate

    def _learn(self) -> Exportable:
        table, settings = self._table, self._settings
        if self.can_only_copy:
            trainer = imitator(self._estimator, settings)
        else:
            needed = caution.caution_for(table, self._probabilities)
            trainer = trained(self._estimator, settings, settings.caution * needed)
        findings = {"learnt_episodes": self.episodes}
        made = exportable(trainer.latest(), table.problem, settings, trainer.replay, data=findings)
        if self._earlier is None:
            return made
        about = self._earlier.metadata  # callers may send masks to a policy that needs none
        return made._replace(metadata=replace(made.metadata, env=about.env, masked=about.masked))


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
