"""Fit the settings that were left open to the budget and to the length of an episode."""

from contextlib import closing

import numpy as np

from poise.errors import UsageError
from poise_training.settings import Settings
from poise_training.world.envs import Purpose, seed_for
from poise_training.world.evaluator import Evaluator, Score
from poise_training.world.problem import Problem


def random_score(problem: Problem, settings: Settings) -> Score:
    seeds, actions = (settings.seed, Purpose.BASELINE), problem.actions["n"]
    rng = np.random.default_rng(seed_for(*seeds))
    with closing(Evaluator(problem, None)) as evaluator:
        return evaluator.score(
            lambda states: rng.random((len(states), actions)),
            seeds,
            episodes=settings.final_episodes or 1000,
            budget=settings.steps / 50,
        )


def fit(settings: Settings, problem: Problem, random: Score) -> Settings:
    _check_names("feature_names", settings.feature_names, len(problem.space.feature_names()))
    _check_names("action_names", settings.action_names, problem.actions["n"])
    steps, length = settings.steps, random.steps / len(random.returns)
    envs = settings.envs or int(np.clip(steps / length / 5, 1, 16))  # five episodes each, at least
    episodes = np.clip(steps / length / 10, 100, 2000)
    fitted = {
        "envs": envs,
        "warmup": min(max(1000, envs * length), steps / 10),  # whole episodes, to scale states by
        "final_episodes": min(episodes, max(8, steps / length / 2)),
        "checkpoint_every": max(
            25_000, steps / 20, 4 * envs * max(length, min(problem.limit, 1000))
        ),
        "episode_limit": problem.limit,
    }
    return settings.but(**{k: int(v) for k, v in fitted.items() if getattr(settings, k) is None})


def _check_names(setting: str, names: list[str] | None, wanted: int) -> None:
    if names is not None and (len(names), len(set(names))) != (wanted, wanted):
        raise UsageError(f"{setting} must be {wanted} different names, got {names}")
