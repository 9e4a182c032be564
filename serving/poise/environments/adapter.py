"""One environment as people really write them, held to Gymnasium's contract."""

import sysconfig
import traceback
from collections.abc import Callable, Collection
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from poise.environments import global_random
from poise.environments.recipe import Recipe, layers
from poise.environments.spaces import describe_actions
from poise.errors import EnvError
from poise.policy.actions import LEVELS, Actions
from poise.policy.spaces import FLOAT32_MAX, Array, shown

_NEVER_THEIRS = {"poise", "poise_training", "gymnasium", "numpy"}
_INSTALLED = {"site-packages", "dist-packages"}


class Outcome(NamedTuple):
    state: Any
    mask: Array | None
    reward: float = 0.0
    terminated: bool = False
    ended: bool = False


class Adapter:
    """Whatever the environment does wrong, even `sys.exit()`, is an EnvError."""

    def __init__(
        self,
        recipe: Recipe,
        use_masks: bool,
        levels: int = LEVELS,
        generators: Collection[str] = (),
        index: int = 0,
    ) -> None:
        """Each copy has a stream of its own from the global `generators`, as if it were alone."""
        global_random.seed_all(index)
        self.env = global_random.repeatably(recipe.make)
        try:
            self.actions = Actions(describe_actions(self.env.action_space, levels))
        except EnvError:
            self.close()
            raise
        self._read_mask = mask_reader(self.env) if use_masks else lambda _state, _info: None
        self._masked: bool | None = None
        self._generators = [g for n, g in global_random.generators().items() if n in generators]
        self._streams: list[Any] = []
        self._state: Any = None

    def begin(self, seed: int) -> Outcome:
        """A reset after which even the global generators repeat themselves."""
        global_random.seed_all(seed)
        return self.reset(seed)

    def reset(self, seed: int) -> Outcome:
        for generator in self._generators:
            generator.seed(seed)
        return self._call(self._reset, seed)

    def step(self, action: Any) -> Outcome:
        for generator, stream in zip(self._generators, self._streams, strict=True):
            generator.set_state(stream)
        return self._call(self._step, _with_numpys_methods(action))

    def close(self) -> None:
        try:
            self.env.close()
        except SystemExit:  # it must not end the command, and its work is done
            return

    def _call(self, method: Callable[[Any], Outcome], argument: Any) -> Outcome:
        try:
            outcome = global_random.repeatably(method, argument)
        except EnvError:
            raise
        except (Exception, SystemExit) as error:
            raise EnvError(in_words(error)) from error
        if self._generators:
            self._streams = [generator.get_state() for generator in self._generators]
        return outcome

    def _reset(self, seed: int) -> Outcome:
        match self.env.reset(seed=seed):
            case tuple((state, info)) if info is None or isinstance(info, dict):
                return Outcome(*self._observe(state, info, ended=False))
        raise EnvError("reset must return (state, info)")

    def _step(self, action: Any) -> Outcome:
        result = self.env.step(action)
        if not isinstance(result, tuple | list) or len(result) != 5:
            raise EnvError("step must return (state, reward, terminated, truncated, info)")
        state, reward, terminated, truncated, info = result
        ended = bool(terminated or truncated)
        if state is None and terminated:
            state = self._state  # nothing is learnt from a terminal state
        state, mask = self._observe(state, info, ended)
        return Outcome(state, mask, checked_reward(reward), bool(terminated), ended)

    def _observe(self, state: Any, info: Any, ended: bool) -> tuple[Any, Array | None]:
        if not hasattr(info, "get"):
            raise EnvError(f"its info must be a dict, if only {{}}; got {info!r:.60}")
        self._state = state
        mask = self._read_mask(state, info)
        if self._masked is None:
            self._masked = mask is not None
        if mask is not None and not self._masked:
            raise EnvError("step gives an action mask, so reset must give one too")
        return _without_booleans(state), self._checked(mask, ended) if self._masked else None

    def _checked(self, mask: Any, ended: bool) -> Array:
        given = _end_to_end(mask, self.env.action_space)
        if given.shape == (self.actions.width,):
            allowed = given.astype(bool)
            are_flags = given.dtype == bool or np.array_equal(given, allowed)
            if are_flags and self.actions.leaves_a_choice(allowed):
                return allowed
        if ended:
            return np.ones(self.actions.width, bool)
        raise EnvError(
            f"its action mask must be {self.actions.width} booleans, or 0s and 1s, with at least "
            f"one true{' in each branch' * (self.actions.branches > 1)}; got {mask!r}"
        )


