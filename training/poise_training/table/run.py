"""A run on a table: the same loop, and then the question whether it has found anything better."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from poise.errors import UsageError
from poise.stats import Verdict
from poise_training import presets
from poise_training.run import plots, process
from poise_training.run.checkpoint import Checkpoint, Outset, Snapshot
from poise_training.run.lifecycle import Run
from poise_training.run.result import Written
from poise_training.settings import FITTED, MEANING, Fitted
from poise_training.table import caution
from poise_training.table.choice import Choice, better_of, choose
from poise_training.table.estimate import Estimator, Finding
from poise_training.table.facts import facts_of
from poise_training.table.learners import Learners
from poise_training.table.split import Split
from poise_training.table.table import Table

_UPDATES = 3000, 6000  # the fewest and the most, by default
_LARGE = 200_000  # rows
_EVALUATIONS = 8
_FOR_EPISODES = {"action_gap": 0.6, "weight_decay": 0.1}  # the gap averages targets' errors
_FOR_SIMULATORS = ("goal", "n_step", "prioritized", "replay_on_disk", "levels", "categories")


@dataclass(frozen=True)
class TableResult(Written):
    """The figures are from held-out episodes, and None after Ctrl-C."""

    keeps_to_log: bool | None = None  # it only imitates what was usually done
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


def with_finding(result: TableResult, found: Finding) -> TableResult:
    words = found.summary()
    if result.keeps_to_log:
        words = f"The policy keeps to what was usually done.\n{words}"
    if found.gain.verdict == Verdict.BETTER:  # it may gain by dropping the log's random actions
        result = replace(result, cause=None, advice=None)
    return replace(result, **found.figures(), words=words)


def settings_for(
    table: Table, chosen: dict[str, Any], preset: str | None, earlier: dict[str, Any] | None
) -> Fitted:
    actions = table.problem.actions.description
    suiting: dict[str, Any] = {"steps": int(np.clip(len(table) // 500, *_UPDATES))}
    if not table.is_one_step:
        suiting |= _FOR_EPISODES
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


@contextmanager
def table_run(
    table: Table, settings: Fitted, place: Path, earlier: Checkpoint | None, started: float
) -> Iterator[Run]:
    if earlier is None:
        table = caution.with_lookups(table)
    table = prepared(table, settings)
    with process.torch_threads(table.problem, settings):
        run = TableRun(Learners(Estimator(Split.of(table)), settings), place, started)
        if earlier:
            weights = earlier.policy.candidate.weights
            run.trainer.start_from(weights, earlier.run.settings.reward_scale)
        yield run


class TableRun(Run):
    def __init__(self, learners: Learners, folder: Path, started: float) -> None:
        problem = learners.estimator.table.problem
        super().__init__(learners.q_learning(), problem, Outset(None, [*FITTED]), folder, started)
        self._learners = learners
        self._choice: Choice | None = None
        self._found: Finding | None = None

    def conclude(self) -> None:
        learners, learnt = self._learners, self.trainer.latest()
        if incumbent := self.trainer.judge.incumbent:
            learnt = better_of(learners, learnt, incumbent)
        self._choice = choose(learners, learnt)
        winner = self._choice.candidate
        self._found = learners.estimator.finding(learners.values_of(winner))
        self.keep(winner, data=self._found.figures() | facts_of(learners.estimator.table))

    def result(self, written: Written) -> TableResult:
        if self._choice is None or self._found is None:
            return TableResult(**asdict(written))
        result = TableResult(**asdict(written), keeps_to_log=self._choice.imitates)
        return with_finding(result.explained(self._choice.cause), self._found)

    def draw(self) -> None:
        logged = self._found.logged_return if self._found else None
        plots.plot_table(self.trainer.history, logged, self.folder / "training.png")

    def snapshot(self) -> Snapshot:
        """It is quicker to train again than to save the table, so there is nothing to resume."""
        self.trainer.check_finite()
        return Snapshot(self.settings, self.outset, self.seconds(), trainer={})
