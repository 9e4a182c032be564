"""Which settings a search varies, and over what values."""

import json
from collections.abc import Collection
from typing import Any

from optuna import Trial

from poise.errors import UsageError
from poise_training.settings import Settings

Ranges = dict[str, Any]  # for each setting, a list of values, or a table with low, high and log
_OPEN_FRACTIONS = {"epsilon_decay", "epsilon_end", "epsilon_fraction", "update_every", "action_gap"}


def ranges(base: Settings, fixed: Collection[str], asked: Any) -> Ranges:
    """The default ranges, without the settings that the user fixed, and with those asked for."""
    if not isinstance(asked, dict):
        raise UsageError("search must be a table, with a range for each setting")
    rate, copies, width = base.learning_rate, base.target_every, base.hidden
    defaults = {
        "learning_rate": {"low": rate / 5, "high": min(1.0, rate * 2.5), "log": True},
        "target_every": {"low": max(1, copies // 4), "high": copies * 8, "log": True},
        "update_every": [base.pace() / 2, base.pace()],
        "hidden": [width, [2 * each for each in width]],
        "gamma": [0.98, 0.99, 0.995],
        "n_step": [1, 3, 5, 10],
        "cut_returns": [True, False],
        "epsilon_fraction": {"low": 0.05, "high": 0.5, "log": True},
        "epsilon_end": {"low": 0.005, "high": 0.1, "log": True},
        "explore_hold": [1, 50],
    }
    found = {name: values for name, values in defaults.items() if name not in fixed} | asked
    if not found:
        raise UsageError(
            "every setting is fixed; give ranges in the settings file's [search] table"
        )
    for name, values in found.items():
        for value in _extremes(name, values):
            Settings.parse(base.model_dump() | {name: value})
    return found


def draw(trial: Trial, searched: Ranges, base: Settings) -> dict[str, Any]:
    drawn = {}
    for name, values in searched.items():
        if isinstance(values, list):
            choices = [json.dumps(value) for value in values]  # Optuna stores no lists
            drawn[name] = json.loads(trial.suggest_categorical(name, choices))
            continue
        low, high, log = values["low"], values["high"], values.get("log", False)
        if isinstance(getattr(base, name), float) or name in _OPEN_FRACTIONS:
            drawn[name] = float(f"{trial.suggest_float(name, low, high, log=log):.3g}")
        else:
            drawn[name] = trial.suggest_int(name, int(low), int(high), log=log)
    return drawn


def _extremes(name: str, values: Any) -> list[Any]:
    match values:
        case [_, *_]:
            return list(values)
        case {"low": int() | float() as low, "high": int() | float() as high, **rest}:
            if low < high and rest.keys() <= {"log"} and (low > 0 or not rest.get("log")):
                return [low, high]
    raise UsageError(
        f"search.{name} must be a list of values, or a table such as "
        f"{{low = 0.1, high = 0.5, log = true}} with low below high; got {values!r}"
    )
