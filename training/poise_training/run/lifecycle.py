"""Take a trainer from its start to the files in its folder."""

import math
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import torch

from poise.confidence import interval, margin
from poise.errors import UsageError
from poise.files import replacing
from poise.machine import cpu_count
from poise_training.agent.network import image_layout
from poise_training.run import checkpoint, report
from poise_training.run.export import export
from poise_training.run.history import Progress
from poise_training.run.judge import Choice
from poise_training.run.loop import Trainer
from poise_training.run.result import Interrupted, Result
from poise_training.settings import Settings, to_toml
from poise_training.world.evaluator import Score
from poise_training.world.problem import Problem


class Run:
    def __init__(
        self, problem: Problem, settings: Settings, outset: dict[str, Any], folder: Path
    ) -> None:
        """`outset` is what `fitting.fit` found before the run began."""
        self.settings, self.outset, self.folder = settings, outset, folder
        self.trainer = Trainer(problem, settings, _device(problem, settings), folder / "replay.bin")
        self._checkpoint = folder / "checkpoint.pt"
        self._policy: dict[str, Any] = {"merit": -math.inf}

    def restore(self, saved: dict[str, Any]) -> None:
        self.trainer.set_state(saved["run"]["trainer"])
        self._policy = saved["policy"]

    def complete(self, started: float, watchers: list[report.Watcher], bar: bool) -> Result:
        trainer, self._clock = self.trainer, started
        with ExitStack() as stack:
            stack.enter_context(_torch_threads(trainer.problem, self.settings))
            stack.enter_context(closing(trainer))
            steps, watchers = trainer.collector.steps, watchers.copy()
            if self.settings.tensorboard:
                watchers.append(stack.enter_context(report.tensorboard(self.folder, steps)))
            self._save()
            with replacing(self.folder / "config.toml") as file:
                file.write(to_toml(self.settings.model_dump()).encode())
            try:
                with ExitStack() as showing:
                    if bar:
                        total = self.settings.steps
                        watchers.append(showing.enter_context(report.progress_bar(steps, total)))
                    trainer.run(lambda now: _tell(watchers, now), self._save)
                trainer.collector.close()
                choice = trainer.judge.conclude(trainer.collector.steps)
                self._save(choice)
            except KeyboardInterrupt:
                self._keep_best()
                raise Interrupted(self._publish(None)) from None
            return self._publish(choice.score)

    def _save(self, choice: Choice | None = None) -> None:
        self._count_time()
        run = {"settings": self.settings.model_dump(), "outset": self.outset}
        self._write(choice, run | {"trainer": self.trainer.get_state()})

    def _keep_best(self) -> None:
        """Ctrl-C comes in the middle of a step, so the run's part stays as it was last saved."""
        self._count_time()
        self._write(None, checkpoint.load(self._checkpoint)["run"])

    def _write(self, choice: Choice | None, run: dict[str, Any]) -> None:
        """A resumed run may be behind the policy that was saved, which stays until it is beaten."""
        judge, kept = self.trainer.judge, self._policy["merit"]
        if choice or judge.best_mean() > kept or kept == -math.inf:
            choice = choice or judge.best_so_far(self.trainer.collector.steps)
            part = checkpoint.policy_part(self.trainer, choice, self.outset["random"]["mean"])
            self._policy = part | {"merit": judge.best_mean()}
        checkpoint.save(self._checkpoint, self._policy, run)

    def _count_time(self) -> None:
        before, self._clock = self._clock, time.perf_counter()
        self.trainer.seconds += self._clock - before

    def _publish(self, score: Score | None) -> Result:
        trainer, goal, random = self.trainer, self.settings.goal, self.outset["random"]
        policy = export(self._policy, self.folder / "policy.onnx")
        report.write_episodes(trainer.history, self.folder / "episodes.csv")
        title = self.settings.env or "Training"
        report.plot(trainer.history, title, random["mean"], self.folder / "training.png")

        gain = score.mean - random["mean"] if score else 0
        scored_goal = bool(score and goal is not None and score.mean >= goal)
        met = trainer.solved() or (scored_goal and not self.settings.goal_streak)
        return Result(
            policy=self.folder / "policy.onnx",
            version=policy.version,
            steps=trainer.collector.steps,
            updates=trainer.learner.updates,
            learning_seconds=trainer.seconds,
            mean_return=score.mean if score else None,
            interval=interval(score.returns) if score else None,
            episodes=len(score.returns) if score else 0,
            cut_short=score.cut if score else 0,
            random_return=random["mean"],
            beats_random=bool(score and gain > math.hypot(margin(score.returns), random["margin"])),
            still_rising=trainer.history.still_rising(gain),
            goal=goal,
            goal_met=None if goal is None else met,
        )


def _tell(watchers: list[report.Watcher], now: Progress) -> bool:
    return all([watcher(now) is not False for watcher in watchers])  # noqa: C419 - tell them all


def _device(problem: Problem, settings: Settings) -> torch.device:
    if settings.device == "auto":
        # On a small network, launching kernels costs more than the CPU's whole update.
        worth_it = image_layout(problem.space) is not None
        return torch.device("cuda" if worth_it and torch.cuda.is_available() else "cpu")
    device = torch.device(settings.device)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise UsageError(f"device is {device}, but torch finds {torch.cuda.device_count()} GPUs")
    return device


@contextmanager
def _torch_threads(problem: Problem, settings: Settings) -> Iterator[None]:
    before, is_large = torch.get_num_threads(), problem.space.size > 4096
    torch.set_num_threads(settings.threads or (cpu_count() if is_large else 1))
    torch.set_flush_denormal(True)  # a dead unit's moments decay into numbers that are slow to use
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(before)
