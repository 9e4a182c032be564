"""Named sets of settings, one TOML file each, and how a run's settings are layered on them."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from poise.errors import UsageError, did_you_mean
from poise.files import read_toml
from poise_training.settings import NETWORK, Settings

PRESETS = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}

_FAMILIES = {r"ALE/(?!.*-ram-).*|.*NoFrameskip-v\d": "atari", r"MinAtar/.*": "minatar"}
_RETRAINING_EPSILON = 0.2


def resolve(
    chosen: Mapping[str, Any], preset: str | None = None, earlier: Mapping[str, Any] | None = None
) -> Settings:
    """The defaults, then a preset or an earlier run's settings, then what the user chose."""
    env = chosen.get("env", (earlier or Settings().model_dump())["env"])
    if earlier and earlier["env"] == env and preset is None:
        base = dict(earlier)
    elif preset is None:
        base = load(_preset_for(env))
    else:
        base = load(preset)
    if preset is None and any(base.get(k, {}) != chosen[k] for k in _changes_to_env(chosen)):
        # What a good return is holds only for the environment as it was.
        base |= {"goal": None, "best_reward": None}
    if chosen.get("wrappers", base.get("wrappers")) != base.get("wrappers"):
        base |= {"feature_names": None, "action_names": None}
    if earlier:
        base |= {key: earlier[key] for key in NETWORK} | {"epsilon_start": _RETRAINING_EPSILON}
    settings = Settings.parse(merge(base, chosen))
    if settings.goal is None and chosen.get("goal_streak") not in (None, "none"):
        raise UsageError("goal_streak counts episodes over the goal, so it needs a goal")
    return settings


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Tables, such as `env_args`, are merged key by key."""
    merged = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = merge(base[key], value) if both_tables else value
    return merged


def _changes_to_env(chosen: Mapping[str, Any]) -> list[str]:
    return [key for key in ("env_args", "wrappers") if chosen.get(key)]


def _preset_for(env: Any) -> str:
    name = str(env).rpartition(":")[2] if str(env).startswith("ale_py:") else str(env)
    families = (preset for pattern, preset in _FAMILIES.items() if re.fullmatch(pattern, name))
    return name if name in PRESETS else next(families, "none")


def load(name: str) -> dict[str, Any]:
    if name == "none":
        return {}
    if name not in PRESETS:
        raise UsageError(
            f"there is no preset {name!r}{did_you_mean(name, PRESETS)}; "
            f"the presets are {', '.join(PRESETS)} and none"
        )
    return read_toml(PRESETS[name])
