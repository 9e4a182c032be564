"""The environment that a policy is played in: its own, with what `--env` changes."""

import difflib
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym

from poise.environments.recipe import Recipe
from poise.errors import EnvError, UsageError
from poise.files import merge, read_toml
from poise.policy.metadata import Metadata
from poise.policy.spaces import Json

_KINDS: Json = {"env": str, "env_args": dict, "wrappers": list, "episode_limit": int}
_ASK_FOR_CONFIG = "pass the run's config.toml as --env"


class Setup(NamedTuple):
    recipe: Recipe
    episode_limit: int | None


def setup_for(policy: Metadata, chosen: str | None) -> Setup:
    """Metadata is data: only `chosen`, an id or a settings file, may name a module to import."""
    stored = policy.env or {"id": None, "args": {}, "wrappers": []}
    changes: Json = {"env": chosen} if chosen else {}
    if chosen and chosen.endswith(".toml"):
        changes = _read(Path(chosen))

    name = changes.get("env") or _trusted_id(stored["id"])
    is_same = name.rpartition(":")[2] == (stored["id"] or "").rpartition(":")[2]
    args = merge(stored["args"] if is_same else {}, changes.get("env_args", {}))
    if "wrappers" in changes:
        wrappers = _keeping(stored["wrappers"], changes["wrappers"])
    else:
        wrappers = _trusted_wrappers(stored["wrappers"])
    for table in (args, *wrappers):
        if withheld := [key for key, value in table.items() if _has_gap(value)]:
            raise EnvError(
                f"the policy file leaves out the value of {withheld[0]!r}, as it could be a "
                f"secret; {_ASK_FOR_CONFIG}"
            )
    limit = changes.get("episode_limit", _stored_limit(policy))
    return Setup(Recipe(name, args, wrappers), limit)


def _read(path: Path) -> Json:
    """The settings in a file that say what is played. The others are training's."""
    table = read_toml(path)
    for key in table.keys() - {*_KINDS, "envs"}:
        if meant := difflib.get_close_matches(key.lower(), _KINDS, 1, 0.8):
            raise UsageError(f"{path} has no setting {key!r} (did you mean {meant[0]!r}?)")
    changes = {key: None if table[key] == "none" else table[key] for key in _KINDS.keys() & table}
    for key, value in changes.items():
        if key == "episode_limit" and isinstance(value, float) and value.is_integer():
            changes[key] = value = int(value)
        if not _is_valid(key, value):
            raise UsageError(f"{path} has {key} = {value!r}, which is not what that setting takes")
    return changes


def _is_valid(key: str, value: Any) -> bool:
    if type(value) is not _KINDS[key]:
        return value is None and key in ("env", "episode_limit")
    if key == "wrappers":
        return all(isinstance(each, dict) and isinstance(each.get("name"), str) for each in value)
    return key != "episode_limit" or value > 0


def _trusted_id(stored: str | None) -> str:
    if stored is None:
        raise EnvError("the policy names no environment; give one with --env")
    if ":" in stored:
        raise EnvError(
            f"a policy may not choose a module to import; if you trust it, add --env {stored!r}"
        )
    return stored


def _trusted_wrappers(stored: list[Json]) -> list[Json]:
    for name in (wrapper["name"] for wrapper in stored):
        home = getattr(getattr(gym.wrappers, name, None), "__module__", "")
        if not home.startswith("gymnasium.wrappers.") or home.endswith(".rendering"):
            raise EnvError(
                f"a policy may not choose the wrapper {name!r}; if you trust it, {_ASK_FOR_CONFIG}"
            )
    return stored


def _keeping(stored: list[Json], chosen: list[Json]) -> list[Json]:
    """Without one of its wrappers, a policy would misread the states."""
    kept = {"TimeLimit", *(wrapper["name"] for wrapper in chosen)}
    if dropped := [wrapper["name"] for wrapper in stored if wrapper["name"] not in kept]:
        raise EnvError(
            f"the policy was trained behind {dropped[0]}, and the file's wrappers lack it; "
            "list it there, or leave `wrappers` out"
        )
    return chosen


def _has_gap(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(_has_gap, value.values()))
    return any(map(_has_gap, value)) if isinstance(value, list) else value is None


def _stored_limit(policy: Metadata) -> int | None:
    """Where none was chosen, format 1 holds a guess: the time limit, or at least 1,000."""
    limit: int | None = policy.settings.get("episode_limit")
    return None if policy.format == 1 and limit and limit >= 1000 else limit
