"""A run on a table: the same loop, and then the question whether it has found anything better."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from poise.errors import UsageError
from poise_training import presets
from poise_training.agent.learner import Learner
from poise_training.agent.network import seeded_network
from poise_training.run import plots, process
from poise_training.run.checkpoint import Checkpoint, Outset, Snapshot
from poise_training.run.export import Exporter
from poise_training.run.judge import Candidate, Judge
from poise_training.run.lifecycle import Run
from poise_training.run.loop import Trainer
from poise_training.run.result import Cause, Written
from poise_training.settings import FITTED, MEANING, Fitted
from poise_training.table import caution
from poise_training.table.estimate import Estimate, Estimator
from poise_training.table.experience import Recital
from poise_training.table.scoring import HeldOut
from poise_training.table.split import Split
from poise_training.table.table import Table

_UPDATES = 3000, 6000  # the fewest and the most, by default
_LARGE = 200_000  # rows
_EVALUATIONS = 8
_FOR_SIMULATORS = ("goal", "n_step", "prioritized", "replay_on_disk", "levels", "categories")
_MARGINS_OVER_EPISODES = 3  # those estimates have heavy tails, and a bias of their own


@dataclass(frozen=True)
class TableResult(Written):
    """The figures are from held-out episodes, and None after Ctrl-C."""

    keeps_to_log: bool | None = None  # the table showed nothing better than what was done
    episodes: int = 0
    agreement: float | None = None
    logged_return: float | None = None
    difference: float | None = None
    difference_interval: list[float] | None = None
    verdict: str | None = None
    words: str = "Interrupted. That is the best policy so far."

    def score(self) -> tuple[float | None, list[float] | None]:
        return self.difference, self.difference_interval

    def summary(self) -> str:
        first = f"Trained for {self.updates:,} updates in {self.learning_seconds:.1f} s"
        return self._framed([f"{first}: {self.policy}", self.words], "Gain over the log")


def with_estimate(result: TableResult, found: Estimate) -> TableResult:
    words = found.summary()
    if result.keeps_to_log:
        words = f"The table shows nothing better, so the policy keeps to what was done.\n{words}"
    return replace(result, **found.figures(), words=words)


def settings_for(
    table: Table, chosen: dict[str, Any], preset: str | None, earlier: dict[str, Any] | None
) -> Fitted:
    actions = table.problem.actions.description
    suiting: dict[str, Any] = {"steps": int(np.clip(len(table) // 500, *_UPDATES))}
    if len(table) > _LARGE:
        suiting |= {"batch_size": 1024, "weight_decay": 0.1}
    if earlier:
        suiting |= {name: earlier[name] for name in MEANING}
    else:
        suiting["ordered_actions"] = not any(isinstance(v, str) for v in actions.get("values", ()))
    settings = presets.resolve(suiting | chosen | {"env": None}, preset or "table", earlier)
    usual = presets.resolve({"env": None}, "table", earlier)
    for name in _FOR_SIMULATORS:
        if getattr(settings, name) != getattr(usual, name):
            raise UsageError(f"{name} does not apply to a table; drop it, or drop --data")
    settings = settings.but(eval_every=settings.eval_every or -(-settings.steps // _EVALUATIONS))
    return settings.fitted(envs=1, warmup=0, checkpoint_every=settings.steps + 1)


def prepared(table: Table, settings: Fitted) -> Table:
    table = replace(table, problem=replace(table.problem, history=settings.history))
    table.problem.check(settings)
    return table


def trained(estimator: Estimator, settings: Fitted, caution: float) -> Trainer:
    """To the end of its budget, with no evaluations."""
    trainer = _trainer(estimator, settings.but(eval_every=10**12), caution)
    for _ in trainer.rounds():
        pass
    trainer.check_finite()
    return trainer


def imitator(estimator: Estimator, settings: Fitted) -> Trainer:
    """Trained to do as the table did."""
    return trained(estimator, settings.but(steps=max(1, settings.steps // 3)), caution.IMITATION)


@contextmanager
def table_run(
    table: Table, settings: Fitted, place: Path, earlier: Checkpoint | None, started: float
) -> Iterator[Run]:
    if earlier is None:
        table = caution.with_lookups(table)
    table = prepared(table, settings)
    with process.torch_threads(table.problem, settings):
        estimator = Estimator(Split.of(table), settings)
        needed = caution.caution_for(table, estimator.probabilities)
        trainer = _trainer(estimator, settings, settings.caution * needed)
        if earlier:
            trainer.start_from(earlier.policy.candidate.weights, earlier.run.settings.reward_scale)
        yield TableRun(trainer, estimator, place, started)


class TableRun(Run):
    def __init__(
        self, trainer: Trainer, estimator: Estimator, folder: Path, started: float
    ) -> None:
        super().__init__(trainer, estimator.table.problem, Outset(None, [*FITTED]), folder, started)
        self._estimator = estimator
        self._found: Estimate | None = None
        self._cause: Cause | None = None  # of keeping to the log

    def conclude(self) -> None:
        trainer = self.trainer
        winner = trainer.judge.conclude(trainer.latest()).winner
        self._found = self._estimate(winner)
        if not self._found.is_promising:
            self._cause = _cause_of(self._found)
            winner = imitator(self._estimator, self.settings).latest()
            self._found = self._estimate(winner)
        self.keep(winner, data=self._found.figures())

    def result(self, written: Written) -> TableResult:
        if self._found is None:
            return TableResult(**asdict(written))
        result = TableResult(**asdict(written), keeps_to_log=self._cause is not None)
        return with_estimate(result, self._found).explained(self._cause)

    def draw(self) -> None:
        logged = self._found.logged_return if self._found else None
        plots.plot_table(self.trainer.history, logged, self.folder / "training.png")

    def snapshot(self) -> Snapshot:
        """It is quicker to train again than to save the table, so there is nothing to resume."""
        self.trainer.check_finite()
        return Snapshot(self.settings, self.outset, self.seconds(), trainer={})

    def _estimate(self, candidate: Candidate) -> Estimate:
        values = self.trainer.judge.runner(candidate.weights)
        return self._estimator.estimate(self._estimator.rule_of(values))


def _cause_of(unpromising: Estimate) -> Cause:
    if unpromising.agreement is None:
        return Cause("small table", str(unpromising.doubt), "a table with more outcomes")
    if unpromising.doubt:
        return Cause(
            "untried actions",
            "what looked better is too unlike the log to be checked",
            "logging some random actions as well",
        )
    return Cause(
        "no gain",
        f"what it learnt gained {unpromising.gain:.3g} ± {unpromising.margin:.3g}, so the logged "
        "decisions may be as good as these columns allow",
        "more rows, or more columns that bear on the reward",
    )


def _trainer(estimator: Estimator, settings: Fitted, caution: float) -> Trainer:
    problem = estimator.table.problem
    replay = estimator.split.replay(settings)
    device = process.device_for(problem, settings)
    learner = Learner(seeded_network(problem, settings), settings, device)
    learner.caution = caution
    margins = 1 if estimator.table.is_one_step else _MARGINS_OVER_EPISODES
    judge = Judge(HeldOut(estimator), Exporter(problem, settings).runner, settings, margins)
    return Trainer(Recital(replay), replay, learner, judge, settings)
