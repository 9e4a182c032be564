"""The environment as the network sees it, and what to say when it misbehaves."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from poise import environments
from poise.environments import Env, as_number, mask_reader
from poise.errors import EnvError, RequestError
from poise.policy.spaces import Array, build_space

IDLE = -1  # an action that leaves the environment as it is

_LIBRARIES = {"contextlib.py", "poise_training", "site-packages"}


class Encoded(gym.Wrapper[Any, Any, Any, Any]):
    """Checked input rows, masks, and actions from 0."""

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
        return encoded, as_number(reward), bool(terminated), bool(truncated), {}

    def _encode(self, state: Any, info: dict[str, Any], ended: bool) -> Any:
        self._last: Any = self.space.encode(state)[0]
        if self._read_mask:
            self._last = self._last, self._checked(self._read_mask(info), ended)
        return self._last

    def _checked(self, mask: Any, ended: bool) -> Array:
        allowed = np.array(mask, bool)
        if allowed.shape == (self._count,) and np.count_nonzero(allowed):
            is_boolean = getattr(mask, "dtype", None) == allowed.dtype
            if is_boolean or not np.count_nonzero(allowed != mask):
                return allowed
        if ended:
            return np.ones(self._count, bool)
        raise EnvError(
            f"its action mask must be {self._count} booleans, or 0s and 1s, with at least one "
            f"true; got {mask!r}"
        )


@contextmanager
def blaming_env(when: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise env_failure(when, error) from error


def env_failure(when: str, error: Exception) -> EnvError:
    if isinstance(error, EnvError | RequestError):
        return EnvError(f"the environment failed {when}: {error}")
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if _LIBRARIES.isdisjoint(Path(frame.filename).parts)]
    place = f" ({Path(theirs[-1].filename).name}, line {theirs[-1].lineno})" if theirs else ""
    return EnvError(f"the environment failed {when}: {type(error).__name__}: {error}{place}")
