"""Fit the settings that were left open to the budget and to the length of an episode."""

import numpy as np

from poise.environments.episodes import Played
from poise_training.settings import Fitted, Settings
from poise_training.simulator.probe import Simulator


def fit(settings: Settings, simulator: Simulator, random: Played) -> Fitted:
    steps = settings.steps
    length = random.steps / len(random.returns)
    five_episodes_each = int(np.clip(steps / length / 5, 1, 16))
    envs = settings.envs or (1 if simulator.is_exclusive else five_episodes_each)
    whole_episodes = int(min(max(1000, envs * length), steps / 10))  # to scale states by
    return settings.fitted(
        envs=envs, warmup=whole_episodes, checkpoint_every=max(25_000, steps // 20)
    )
