"""Try an environment once, and learn from it what the rest of training needs to know."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import wrappers

from poise import environments
from poise.environments import DEFAULT_EPISODE_LIMIT, Env, Recipe, layers, mask_reader
from poise.errors import EnvError, RequestError
from poise.policy.spaces import Array, Space, build_space
from poise_training.replay import Stack
from poise_training.settings import Settings

IDLE = -1  # an action that leaves the environment as it is

_SLOW_STEP_SECONDS = 3e-4  # about three times the cost of asking another process for a step
_LEARNS_STATISTICS = (wrappers.NormalizeObservation, wrappers.NormalizeReward)
_KEEPS_STATES = (wrappers.TimeLimit, gym.RewardWrapper, gym.ActionWrapper)


class Encoded(gym.Wrapper[Any, Any, Any, Any]):
    """The environment as the network sees it: checked input rows, masks, and actions from 0."""

    def __init__(self, env: Env, masked: bool) -> None:
        super().__init__(env)
        self.space = build_space(environments.describe(env.observation_space))
        actions = environments.describe_actions(env.action_space)
        self._first_action, self._count = actions["start"], actions["n"]
        self._read_mask = mask_reader(env) if masked else None
        dtype: Any = self.space.input_dtype
        rows = gym.spaces.Box(0, 1, self.space.input_shape, dtype)
        masks = gym.spaces.Box(0, 1, (self._count,), np.bool_)  # type: ignore[arg-type]
        self.observation_space = gym.spaces.Tuple([rows, masks]) if masked else rows
        self.action_space = gym.spaces.Discrete(self._count)

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        state, info = self.env.reset(**arguments)
        return self._encode(state, info, ended=False), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if action == IDLE:
            return self._last, 0.0, False, False, {}
        state, reward, terminated, truncated, info = self.env.step(int(action) + self._first_action)
        encoded = self._encode(state, info, terminated or truncated)
        return encoded, float(reward), bool(terminated), bool(truncated), {}

    def _encode(self, state: Any, info: dict[str, Any], ended: bool) -> Any:
        self._last: Any = self.space.encode(state)[0]
        if self._read_mask:
            self._last = self._last, self._checked(self._read_mask(info), ended)
        return self._last

    def _checked(self, mask: Any, ended: bool) -> Array:
        allowed = np.array(mask, bool)
        if allowed.shape == (self._count,) and np.count_nonzero(allowed):
            return allowed
        if ended:
            return np.ones(self._count, bool)
        raise EnvError(f"its action mask must have {self._count} entries, one true; got {mask!r}")


@dataclass(frozen=True)
class Problem:
    recipe: Recipe
    space: Space
    actions: dict[str, int]  # n and start
    masked: bool
    stack: Stack | None
    limit: int  # where evaluation cuts an episode
    parallel: bool
    native: bool  # whether Gymnasium has a vector version of it

    @classmethod
    def probe(cls, recipe: Recipe, settings: Settings) -> "Problem":
        with closing(recipe.make()) as env:
            if learners := [
                layer for layer in layers(env) if isinstance(layer, _LEARNS_STATISTICS)
            ]:
                raise EnvError(
                    f"{type(learners[0]).__name__} learns statistics that a policy file cannot "
                    "hold; remove it, as Poise scales states and rewards itself"
                )
            actions = environments.describe_actions(env.action_space)
            with blaming_env("in a trial before training"):
                info = env.reset(seed=settings.seed)[1]
                masked = settings.use_masks and mask_reader(env)(info) is not None
                encoded = Encoded(env, masked)
                started = time.perf_counter()
                steps = _random_episode(encoded, settings.seed, 30)[0]
                slow = (time.perf_counter() - started) / (steps + 1) > _SLOW_STEP_SECONDS
                limit = settings.episode_limit or environments.time_limit(env)
                limit = limit or _own_limit(encoded, settings.steps // 10)
            parallel = slow if settings.parallel == "auto" else bool(settings.parallel)
            native = not masked and _has_native_twin(env, recipe)
            return cls(recipe, encoded.space, actions, masked, _stack(env), limit, parallel, native)


@contextmanager
def blaming_env(when: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise env_failure(when, error) from error


def env_failure(when: str, error: Exception) -> EnvError:
    kind = "" if isinstance(error, EnvError | RequestError) else f"{type(error).__name__}: "
    return EnvError(f"the environment failed {when}: {kind}{error}")


def _random_episode(env: Encoded, seed: int, most: int) -> tuple[int, bool]:
    """Its length, and whether the environment truncated it."""
    rng, (seen, _) = np.random.default_rng(seed), env.reset(seed=seed)
    for length in range(1, most + 1):
        choices = np.flatnonzero(seen[1]) if isinstance(seen, tuple) else env.action_space.n  # type: ignore[attr-defined]
        seen, _, terminated, truncated, _ = env.step(rng.choice(choices))
        if terminated or truncated:
            return length, truncated
    return most, False


def _own_limit(env: Encoded, most: int) -> int:
    """With no time limit on it, an environment may still end long episodes at a fixed length."""
    length, truncated = _random_episode(env, 0, most)
    if DEFAULT_EPISODE_LIMIT < length < most and (
        truncated or _random_episode(env, 1, length + 1)[0] == length
    ):
        return length
    return DEFAULT_EPISODE_LIMIT


def _stack(env: Env) -> Stack | None:
    outer = next(layer for layer in layers(env) if not isinstance(layer, _KEEPS_STATES))
    if type(outer) is not wrappers.FrameStackObservation:
        return None
    if not isinstance(outer.env.observation_space, gym.spaces.Box):
        return None
    return Stack(outer.stack_size, None if outer.padding_type == "reset" else outer.padding_value)


def _has_native_twin(env: Env, recipe: Recipe) -> bool:
    spec = gym.registry.get(recipe.id) if isinstance(recipe.id, str) else None
    ours = spec is not None and str(spec.vector_entry_point).startswith("gymnasium.envs.classic")
    return ours and not recipe.wrappers and not recipe.args
