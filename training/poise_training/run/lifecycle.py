"""Take a trainer from its start to the files in its folder."""

import time
from abc import ABC, abstractmethod
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from poise.files import replacing
from poise.policy.spaces import Array
from poise_training.problem import Problem
from poise_training.run import checkpoint, records, watching
from poise_training.run.checkpoint import Checkpoint, Outset, Snapshot
from poise_training.run.describe import exportable
from poise_training.run.export import Exportable, export
from poise_training.run.judge import Candidate
from poise_training.run.loop import Trainer
from poise_training.run.result import Interrupted, Written
from poise_training.settings import to_toml

_REPORTS = 200  # in a run


class Run(ABC):
    def __init__(
        self, trainer: Trainer, problem: Problem, outset: Outset, folder: Path, started: float
    ) -> None:
        self.trainer = trainer
        self.settings = trainer.settings
        self.problem = problem
        self.outset = outset
        self.folder = folder
        self._started = started
        self._checkpoint = folder / "checkpoint.pt"
        self._policy: Exportable | None = None

    def restore(self, saved: Checkpoint) -> None:
        self.trainer.set_state(saved.run.trainer)
        self.trainer.judge.exported = saved.policy.candidate
        self._policy = saved.policy
        self._started -= saved.run.seconds

    def complete(self, watchers: list[watching.Watcher], bar: bool) -> Any:
        (self.folder / records.RESULT).unlink(missing_ok=True)
        self._save(self.snapshot())
        with replacing(self.folder / "config.toml") as file:
            file.write(to_toml(self.settings.model_dump()).encode())
        try:
            self._train(watchers.copy(), bar)
            self.conclude()
        except KeyboardInterrupt:
            # It comes in the middle of a round, so the run's part stays as it was last saved.
            self._save(checkpoint.load(self._checkpoint).run)
            raise Interrupted(self._publish()) from None
        return self._publish()

    @abstractmethod
    def conclude(self) -> None:
        """Pick the weights to `keep`, and find out how good they are."""

    @abstractmethod
    def draw(self) -> None:
        """Write what shows how the run went."""

    @abstractmethod
    def result(self, written: Written) -> Any: ...

    def keep(self, winner: Candidate, extremes: Array | None = None, **findings: Any) -> None:
        replay = self.trainer.replay
        self._policy = exportable(winner, self.problem, self.settings, replay, extremes, **findings)
        checkpoint.save(self._checkpoint, Checkpoint(self._policy, self.snapshot()))

    def snapshot(self) -> Snapshot:
        self.trainer.check_finite()
        return Snapshot(self.settings, self.outset, self.seconds(), self.trainer.get_state())

    def seconds(self) -> float:
        return time.perf_counter() - self._started

    def _train(self, watchers: list[watching.Watcher], bar: bool) -> None:
        trainer, experience = self.trainer, self.trainer.experience
        report_every, report_due = max(1, self.settings.steps // _REPORTS), 0
        with ExitStack() as stack:
            if self.settings.tensorboard:
                board = watching.tensorboard(self.folder, experience.steps)
                watchers.append(stack.enter_context(board))
            if bar:
                progress_bar = watching.progress_bar(experience.steps, self.settings.steps)
                watchers.append(stack.enter_context(progress_bar))
            for evaluation in trainer.rounds():
                if experience.steps >= report_due or evaluation is not None:
                    report_due = (experience.steps // report_every + 1) * report_every
                    now = trainer.progress(evaluation)
                    trainer.history.note(now)
                    if not watching.goes_on(watchers, now):
                        break
                if experience.rounds % self.settings.rounds_per_checkpoint == 0:
                    self._save(self.snapshot())
        trainer.check_finite()

    def _save(self, snapshot: Snapshot) -> None:
        best = self.trainer.judge.best_so_far(self.trainer.latest())
        if self._policy is None or self._policy.candidate is not best:
            data: Any = None if self.outset.baseline else {}  # from a table, with no findings yet
            replay = self.trainer.replay
            self._policy = exportable(best, self.problem, self.settings, replay, data=data)
        checkpoint.save(self._checkpoint, Checkpoint(self._policy, snapshot))

    def _publish(self) -> Any:
        assert self._policy
        path, seconds = self.folder / "policy.onnx", self.seconds()
        version = export(self._policy, path).version
        records.write_curves(self.trainer.history, self.folder)
        self.draw()
        steps, updates = self.trainer.experience.steps, self.trainer.learner.updates
        result = self.result(Written(path, version, steps, updates, seconds))
        records.write_result(result, self.folder)
        return result
