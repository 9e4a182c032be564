"""How to make an environment, from its name or from a function."""

import importlib
import importlib.util
import inspect
import pkgutil
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from poise.errors import EnvError, PoiseError, did_you_mean, needing_extra
from poise.policy.spaces import Json

Env = gym.Env[Any, Any]


@dataclass(frozen=True)
class Recipe:
    id: str | Callable[..., Env]  # an id, `module:Id`, `module:function` or a function
    args: Json = field(default_factory=dict)
    wrappers: list[Json] = field(default_factory=list)  # each has a name, and its arguments

    def make(self) -> Env:
        name = self.id if isinstance(self.id, str) else "the environment"
        try:
            env = self._maker()(**self.args)
            if not isinstance(env, gym.Env):
                raise EnvError(f"{name} must be a gymnasium.Env, got {type(env).__name__}")
            for wrapper in self.wrappers:
                env = _wrapped(env, **wrapper)
        except PoiseError:
            raise
        except (Exception, SystemExit) as error:
            reason = " ".join(str(error).split())
            if isinstance(error, gym.error.NameNotFound | gym.error.NamespaceNotFound):
                reason += _prefix_hint(name)
            raise EnvError(f"cannot make {name}: {type(error).__name__}: {reason}") from error
        for layer in layers(env)[1:]:
            _spare_options(layer)
        return env

    def _maker(self) -> Callable[..., Env]:
        if not isinstance(self.id, str):
            return self.id
        module_name, _, name = self.id.rpartition(":")
        module = import_user_module(module_name) if module_name else None
        if name not in gym.registry and callable(getattr(module, name, None)):
            return getattr(module, name)  # type: ignore[no-any-return]
        spec = find_spec(name)
        return lambda **args: gym.make(spec or name, disable_env_checker=True, **args)


def find_spec(name: str) -> EnvSpec | None:
    """An id's entry in Gymnasium's registry, once the games that Poise knows of are in it."""
    if name in gym.registry:
        return gym.registry[name]
    may_be_atari = re.fullmatch(r"\w+-v[04]", name) and importlib.util.find_spec("ale_py")
    if name.startswith("ALE/") or "NoFrameskip-" in name or may_be_atari:
        with needing_extra("atari", name):
            ale = importlib.import_module("ale_py")
        ale.ALEInterface.setLoggerMode(ale.LoggerMode.Error)
    elif name.startswith("MinAtar/") and "MinAtar/Breakout-v1" not in gym.registry:
        with needing_extra("minatar", name):
            importlib.import_module("minatar.gym").register_envs()
    return gym.registry.get(name)


def import_user_module(name: str) -> Any:
    """Import from the working folder too, as `python -m` would. `./bakery.py` will do."""
    folder = Path.cwd()
    if name.endswith(".py"):
        folder /= Path(name).parent
        name = Path(name).stem
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    return importlib.import_module(name)


def layers(env: Env) -> list[Env]:
    """The wrappers from the outside in, then the environment itself."""
    return [env, *layers(env.env)] if isinstance(env, gym.Wrapper) else [env]


def time_limit(env: Env) -> int | None:
    limited = (layer for layer in layers(env) if isinstance(layer, gym.wrappers.TimeLimit))
    return min((layer._max_episode_steps for layer in limited), default=None)


def _wrapped(env: Env, /, name: str, **arguments: Any) -> Env:
    module_name, _, name = name.rpartition(":")
    module = import_user_module(module_name) if module_name else gym.wrappers
    if not hasattr(module, name):
        hint = did_you_mean(name, dir(module))
        raise EnvError(f"{module.__name__} has no wrapper {name!r}{hint}")
    # Gymnasium's wrappers insist on tuples, which TOML and JSON lack.
    arguments = {key: tuple(v) if type(v) is list else v for key, v in arguments.items()}
    return getattr(module, name)(env, **arguments)  # type: ignore[no-any-return]


def _spare_options(layer: Env) -> None:
    """Every wrapper passes `options` on to `reset`, and many environments do not take it."""
    reset = layer.reset
    try:
        inspect.signature(reset).bind_partial(options=None)
    except TypeError:
        layer.reset = lambda seed=None, options=None: reset(seed=seed)  # type: ignore[method-assign,misc]


def _prefix_hint(name: str) -> str:
    if ":" in name:
        return ""
    family = re.split(r"[^a-z]", name.lower())[0]
    installed = [module.name for module in pkgutil.iter_modules()]
    likely = [module for module in installed if family in module.lower().split("_")]
    return f" If a module registers it, name that too, as in {[*likely, 'module'][0]}:{name}"
