"""Play with some exploration, and put what happens into the replay."""

from collections.abc import Callable

import numpy as np

from poise.policy.spaces import Array
from poise_training.replay import Replay
from poise_training.settings import Settings
from poise_training.state import Stateful
from poise_training.world.encoded import blaming_env, env_failure
from poise_training.world.envs import Envs, Purpose, Step, seed_for
from poise_training.world.problem import Problem

Values = Callable[[Array], Array]  # from states to each action's value


def best_allowed(values: Array, masks: Array | None) -> Array:
    allowed = values if masks is None else np.where(masks, values, -np.inf)
    return allowed.argmax(1)  # type: ignore[no-any-return]


class Collector(Stateful):
    saved = ("rng", "steps", "rounds", "reward_squares", "largest_reward")

    def __init__(
        self, problem: Problem, settings: Settings, replay: Replay, rng: np.random.Generator
    ) -> None:
        self.problem, self.settings, self.replay, self.rng = problem, settings, replay, rng
        self.steps = self.rounds = 0  # transitions; steps of all the copies together
        self.reward_squares = self.largest_reward = 0.0
        self._envs: Envs | None = None

    def step(self, values: Values | None, epsilon: float) -> list[tuple[float, int]]:
        """Step every copy once, and give the return and length of each episode that ends."""
        envs = self._envs or self._start()
        actions, greedy = self._choose(values, epsilon)
        real = ~self._last.ended
        try:
            step = envs.step(actions)
        except Exception as error:
            raise env_failure(f"at step {self.steps + 1:,}", error) from error
        self._record(step, actions, real, greedy)
        if values is None:
            self._measure(step.rewards)
        self.rounds += 1
        self.steps += int(np.count_nonzero(real))
        self._returns += step.rewards
        self._lengths += real
        if not np.count_nonzero(step.ended):
            return []
        ended = step.ended.nonzero()
        episodes = zip(self._returns[ended].tolist(), self._lengths[ended].tolist(), strict=True)
        self._returns[ended] = self._lengths[ended] = self._holds[ended] = 0
        return list(episodes)

    def close(self) -> None:
        """Drop the episodes under way. The next step builds the environments anew."""
        if self._envs:
            self._envs.close()
        self._envs = None

    def typical_reward(self) -> float:
        """The root mean square; but rare rewards do not make it tiny."""
        return max((self.reward_squares / self.steps) ** 0.5, self.largest_reward / 10)

    def _start(self) -> Envs:
        count = self.replay.envs
        self._returns = np.zeros(count)
        self._lengths, self._holds, self._held = np.zeros((3, count), int)
        self._envs = Envs(self.problem, count)
        with blaming_env(f"at step {self.steps + 1:,}"):
            step = self._envs.reset(seed_for(self.settings.seed, Purpose.TRAINING, self.rounds))
        self._record(step, self._held, step.ended, step.ended)
        return self._envs

    def _choose(self, values: Values | None, epsilon: float) -> tuple[Array, Array]:
        """The actions, and which of them are greedy."""
        count, masks = self.replay.envs, self._last.masks
        draws = self.rng.random((count, self.problem.actions["n"] + 1))
        random = best_allowed(draws[:, 1:], masks)
        exploring = draws[:, 0] < (epsilon if values else 1)
        if self.settings.explore_hold > 1:
            random, exploring = self._hold(random, exploring)
        if values is None:
            return random, ~exploring
        greedy = best_allowed(values(self._last.states), masks)
        actions = np.where(exploring, random, greedy)
        return actions, actions == greedy

    def _hold(self, random: Array, exploring: Array) -> tuple[Array, Array]:
        """Heavy-tailed repeats reach places that single random steps cancel out before."""
        holding = self._holds > 0
        if self._last.masks is not None:
            holding &= self._last.masks[np.arange(len(holding)), self._held]
        lengths = np.minimum(self.rng.zipf(2, len(holding)), self.settings.explore_hold)
        self._holds = np.where(holding, self._holds, lengths * exploring) - 1
        self._held = np.where(holding, self._held, random)
        return self._held, holding | exploring

    def _record(self, step: Step, actions: Array, real: Array, greedy: Array) -> None:
        joins = real & greedy if self.settings.cut_returns else real
        rewards = self._learnt(step.rewards)
        self.replay.add(actions, rewards, step.terminated, step.states, step.masks, real, joins)
        self._last = step

    def _measure(self, rewards: Array) -> None:
        sizes = np.abs(self._learnt(rewards), dtype=float)
        self.reward_squares += float(sizes @ sizes)
        self.largest_reward = max(self.largest_reward, float(sizes.max()))

    def _learnt(self, rewards: Array) -> Array:
        return rewards.clip(-1, 1) if self.settings.clip_rewards else rewards
