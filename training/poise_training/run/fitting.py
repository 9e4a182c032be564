"""Fit the settings that were left open to the budget and to the length of an episode."""

from contextlib import closing
from typing import Any

import numpy as np

from poise.confidence import margin
from poise.errors import UsageError
from poise_training.settings import Settings
from poise_training.world.envs import Purpose, seed_for
from poise_training.world.evaluator import Evaluator, Score
from poise_training.world.problem import Problem


def fit(settings: Settings, problem: Problem) -> tuple[Settings, dict[str, Any]]:
    """The settings; and a note of a random policy's score, and of which ones were fitted."""
    _check_names("feature_names", settings.feature_names, len(problem.space.feature_names()))
    _check_names("action_names", settings.action_names, problem.actions["n"])
    random = _random_score(problem, settings)
    suiting = _suiting(settings, problem, random.steps / len(random.returns))
    fitted = {
        name: int(value) for name, value in suiting.items() if getattr(settings, name) is None
    }
    baseline = {"mean": random.mean, "margin": margin(random.returns)}
    return settings.but(**fitted), {"random": baseline, "fitted": [*fitted]}


def _random_score(problem: Problem, settings: Settings) -> Score:
    seeds, actions = (settings.seed, Purpose.BASELINE), problem.actions["n"]
    rng = np.random.default_rng(seed_for(*seeds))
    with closing(Evaluator(problem, None)) as evaluator:
        return evaluator.score(
            lambda states: rng.random((len(states), actions)),
            seeds,
            episodes=settings.final_episodes or 1000,
            budget=settings.steps / 50,
        )


def _suiting(settings: Settings, problem: Problem, length: float) -> dict[str, Any]:
    steps = settings.steps
    envs = settings.envs or int(np.clip(steps / length / 5, 1, 16))  # five episodes each, at least
    episodes = np.clip(steps / length / 10, 100, 2000)
    return {
        "envs": envs,
        "warmup": min(max(1000, envs * length), steps / 10),  # whole episodes, to scale states by
        "final_episodes": min(episodes, max(8, steps / length / 2)),
        "checkpoint_every": max(
            25_000, steps / 20, 4 * envs * max(length, min(problem.limit, 1000))
        ),
        "episode_limit": problem.limit,
    }


def _check_names(setting: str, names: list[str] | None, wanted: int) -> None:
    if names is not None and (len(names), len(set(names))) != (wanted, wanted):
        raise UsageError(f"{setting} must be {wanted} different names, got {names}")