def in_words(error: BaseException) -> str:
    """An error in a user's code, with the place."""
    place = _place_of(error)
    if isinstance(error, SystemExit):
        return f"it called sys.exit({'' if error.code is None else repr(error.code)}){place}"
    return f"{type(error).__name__}: {error}{place}"


def _place_of(error: BaseException) -> str:
    """The last line of the user's own files; or else of the installed package that Poise called."""
    own = ""
    installed: dict[str, str] = {}
    for frame, line in traceback.walk_tb(error.__traceback__):
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package in _NEVER_THEIRS:
            continue
        path = Path(frame.f_code.co_filename)
        place = f" ({path.name}, line {line})"
        if _INSTALLED.intersection(path.parts):
            installed[package] = place
        elif not (path.is_relative_to(sysconfig.get_path("stdlib")) or "<frozen" in path.name):
            own = place
    return own or next(iter(installed.values()), "")


class _Whole(int):
    """An int with NumPy's methods, such as `item`. Environments count on the one or the other."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(np.int64(self), name)


def _with_numpys_methods(action: Any) -> Any:
    if isinstance(action, dict):
        return {key: _with_numpys_methods(part) for key, part in action.items()}
    if isinstance(action, tuple):
        return tuple(map(_with_numpys_methods, action))
    return _Whole(action) if type(action) is int else action


def mask_reader(env: Any) -> Callable[[Any, Any], Any]:
    """sb3-contrib's method, RLlib's and PettingZoo's key in the state, or Gymnasium's in `info`."""
    if owners := [layer for layer in layers(env) if "action_masks" in dir(layer)]:
        read = attrgetter("action_masks")
        return lambda _state, _info: found() if callable(found := read(owners[0])) else found
    states = env.observation_space
    if isinstance(states, gym.spaces.Dict) and "action_mask" in states.spaces:
        return lambda state, _info: state["action_mask"]
    return lambda _state, info: info.get("action_mask")


def _end_to_end(mask: Any, space: Any = None) -> Array:
    """Gymnasium's own masks have an array for each branch, nested as the action space is."""
    if isinstance(mask, dict) and isinstance(space, gym.spaces.Dict):
        return np.concatenate([_end_to_end(mask[key], space[key]) for key in space.spaces])
    if isinstance(mask, tuple | list) and mask and not np.isscalar(mask[0]):
        members = space.spaces if isinstance(space, gym.spaces.Tuple) else [None] * len(mask)
        return np.concatenate(list(map(_end_to_end, mask, members)))
    return np.asarray(mask).ravel()


def checked_reward(reward: Any) -> float:
    if not isinstance(reward, float | int):
        numbers = np.asarray(reward.tolist() if hasattr(reward, "tolist") else reward, object)
        if numbers.size != 1 or not hasattr(numbers.item(), "__float__"):
            raise EnvError(f"its reward must be one number, got {reward!r:.60}")
        reward = numbers.item()
    if not abs(reward) <= FLOAT32_MAX:
        raise EnvError(f"its reward must be a finite number within ±3.4e38, got {shown(reward)}")
    return float(reward)


def _without_booleans(state: Any) -> Any:
    """An environment writes `[x, has_key]` for two numbers. In a request, that is a mistake."""
    kind = type(state)
    if kind is dict:
        return {key: _without_booleans(value) for key, value in state.items()}
    if kind is list or kind is tuple:
        return kind(map(_without_booleans, state))
    return int(state) if kind is bool or kind is np.bool_ else state
