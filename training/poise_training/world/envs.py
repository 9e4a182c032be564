"""Many copies of an environment, stepped together."""

import math
import multiprocessing
import random
import signal
import warnings
from enum import IntEnum
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from poise.errors import EnvError
from poise.policy.spaces import FLOAT32_MAX, Array
from poise_training.world.encoded import IDLE, Encoded
from poise_training.world.problem import Problem


class Purpose(IntEnum):
    """Each has its own random numbers, so that no policy is scored on what chose it."""

    TRAINING, EXPLORING, SAMPLING, WEIGHTS, BASELINE, SELECTION, PLAYOFF, REPORT = range(8)


class Step(NamedTuple):
    """The arrays may be reused by the next step."""

    states: Array
    masks: Array | None
    rewards: Array
    terminated: Array
    ended: Array


class Envs:
    """As in Gymnasium, a copy whose episode has ended spends its next step on a reset."""

    def __init__(self, problem: Problem, count: int) -> None:
        self.count, self._problem = count, problem
        self._envs: gym.vector.VectorEnv[Any, Any, Any]
        if problem.native:
            self._envs = gym.make_vec(str(problem.recipe.id), count)
        elif problem.parallel and count > 1:
            makers = [partial(_make_in_worker, problem)] * count
            self._envs = gym.vector.AsyncVectorEnv(makers, copy=False)
        else:
            self._envs = gym.vector.SyncVectorEnv([partial(_make, problem)] * count, copy=False)

    def reset(self, seed: int) -> Step:
        seen, nothing = self._envs.reset(seed=seed)[0], np.zeros(self.count, bool)
        return Step(*self._split(seen), np.zeros(self.count), nothing, nothing)

    def step(self, actions: Array, playing: Array | None = None) -> Step:
        """Copies that are not `playing` may be left as they are."""
        if playing is not None and not self._problem.native:
            actions = np.where(playing, actions, IDLE)
        seen, rewards, terminated, truncated, _ = self._envs.step(actions)
        if not math.sqrt(rewards @ rewards) <= FLOAT32_MAX:
            wrong = rewards[np.abs(rewards).argmax()]
            raise EnvError(f"its reward must be a finite number within ±3.4e38, got {wrong}")
        return Step(*self._split(seen), rewards, terminated, terminated | truncated)

    def close(self) -> None:
        with warnings.catch_warnings(action="ignore"):  # about a step that Ctrl-C left unfinished
            self._envs.close(**{"timeout": 2} if hasattr(self._envs, "processes") else {})

    def _split(self, seen: Any) -> tuple[Array, Array | None]:
        return seen if self._problem.masked else (seen, None)


def seed_for(*purpose: int) -> int:
    """Unrelated seeds for unrelated purposes. Atari takes at most 31 bits."""
    return int(np.random.SeedSequence(purpose).generate_state(1)[0] >> 2)


def _make(problem: Problem) -> Encoded:
    return Encoded(problem.recipe.make(), problem.masked)


class _InWorker(Encoded):
    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        """Forked workers would all draw the same numbers from the global generators."""
        if (seed := arguments.get("seed")) is not None:
            random.seed(seed)
            np.random.seed(seed)
        return super().reset(**arguments)


def _make_in_worker(problem: Problem) -> Encoded:
    if multiprocessing.parent_process():  # Ctrl-C reaches every process; the parent acts on it
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    return _InWorker(problem.recipe.make(), problem.masked)
