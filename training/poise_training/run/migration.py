"""Bring a checkpoint of an earlier format up to date."""

import math
from typing import Any

import orjson
import torch

from poise.policy.spaces import Json

_NO_LONGER_FITTED = {"episode_limit", "final_episodes"}


def from_format_1(old: Json) -> Json:
    """It holds no episodes under way, as every run of that format dropped them at a checkpoint."""
    policy, run = old["policy"], old["run"]
    outset, trainer = run["outset"], run["trainer"]
    reopened = dict.fromkeys(_NO_LONGER_FITTED & {*outset["fitted"]})
    metadata = orjson.loads(policy["metadata"])
    metadata["settings"] |= reopened
    return {
        "policy": policy
        | {
            "metadata": orjson.dumps(metadata).decode(),
            "steps": (metadata["evaluation"] or trainer["collector"])["steps"],
            "selection_mean": policy["merit"],
        },
        "run": {
            "settings": run["settings"] | reopened,
            "baseline": outset["random"] | {"best": math.inf},
            "fitted": [name for name in outset["fitted"] if name not in reopened],
            "seconds": trainer["seconds"],
            "trainer": _trainer(trainer, run["settings"]),
        },
    }


def _trainer(old: Json, settings: Json) -> Json:
    nothing = torch.zeros(0)  # an array that is left as it starts
    collector, judge, replay = old["collector"], old["judge"], old["replay"]
    returns = old["history"]["episodes"]["rows"][:, 1].tolist()
    streak = _streak(returns, settings["goal"]) if settings["goal_streak"] else 0
    start = {"weights": old["learner"]["average"], "steps": 0}
    return old | {
        "experience": collector
        | {
            "explorer": {"rng": collector["rng"], "held": nothing, "holds_left": nothing},
            "journal": {"seeds": nothing, "ages": nothing, "choices": nothing},
            "episodes": len(returns),
            "rewards": 0,  # its schedule of ε goes by neither of these
            "longest_episode": 0,
            "returns": nothing,
            "lengths": nothing,
            "view": None,
        },
        "replay": replay | {"actions": replay["actions"].unsqueeze(2), "open": nothing},
        "judge": judge
        | {
            "streak": streak,
            "goal_met": judge["confirmed"] or streak >= (settings["goal_streak"] or math.inf),
            "finalists": [_finalist(**finalist) for finalist in judge["finalists"]],
            "incumbent": start if old["pretrained"] else None,
        },
    }


def _finalist(weights: Any, steps: int, mean: float) -> Json:
    return {"weights": weights, "steps": steps, "selection_mean": mean}


def _streak(returns: list[float], goal: float) -> int:
    return next((i for i, total in enumerate(reversed(returns)) if total <= goal), len(returns))
