"""Make Gymnasium environments, describe their spaces, and read their masks."""

import importlib
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from poise.errors import EnvError, PoiseError, did_you_mean, needing_extra
from poise.files import read_toml
from poise.policy.spaces import Array, Json

Env = gym.Env[Any, Any]

DEFAULT_EPISODE_LIMIT = 1000
_LARGEST_EXACT_FLOAT32 = 2**24


@dataclass(frozen=True)
class Recipe:
    """How to make an environment: an id, `module:Id`, `module:function` or a function."""

    id: str | Callable[..., Env]
    args: Json = field(default_factory=dict)
    wrappers: list[Json] = field(default_factory=list)  # each has a name, and its arguments

    @classmethod
    def from_metadata(cls, stored: Json | None, chosen: str | None) -> "Recipe":
        """A policy's environment. Metadata is data: only `chosen` may name a module to import."""
        if chosen and chosen.endswith(".toml"):
            table = read_toml(Path(chosen))
            if table.get("env", "none") == "none":
                raise EnvError(f"{chosen} names no env")
            return cls(table["env"], table.get("env_args", {}), table.get("wrappers", []))
        stored = stored or {"id": None, "args": {}, "wrappers": []}
        if chosen is None and stored["id"] is None:
            raise EnvError("the policy names no environment; give one with --env")
        if chosen is None and ":" in stored["id"]:
            raise EnvError(
                "a policy may not choose a module to import; if you trust it, "
                f"add --env {stored['id']!r}"
            )
        for name in (wrapper["name"] for wrapper in stored["wrappers"]):
            home = getattr(getattr(gym.wrappers, name, None), "__module__", "")
            if not home.startswith("gymnasium.wrappers.") or home.endswith(".rendering"):
                raise EnvError(
                    f"a policy may not choose the wrapper {name!r}; if you trust it, "
                    "pass the run's config.toml as --env"
                )
        same = chosen is None or chosen.split(":")[-1] == (stored["id"] or "").split(":")[-1]
        return cls(chosen or stored["id"], stored["args"] if same else {}, stored["wrappers"])

    def make(self, **extra_args: Any) -> Env:
        name = self.id if isinstance(self.id, str) else "the environment"
        try:
            env = self._maker()(**self.args | extra_args)
            if not isinstance(env, gym.Env):
                raise EnvError(f"{name} must be a gymnasium.Env, got {type(env).__name__}")
            for wrapper in self.wrappers:
                # Gymnasium's wrappers insist on tuples, which TOML and JSON lack.
                arguments: Json = {
                    k: tuple(v) if type(v) is list else v for k, v in wrapper.items()
                }
                env = _wrapper_class(arguments.pop("name"))(env, **arguments)
        except PoiseError:
            raise
        except Exception as error:
            reason = " ".join(str(error).split())
            raise EnvError(f"cannot make {name}: {type(error).__name__}: {reason}") from error
        return env

    def _maker(self) -> Callable[..., Env]:
        if not isinstance(self.id, str):
            return self.id
        module_name, _, name = self.id.rpartition(":")
        module = import_user_module(module_name) if module_name else None
        if name not in gym.registry:
            if module and callable(maker := getattr(module, name, None)):
                return maker  # type: ignore[no-any-return]
            _register_family(name)
        return lambda **args: gym.make(name, disable_env_checker=True, **args)


def import_user_module(name: str) -> Any:
    """Import from the working folder too, as `python -m` would. `./bakery.py` will do."""
    folder = Path.cwd()
    if name.endswith(".py"):
        folder, name = folder / Path(name).parent, Path(name).stem
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    return importlib.import_module(name)


