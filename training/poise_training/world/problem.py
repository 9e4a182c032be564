"""Try an environment once, and learn from it what the rest of training needs to know."""

import time
from contextlib import closing
from dataclasses import dataclass
from itertools import pairwise

import gymnasium as gym
import numpy as np
from gymnasium import wrappers

from poise import environments
from poise.environments import DEFAULT_EPISODE_LIMIT, Env, Recipe, layers, mask_reader
from poise.errors import EnvError
from poise.machine import cpu_count
from poise.policy.spaces import Array, Space
from poise_training.replay import Stack
from poise_training.settings import Settings
from poise_training.world.encoded import Encoded, blaming_env

_SLOW_STEP_SECONDS = 3e-4  # about three times the cost of asking another process for a step
_MOST_WEIGHTS = 20_000_000
_LEARNS_STATISTICS = (wrappers.NormalizeObservation, wrappers.NormalizeReward)
_KEEPS_STATES = (wrappers.TimeLimit, gym.RewardWrapper, gym.ActionWrapper)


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
            _check_usable(env, recipe)
            actions = environments.describe_actions(env.action_space)
            with blaming_env("in a trial before training"):
                masked = _gives_masks(env, settings)
                encoded = Encoded(env, masked)
                _check_size(encoded.space, actions["n"], settings)
                slow = min(_seconds_per_step(encoded) for _ in range(3)) > _SLOW_STEP_SECONDS
                stack = _stack(env, _random_episode(encoded, settings.seed, 5)[0])
                limit = settings.episode_limit or _fitted_limit(encoded, settings.steps)
            worth_it = slow and cpu_count() > 1
            parallel = worth_it if settings.parallel == "auto" else bool(settings.parallel)
            native = not masked and _has_native_twin(env, recipe)
            return cls(recipe, encoded.space, actions, masked, stack, limit, parallel, native)


def _check_usable(env: Env, recipe: Recipe) -> None:
    if learners := [layer for layer in layers(env) if isinstance(layer, _LEARNS_STATISTICS)]:
        raise EnvError(
            f"{type(learners[0]).__name__} learns statistics that a policy file cannot hold; "
            "remove it, as Poise scales states and rewards itself"
        )
    with closing(recipe.make()) as second:
        if second.unwrapped is env.unwrapped:
            raise EnvError("Poise steps many copies, so the function must make a new one each time")


def _gives_masks(env: Env, settings: Settings) -> bool:
    """This is the first use of the environment, so it checks what reset and step give."""
    first = env.reset(seed=settings.seed)
    if not (isinstance(first, tuple) and len(first) == 2 and isinstance(first[1], dict)):
        raise EnvError("reset must return (state, info)")
    mask = (read := mask_reader(env))(first[1])
    column = 0 if mask is None else np.argmax(mask)
    outcome = env.step(int(env.action_space.start + column))  # type: ignore[attr-defined]
    if len(outcome) != 5:
        raise EnvError("step must return (state, reward, terminated, truncated, info)")
    if settings.use_masks and mask is None and read(outcome[4]) is not None:
        raise EnvError("step gives an action mask, so reset must give one too")
    return settings.use_masks and mask is not None


def _check_size(space: Space, actions: int, settings: Settings) -> None:
    categories = sum((x.high - x.low + 1).sum() for x in space.leaves if x.categorical)
    weights = categories * settings.hidden[0] + actions * settings.quantiles * settings.hidden[-1]
    if weights > _MOST_WEIGHTS:
        raise EnvError(
            f"{categories:,.0f} categories of state and {actions:,} actions need {weights:,.0f} "
            f"weights, and the limit is {_MOST_WEIGHTS:,}; use a MultiDiscrete or a Box for states"
        )


def _random_episode(env: Encoded, seed: int, most: int) -> tuple[list[Array], int, bool]:
    """Its first states, its length, and whether the environment truncated it."""
    rng, (seen, _), states = np.random.default_rng(seed), env.reset(seed=seed), []
    for length in range(1, most + 1):
        state, mask = seen if isinstance(seen, tuple) else (seen, None)
        states += [state.copy()] if length <= 5 else []
        choices = env.action_space.n if mask is None else np.flatnonzero(mask)  # type: ignore[attr-defined]
        seen, _, terminated, truncated, _ = env.step(rng.choice(choices))
        if terminated or truncated:
            return states, length, truncated
    return states, most, False


def _seconds_per_step(env: Encoded) -> float:
    started = time.perf_counter()
    steps = _random_episode(env, 0, 20)[1]
    return (time.perf_counter() - started) / (steps + 1)


def _fitted_limit(env: Encoded, budget: int) -> int:
    """With no time limit on it, an environment may still have episodes of a long, steady length."""
    if limit := environments.time_limit(env):
        return min(limit, max(budget, 10 * DEFAULT_EPISODE_LIMIT))
    lengths: list[int] = []
    for seed in range(3):
        _, length, truncated = _random_episode(env, seed, most := budget // 10)
        lengths.append(length)
        steady = max(lengths) < min(most, 2 * min(lengths))
        if not (truncated or steady) or 2 * length <= DEFAULT_EPISODE_LIMIT:
            return DEFAULT_EPISODE_LIMIT
    return 2 * max(lengths)


def _stack(env: Env, states: list[Array]) -> Stack | None:
    outer = next(layer for layer in layers(env) if not isinstance(layer, _KEEPS_STATES))
    if type(outer) is not wrappers.FrameStackObservation:
        return None
    if not isinstance(outer.env.observation_space, gym.spaces.Box):
        return None
    if not all(np.array_equal(old[1:], new[:-1]) for old, new in pairwise(states)):
        raise EnvError("it reuses its state's array, which breaks frame stacking; return a copy")
    return Stack(outer.stack_size, None if outer.padding_type == "reset" else outer.padding_value)


def _has_native_twin(env: Env, recipe: Recipe) -> bool:
    spec = gym.registry.get(recipe.id) if isinstance(recipe.id, str) else None
    ours = spec is not None and str(spec.vector_entry_point).startswith("gymnasium.envs.classic")
    return ours and not recipe.wrappers and not recipe.args
