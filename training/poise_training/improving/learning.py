"""Train a candidate. Nothing is claimed of it, as its trial is the judge."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from poise.errors import PolicyError, UsageError
from poise.policy import Policy
from poise.policy.metadata import Metadata
from poise.service.policies.succession import obstacle
from poise.stats import Verdict
from poise_training.improving.recency import recent
from poise_training.outliers import tamed
from poise_training.run import process
from poise_training.run.describe import exportable
from poise_training.run.export import Exportable, export
from poise_training.run.loop import Trainer
from poise_training.settings import Settings
from poise_training.table import caution
from poise_training.table.choice import gain_in_all_rows
from poise_training.table.estimate import Estimator
from poise_training.table.facts import facts_of
from poise_training.table.learners import Learners, finished
from poise_training.table.run import prepared, settings_for
from poise_training.table.source import Reading
from poise_training.table.split import Split
from poise_training.table.table import Table

FEWEST_DEPARTURES = 100  # from what was usual; with fewer, nothing shows what else would work

_INHERITED = ("feature_names", "action_names")


class Lesson:
    """A table, in the spaces of the policy whose place the candidate may take."""

    def __init__(
        self, reading: Reading, earlier: Policy | None, chosen: dict[str, Any], fewest: int
    ) -> None:
        """Old episodes may be left out, down to the `fewest`."""
        self._earlier = earlier
        about = earlier.metadata if earlier else None
        if about and not (about.action_space and about.actions):
            raise UsageError("only a policy that gives Q-values shows which actions there are")
        table = replace(reading, quiet=about is not None).table(about, learns_texts=True)
        settings = settings_for(table, _inherited(about) | chosen, None, None)
        table = prepared(table, settings)
        with process.torch_threads(table.problem, settings):
            kept = recent(table, fewest)
            self._table = caution.with_lookups(_centred(kept, settings))
            self._learners = Learners(Estimator(Split.of(self._table)), settings)
        self.episodes = len(kept.lengths)
        self.has_dropped_old = kept is not table
        self.departures = round(len(kept) * np.mean(self._learners.probabilities <= 0.5))
        self.can_only_copy = self.departures < FEWEST_DEPARTURES

    def write_candidate(self, path: Path) -> Policy | None:
        """None, if someone else has put one there meanwhile."""
        staged = path.with_name(f".{path.name}.new")
        with process.torch_threads(self._table.problem, self._learners.settings):
            candidate = export(self._learn(), staged)
        if self._earlier and (problem := obstacle(self._earlier, candidate)):
            staged.unlink()
            raise PolicyError(f"the service would refuse the new policy: {problem}")
        if path.exists():
            staged.unlink()
            return None
        staged.replace(path)
        return candidate

    def _trained(self) -> Trainer:
        """By Q-learning, unless the real returns show that it has missed a late cost."""
        learners = self._learners
        if self.can_only_copy:
            return finished(learners.imitation())
        trainer = finished(learners.q_learning())
        if self._table.is_one_step:
            return trainer
        gain = gain_in_all_rows(learners.estimator, learners.values_of(trainer.latest()))
        on_returns = learners.monte_carlo() if gain.verdict == Verdict.WORSE else None
        return finished(on_returns) if on_returns else trainer

    def _learn(self) -> Exportable:
        table, settings, trainer = self._table, self._learners.settings, self._trained()
        findings = {"learnt_episodes": self.episodes} | facts_of(table)
        made = exportable(trainer.latest(), table.problem, settings, trainer.replay, data=findings)
        if self._earlier is None:
            return made
        about = self._earlier.metadata  # callers may send masks to a policy that needs none
        return made._replace(metadata=replace(made.metadata, env=about.env, masked=about.masked))


def _centred(table: Table, settings: Settings) -> Table:
    """Where all episodes have one length, that changes no choice, and leaves far less to fit."""
    is_fixed = table.finished.sum() > 1 and table.has_one_length and table.lengths.max() > 1
    if not is_fixed or settings.clip_rewards:
        return table
    rewards = tamed(table.rewards)
    return replace(table, rewards=rewards - rewards.mean())


def _inherited(about: Metadata | None) -> dict[str, Any]:
    if about is None:
        return {}
    return {name: about.settings.get(name) for name in _INHERITED} | {"history": about.history}
