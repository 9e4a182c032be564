"""The training loop. The textbook algorithm and the fast default are two settings of it."""

import math
from collections.abc import Iterator
from typing import Protocol

from poise.errors import PoiseError
from poise_training.agent.learner import Learner
from poise_training.agent.network import Weights
from poise_training.problem import Values
from poise_training.replay import Replay
from poise_training.run.history import Episode, History, Progress
from poise_training.run.judge import Candidate, Judge
from poise_training.settings import Fitted
from poise_training.state import Stateful


class Experience(Protocol):
    """What fills the replay."""

    steps: int
    rounds: int  # calls of `advance`

    @property
    def epsilon(self) -> float: ...

    def advance(self, values: Values | None, progress: float) -> list[Episode]:
        """`values` is None until there is something to go by. Gives the episodes that end."""

    def typical_reward(self) -> float: ...

    def can_pause(self) -> bool:
        """Whether an evaluation may run now."""


class Trainer(Stateful):
    saved = ("experience", "replay", "learner", "judge", "history", "learning_since")

    def __init__(
        self,
        experience: Experience,
        replay: Replay,
        learner: Learner,
        judge: Judge,
        settings: Fitted,
    ) -> None:
        self.experience = experience
        self.replay = replay
        self.learner = learner
        self.judge = judge
        self.settings = settings
        self.history = History()
        self.learning_since: int | None = None
        self._is_coarse: bool | None = None

    def rounds(self) -> Iterator[float | None]:
        """Until the budget is spent or the goal is met. Each gives its evaluation, or None."""
        experience, judge = self.experience, self.judge
        while experience.steps < self.settings.steps and not judge.goal_met:
            self._set_levels()
            values = self.learner.values if self.has_learnt else None
            for episode in experience.advance(values, self._schedule()):
                self.history.episodes.append(*episode)
                judge.note_episode(episode.total)
            if self.learning_since is None:
                self._end_warmup()
            if self.learning_since is None:
                yield None
                continue
            self._learn(experience.steps - self.learning_since)
            is_due = experience.steps >= judge.due and experience.can_pause()
            yield self._evaluate() if is_due else None

    @property
    def has_learnt(self) -> bool:
        return self.learning_since is not None or self.judge.incumbent is not None

    def start_from(self, weights: Weights, reward_scale: float) -> None:
        self.learner.start_from(weights, reward_scale)
        self.judge.admit_incumbent(self.learner.weights())

    def latest(self) -> Candidate:
        return Candidate(self.learner.weights(), self.experience.steps)

    def progress(self, evaluation: float | None) -> Progress:
        loss, mean_q = self.learner.latest()
        returns = self.history.last_returns(20)
        return Progress(
            steps=self.experience.steps,
            episodes=len(self.history.episodes),
            epsilon=self.experience.epsilon,
            recent_return=float(returns.mean()) if len(returns) else None,
            loss=loss,
            mean_q=mean_q,
            evaluation=evaluation,
        )

    def check_finite(self) -> None:
        if not math.isfinite(self.learner.latest()[0] or 0):
            raise PoiseError(
                f"training diverged by step {self.experience.steps:,}; "
                "lower learning_rate, or keep normalize and layer_norm on"
            )

    def _schedule(self) -> float:
        """The share of the schedules that is spent. A resume with more steps stretches them."""
        return min(1, self.experience.steps / self.settings.steps)

    def _set_levels(self) -> None:
        is_coarse = self._schedule() < self.settings.coarse_fraction
        if is_coarse != self._is_coarse:
            self._is_coarse = is_coarse
            self.learner.use_levels(is_coarse)

    def _end_warmup(self) -> None:
        if self.experience.steps < max(1, self.settings.warmup):
            return
        if not self.has_learnt:
            # Until some reward has been seen, there is nothing to learn and no scale for it.
            if not (typical_reward := self.experience.typical_reward()):
                return
            self.learner.calibrate(self.replay.visited(), typical_reward)
        self.learning_since = self.experience.steps

    def _learn(self, steps: int) -> None:
        settings, spent = self.settings, self._schedule()
        learning_rate = settings.learning_rate * (1 - spent * (1 - settings.learning_rate_floor))
        while self.learner.updates * settings.update_every <= steps:
            batch = self.replay.sample(settings.batch_size, spent)
            td_errors = self.learner.update(batch, learning_rate)
            if td_errors is not None:
                self.replay.sampler.update(batch.slots, td_errors)

    def _evaluate(self) -> float:
        self.check_finite()
        mean = self.judge.evaluate(self.learner.weights(), self.experience.steps)
        self.history.evaluations.append(self.experience.steps, mean)
        return mean
