"""Named sets of settings, one TOML file each, and how a run's settings are layered on them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from poise.environments.recipe import find_spec
from poise.errors import UsageError, did_you_mean
from poise.files import merge, read_toml
from poise_training.settings import NETWORK, Settings

PRESETS = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}

_GAMES_WITHOUT_NOOP = {"backgammon", "video_checkers"}
_RETRAINING = {"epsilon_start": 0.2, "coarse_fraction": 0}


def resolve(
    chosen: Mapping[str, Any], preset: str | None = None, earlier: Mapping[str, Any] | None = None
) -> Settings:
    """The defaults, then a preset or an earlier run's settings, then what the user chose."""
    env = chosen.get("env", (earlier or {}).get("env", Settings().env))
    if earlier and "env" in earlier and earlier["env"] == env and preset is None:
        base = dict(earlier)
    elif preset is None:
        base = _fitting(_preset_for(env), env, chosen)
    else:
        base = _fitting(preset, env, chosen)
    if preset is None and any(base.get(k, {}) != chosen[k] for k in _changes_to_env(chosen)):
        # What a good return is holds only for the environment as it was.
        base |= {"goal": None, "best_reward": None}
    if chosen.get("wrappers", base.get("wrappers")) != base.get("wrappers"):
        base |= {"feature_names": None, "action_names": None}
    if earlier:
        base |= {key: earlier[key] for key in NETWORK} | _RETRAINING
    settings = Settings.parse(merge(base, chosen))
    if settings.goal is None and chosen.get("goal_streak") not in (None, "none"):
        raise UsageError("goal_streak counts episodes over the goal, so it needs a goal")
    return settings


def _changes_to_env(chosen: Mapping[str, Any]) -> list[str]:
    return [key for key in ("env_args", "wrappers") if chosen.get(key)]


def _preset_for(env: Any) -> str:
    if str(env) in PRESETS:
        return str(env)
    if _atari_game(env):
        return "atari"
    return "minatar" if str(env).startswith("MinAtar/") else "none"


def _fitting(preset: str, env: Any, chosen: Mapping[str, Any]) -> dict[str, Any]:
    """Atari's preprocessing needs a screen, and an action that does nothing."""
    settings = load(preset)
    if preset == "atari":
        arguments = chosen.get("env_args")
        if isinstance(arguments, dict) and arguments.get("obs_type") == "ram":
            del settings["env_args"], settings["wrappers"]
        elif _atari_game(env) in _GAMES_WITHOUT_NOOP:
            settings["wrappers"][0]["noop_max"] = 0
    return settings


def _atari_game(env: Any) -> str | None:
    spec = find_spec(str(env).removeprefix("ale_py:"))
    is_atari = spec and str(spec.entry_point).startswith("ale_py.")
    return spec.kwargs["game"] if spec and is_atari else None


def load(name: str) -> dict[str, Any]:
    if name == "none":
        return {}
    if name not in PRESETS:
        raise UsageError(
            f"there is no preset {name!r}{did_you_mean(name, PRESETS)}; "
            f"the presets are {', '.join(PRESETS)} and none"
        )
    return read_toml(PRESETS[name])
