"""Take a trainer from its start to the files in its folder."""

import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from poise.files import replacing
from poise.review.confidence import interval
from poise_training.problem import Problem
from poise_training.run import checkpoint, describe, report
from poise_training.run.checkpoint import Checkpoint, Outset, Snapshot
from poise_training.run.export import Exportable, export
from poise_training.run.judge import Candidate, Conclusion, Report
from poise_training.run.loop import Trainer
from poise_training.run.result import Interrupted, Result
from poise_training.settings import to_toml

_REPORTS = 200  # in a run


class Run:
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

    def complete(self, watchers: list[report.Watcher], bar: bool) -> Result:
        trainer = self.trainer
        self._save(self._snapshot())
        with replacing(self.folder / "config.toml") as file:
            file.write(to_toml(self.settings.model_dump()).encode())
        try:
            self._train(watchers.copy(), bar)
            conclusion = trainer.judge.conclude(trainer.latest())
            self._policy = self._describe(conclusion.winner, conclusion.report)
            checkpoint.save(self._checkpoint, Checkpoint(self._policy, self._snapshot()))
        except KeyboardInterrupt:
            # It comes in the middle of a round, so the run's part stays as it was last saved.
            self._save(checkpoint.load(self._checkpoint).run)
            raise Interrupted(self._publish()) from None
        return self._with_score(self._publish(), conclusion)

    def _train(self, watchers: list[report.Watcher], bar: bool) -> None:
        trainer, experience = self.trainer, self.trainer.experience
        report_every, report_due = max(1, trainer.schedule_steps // _REPORTS), 0
        with ExitStack() as stack:
            if self.settings.tensorboard:
                board = report.tensorboard(self.folder, experience.steps)
                watchers.append(stack.enter_context(board))
            if bar:
                progress_bar = report.progress_bar(experience.steps, self.settings.steps)
                watchers.append(stack.enter_context(progress_bar))
            for evaluation in trainer.rounds():
                if experience.steps >= report_due or evaluation is not None:
                    report_due = (experience.steps // report_every + 1) * report_every
                    now = trainer.progress(evaluation)
                    trainer.history.note(now)
                    answers = [watcher(now) for watcher in watchers]
                    if any(answer is False for answer in answers):
                        break
                if experience.rounds % self.settings.rounds_per_checkpoint == 0:
                    self._save(self._snapshot())
        trainer.check_finite()

    def _snapshot(self) -> Snapshot:
        self.trainer.check_finite()
        return Snapshot(self.settings, self.outset, self._seconds(), self.trainer.get_state())

    def _save(self, snapshot: Snapshot) -> None:
        best = self.trainer.judge.best_so_far(self.trainer.latest())
        if self._policy is None or self._policy.candidate is not best:
            self._policy = self._describe(best, None)
        checkpoint.save(self._checkpoint, Checkpoint(self._policy, snapshot))

    def _describe(self, candidate: Candidate, score: Report | None) -> Exportable:
        replay, random_return = self.trainer.replay, self.outset.baseline.mean
        return describe.exportable(
            candidate, self.problem, self.settings, replay, score, random_return
        )

    def _seconds(self) -> float:
        return time.perf_counter() - self._started

    def _publish(self) -> Result:
        assert self._policy
        trainer, goal, seconds = self.trainer, self.settings.goal, self._seconds()
        random_return = self.outset.baseline.mean
        policy = export(self._policy, self.folder / "policy.onnx")
        report.write_episodes(trainer.history, self.folder / "episodes.csv")
        title = self.settings.env or "Training"
        report.plot(trainer.history, title, random_return, self.folder / "training.png")
        return Result(
            policy=self.folder / "policy.onnx",
            version=policy.version,
            steps=trainer.experience.steps,
            updates=trainer.learner.updates,
            learning_seconds=seconds,
            random_return=random_return,
            goal=goal,
            goal_met=None if goal is None else trainer.judge.goal_met,
        )

    def _with_score(self, result: Result, conclusion: Conclusion) -> Result:
        played, baseline = conclusion.report.played, self.outset.baseline
        beats_random = baseline.is_beaten_by(played)
        still_rising = None
        if beats_random and not conclusion.goal_met:
            still_rising = self.trainer.history.still_rising(played.mean - baseline.mean)
        return replace(
            result,
            goal_met=conclusion.goal_met,
            mean_return=played.mean,
            interval=interval(played.returns),
            episodes=len(played.returns),
            cut_short=played.cut_short,
            beats_random=beats_random,
            still_rising=still_rising,
        )
