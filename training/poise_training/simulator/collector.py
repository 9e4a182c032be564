"""Experience from a simulator: play with some exploration, and put what happens into the replay."""

import zlib
from typing import Any

import numpy as np

from poise.environments.copies import Copies, Step
from poise.errors import EnvError
from poise.policy.spaces import Array
from poise_training.problem import Problem, Values
from poise_training.replay import Replay, Transitions
from poise_training.run.history import Episode
from poise_training.seeds import Purpose, seed_for
from poise_training.settings import Fitted
from poise_training.simulator.exploration import Explorer, Schedule, Seen
from poise_training.simulator.journal import Journal
from poise_training.state import Stateful


class Collector(Stateful):
    saved = (
        *("explorer", "journal", "steps", "rounds", "episodes", "returns", "lengths"),
        *("rewards", "longest_episode", "reward_squares", "largest_reward"),
    )

    def __init__(
        self,
        copies: Copies,
        problem: Problem,
        replay: Replay,
        settings: Fitted,
        is_shared: bool = False,
    ) -> None:
        """`is_shared` says that a lone copy also plays the evaluations."""
        self.copies = copies
        self.is_shared = is_shared
        self.actions = problem.actions
        self.replay = replay
        self.settings = settings
        self.explorer = Explorer(problem.actions, settings)
        self.schedule = Schedule(settings)
        self.journal = Journal(copies.count)
        self.steps = 0  # transitions
        self.rounds = 0  # steps of all the copies together
        self.episodes = 0
        self.rewards = 0  # those that were not 0
        self.longest_episode = 0
        self.epsilons = np.full(copies.count, settings.epsilon_start)
        self.returns = np.zeros(copies.count)  # of the episodes under way
        self.lengths = np.zeros(copies.count, int)
        self.reward_squares = 0.0
        self.largest_reward = 0.0
        self._last: Step | None = None
        self._saved_view: int | None = None

    def advance(self, values: Values | None, progress: float) -> list[Episode]:
        """Step every copy once, and give the episodes that end."""
        seen = Seen(self.steps, self.episodes, self.rewards, self.longest_episode)
        self.epsilons = self.schedule.epsilons(progress, seen)
        try:
            last = self._last or self._start()
            moving = ~last.ended
            greedy = self.actions.best(values(last.states), last.masks) if values else None
            is_coarse = progress < self.settings.coarse_fraction
            if greedy is not None and not is_coarse:
                greedy = self.explorer.nudge(greedy, last.masks)
            choices = self.explorer.choose(greedy, last.masks, self.epsilons, is_coarse)
            step = self._last = self.journal.step(self.copies, choices, moving)
        except EnvError as error:
            raise EnvError(f"the environment failed at step {self.steps + 1:,}: {error}") from error

        rewards = step.rewards.clip(-1, 1) if self.settings.clip_rewards else step.rewards
        joins = moving
        if self.settings.cut_returns:
            joins = moving & (greedy is not None and (choices == greedy).all(1))
        self.replay.add(
            Transitions(choices, rewards, step.terminated, step.states, step.masks, moving, joins)
        )
        if values is None:
            self._measure(rewards)
        self.rounds += 1
        self.steps += int(np.count_nonzero(moving))
        self.rewards += int(np.count_nonzero(rewards))
        self.returns += step.rewards
        self.lengths += moving
        self.longest_episode = max(self.longest_episode, int(self.lengths.max()))
        return self._finish(step.ended) if np.count_nonzero(step.ended) else []

    @property
    def epsilon(self) -> float:
        return float(self.epsilons.mean())

    def can_pause(self) -> bool:
        return not self.is_shared or self._last is None or bool(self._last.ended[0])

    def typical_reward(self) -> float:
        """The root mean square; but rare rewards do not make it tiny."""
        return max((self.reward_squares / max(self.steps, 1)) ** 0.5, self.largest_reward / 10)

    def get_state(self) -> dict[str, Any]:
        view = _view(self._last) if self._last else self._saved_view
        return super().get_state() | {"view": view}

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self._saved_view = state["view"]

    def _start(self) -> Step:
        """An environment that does not repeat itself loses the episodes that were under way."""
        if self._saved_view is not None:
            step = self.journal.play_again(self.copies, self.actions)
            if step and _view(step) == self._saved_view:
                return step
        self._clear(np.ones(self.copies.count, bool))
        seed = seed_for(self.settings.seed, Purpose.TRAINING, self.rounds)
        step = self.journal.begin(self.copies, seed)
        self.replay.begin(step.states, step.masks)
        return step

    def _finish(self, ended: Array) -> list[Episode]:
        columns = (column[ended].tolist() for column in (self.returns, self.lengths, self.epsilons))
        episodes = [Episode(self.steps, *row) for row in zip(*columns, strict=True)]
        self.episodes += len(episodes)
        self._clear(ended)
        return episodes

    def _clear(self, copies: Array) -> None:
        self.returns[copies] = 0
        self.lengths[copies] = 0
        self.explorer.let_go(copies)

    def _measure(self, rewards: Array) -> None:
        self.reward_squares += float(rewards @ rewards)
        self.largest_reward = max(self.largest_reward, float(np.abs(rewards).max()))


def _view(step: Step) -> int:
    """A checksum of what the copies show."""
    return zlib.crc32(step.states.tobytes() + step.ended.tobytes())