def describe(space: gym.Space[Any]) -> Json:
    """A state space as plain data, from which `Space` is built."""
    if isinstance(space, spaces.Dict) and space and all(isinstance(k, str) for k in space.spaces):
        members = {key: describe(member) for key, member in space.spaces.items()}
        return {"type": "Dict", "order": [*members], "spaces": members}  # JSON keeps no order
    if isinstance(space, spaces.Tuple) and space:
        return {"type": "Tuple", "spaces": [describe(member) for member in space.spaces]}
    low: Any
    high: Any
    if isinstance(space, spaces.Box):
        kind, low, high = "Box", space.low, space.high
    elif isinstance(space, spaces.Discrete):
        kind, low, high = "Discrete", space.start, space.start + space.n - 1
    elif isinstance(space, spaces.MultiDiscrete):
        kind, low, high = "MultiDiscrete", space.start, space.start + space.nvec - 1
    elif isinstance(space, spaces.MultiBinary):
        kind, low, high = "MultiBinary", 0, 1
    else:
        raise EnvError(
            f"states of {space} are not supported; use Box, Discrete, MultiDiscrete, MultiBinary, "
            "or a Tuple or a Dict (with text keys) of those"
        )
    if "Discrete" in kind and np.abs([low, high]).max() > _LARGEST_EXACT_FLOAT32:
        raise EnvError(f"{space} has values beyond ±{_LARGEST_EXACT_FLOAT32:,}; use a Box")
    shape, dtype = [int(length) for length in space.shape or ()], str(space.dtype)
    return {"type": kind, "shape": shape, "dtype": dtype, "low": _plain(low), "high": _plain(high)}


def describe_actions(space: gym.Space[Any]) -> dict[str, int]:
    if not isinstance(space, spaces.Discrete):
        raise EnvError(
            f"a DQN needs Discrete actions, and these are {space}; make them discrete with a "
            """wrapper, such as --set 'wrappers=[{name="DiscretizeAction", bins=9}]'"""
        )
    return {"n": int(space.n), "start": int(space.start)}


def mask_reader(env: Env) -> Callable[[dict[str, Any]], Any]:
    """A function from a step's `info` to its mask, or to None where there is none."""
    if env.has_wrapper_attr("action_masks"):
        owner = next(layer for layer in layers(env) if hasattr(layer, "action_masks"))
        read = attrgetter("action_masks")
        return (lambda _: read(owner)()) if callable(read(owner)) else (lambda _: read(owner))
    return lambda info: info.get("action_mask")


def as_number(reward: Any) -> float:
    """Arithmetic on a Box of one gives an array of one."""
    return float(reward.item() if isinstance(reward, np.ndarray) else reward)


def layers(env: Env) -> list[Env]:
    """The wrappers from the outside in, then the environment itself."""
    return [env, *layers(env.env)] if isinstance(env, gym.Wrapper) else [env]


def time_limit(env: Env) -> int | None:
    limited = (layer for layer in layers(env) if isinstance(layer, gym.wrappers.TimeLimit))
    return min((layer._max_episode_steps for layer in limited), default=None)


def _plain(bound: Array) -> Any:
    """One number if all are equal; null for infinity, which JSON lacks."""
    values = np.asarray(bound)
    values = values.astype(int) if values.dtype == bool else values
    if (values == values.flat[0]).all():
        values = np.asarray(values.flat[0])
    return np.where(np.isfinite(values), values.astype(object), None).tolist()  # type: ignore[call-overload]


def _register_family(name: str) -> None:
    if name.startswith("ALE/") or "NoFrameskip-" in name:
        with needing_extra("atari", name):
            ale = importlib.import_module("ale_py")
        ale.ALEInterface.setLoggerMode(ale.LoggerMode.Error)
    elif name.startswith("MinAtar/") and "MinAtar/Breakout-v1" not in gym.registry:
        with needing_extra("minatar", name):
            importlib.import_module("minatar.gym").register_envs()


def _wrapper_class(name: str) -> Any:
    module_name, _, name = name.rpartition(":")
    module = import_user_module(module_name) if module_name else gym.wrappers
    if not hasattr(module, name):
        raise EnvError(
            f"{module.__name__} has no wrapper {name!r}{did_you_mean(name, dir(module))}"
        )
    return getattr(module, name)
