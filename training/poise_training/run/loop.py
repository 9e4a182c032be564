"""The training loop. The textbook algorithm and the fast default are two settings of it."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from poise.errors import PoiseError
from poise_training.agent.learner import Learner
from poise_training.agent.network import Network
from poise_training.replay import Prioritized, Replay, States, Uniform
from poise_training.run.export import Exporter
from poise_training.run.history import History, Progress
from poise_training.run.judge import Judge
from poise_training.settings import Settings
from poise_training.state import Stateful
from poise_training.world.collector import Collector
from poise_training.world.envs import Purpose, seed_for
from poise_training.world.evaluator import Evaluator
from poise_training.world.problem import Problem


class Trainer(Stateful):
    saved = (
        *("replay", "collector", "learner", "judge", "history"),
        *("schedule_steps", "pretrained", "learning_since", "seconds"),
    )

    def __init__(
        self, problem: Problem, settings: Settings, device: torch.device, replay_file: Path
    ) -> None:
        self.problem, self.settings = problem, settings
        self.rounds_per_checkpoint = math.ceil(
            (settings.checkpoint_every or 1) / (settings.envs or 1)
        )
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed_for(settings.seed, Purpose.WEIGHTS))
            network = Network(problem.space, problem.actions["n"], settings)
        exporter = Exporter(problem.space, problem.actions["n"], settings)

        self.replay = self._make_replay(replay_file)
        self.collector = Collector(problem, settings, self.replay, self._rng(Purpose.EXPLORING))
        self.learner = Learner(network, settings, device)
        self.judge = Judge(
            Evaluator(problem, settings.best_reward), exporter, self.learner, settings
        )
        self.history = History()
        self.schedule_steps = settings.steps  # stays when a run is resumed with more steps
        self.pretrained = False
        self.learning_since: int | None = None
        self.seconds = 0.0

    def run(self, watch: Callable[[Progress], bool], save: Callable[[], None]) -> None:
        """Until the budget is spent, the goal is met or `watch` returns False."""
        settings, collector, going = self.settings, self.collector, True
        report_every, report_due = max(1, self.schedule_steps // 200), 0
        solved = self.solved()
        while going and not solved and collector.steps < settings.steps:
            epsilon = self.epsilon()
            informed = self.pretrained or self.learning_since is not None
            for episode in collector.step(self.learner.values if informed else None, epsilon):
                self.history.episodes.append(collector.steps, *episode, epsilon)
                solved = solved or self.solved()
            self._learn()

            steps, evaluation = collector.steps, None
            if self.learning_since is not None and steps >= self.judge.due:
                self._check_finite()
                evaluation = self.judge.evaluate(steps)
                self.history.evaluations.append(steps, evaluation)
                solved = solved or self.solved()
            if steps >= report_due or evaluation is not None:
                report_due = (steps // report_every + 1) * report_every
                going = watch(self._progress(evaluation))
            if collector.rounds % self.rounds_per_checkpoint == 0:
                self._check_finite()
                self.close()  # no environment is saved, so every run restarts them here
                save()
        self._check_finite()

    def start_from(self, weights: dict[str, torch.Tensor]) -> None:
        """Their scaling of states and rewards comes with them."""
        self.learner.load(weights)
        self.pretrained = True

    def solved(self) -> bool:
        streak, goal = self.settings.goal_streak, self.settings.goal
        if streak is None or goal is None:
            return self.judge.confirmed
        return int(np.count_nonzero(self.history.last_returns(streak) > goal)) == streak

    def epsilon(self) -> float:
        settings = self.settings
        start, end = settings.epsilon_start, min(settings.epsilon_end, settings.epsilon_start)
        if settings.epsilon_decay is not None:
            return max(end, start * settings.epsilon_decay ** len(self.history.episodes))
        falling = settings.epsilon_fraction * self.schedule_steps or 1
        return max(end, start + (end - start) * self.collector.steps / falling)

    def close(self) -> None:
        self.collector.close()
        self.judge.evaluator.close()

    def _learn(self) -> None:
        settings, steps = self.settings, self.collector.steps
        if self.learning_since is None:
            # Until some reward has been seen, there is nothing to learn and no scale for it.
            if steps < (settings.warmup or 1) or not (
                self.pretrained or self.collector.largest_reward
            ):
                return
            self.learning_since = steps
            if not self.pretrained:
                self.learner.calibrate(self.replay.visited(), self.collector.typical_reward())
        progress = min(1, steps / self.schedule_steps)
        rate = settings.learning_rate * (1 - progress * (1 - settings.learning_rate_floor))
        while self.learner.updates * settings.update_every <= steps - self.learning_since:
            batch = self.replay.sample(settings.batch_size, progress)
            if (errors := self.learner.update(batch, rate)) is not None:
                self.replay.sampler.update(batch.slots, errors)

    def _progress(self, evaluation: float | None) -> Progress:
        steps, (loss, mean_q) = self.collector.steps, self.learner.latest()
        if loss is not None and mean_q is not None:
            self.history.learning.append(steps, loss, mean_q)
        returns = self.history.last_returns(20)
        recent = float(returns.mean()) if len(returns) else None
        episodes = len(self.history.episodes)
        return Progress(steps, episodes, self.epsilon(), recent, loss, mean_q, evaluation)

    def _check_finite(self) -> None:
        if not math.isfinite(self.learner.latest()[0] or 0):
            raise PoiseError(
                f"training diverged by step {self.collector.steps:,}; "
                "lower learning_rate, or keep normalize and layer_norm on"
            )

    def _make_replay(self, file: Path) -> Replay:
        problem, settings, envs = self.problem, self.settings, self.settings.envs or 1
        spare = self.rounds_per_checkpoint + 1 if settings.replay_on_disk else 0
        in_use = max(math.ceil(settings.replay_size / envs), settings.n_step + 2)
        rows = in_use + spare + (problem.stack.depth if problem.stack else 1)
        shape, dtype = problem.space.input_shape, problem.space.input_dtype
        states = States(rows, envs, shape, dtype, problem.stack, file if spare else None)
        rng = self._rng(Purpose.SAMPLING)
        sampler = (
            Prioritized(rng, rows * envs, settings.priority_alpha, settings.priority_beta)
            if settings.prioritized
            else Uniform(rng)
        )
        mask_width = problem.actions["n"] * problem.masked
        return Replay(states, sampler, settings.gamma, settings.n_step, mask_width, spare)

    def _rng(self, purpose: Purpose) -> np.random.Generator:
        return np.random.default_rng(seed_for(self.settings.seed, purpose))
