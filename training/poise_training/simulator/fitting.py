"""Fit the settings that were left open to the budget, and to what random play shows."""

import numpy as np

from poise.environments.episodes import Played
from poise_training.settings import Fitted, Settings
from poise_training.simulator.probe import Simulator

_LONG_EPISODE = 30  # steps
_GENTLE_PACE = 8  # more updates on a few new steps would undo what was learnt


def fit(settings: Settings, simulator: Simulator, random: Played, retrains: bool = False) -> Fitted:
    steps = settings.steps
    length = random.steps / len(random.returns)
    five_episodes_each = int(np.clip(steps / length / 5, 1, 32))
    envs = settings.envs or (1 if simulator.is_exclusive else five_episodes_each)
    whole_episodes = int(min(max(1000, envs * length), steps / 10))  # to scale states by
    # Far from a rare reward, a wasted step costs less than the noise, and play goes in circles.
    is_sparse = length >= _LONG_EPISODE and np.mean(random.returns == 0) >= 0.5
    # One category teaches nothing of another, so exploring must last until each has been met.
    is_tabular = all(leaf.categorical for leaf in simulator.problem.states.leaves)
    return settings.fitted(
        **{"epsilon_fraction": 0.4} if is_tabular else {},
        envs=envs,
        warmup=whole_episodes,
        update_every=max(settings.pace(), _GENTLE_PACE) if retrains else settings.pace(),
        n_step=round(np.interp(length, (_LONG_EPISODE, 60), (2, 8))),  # more: quicker, but noisier
        action_gap=0.8 if is_sparse else 0,
        checkpoint_every=max(25_000, steps // 20),
    )
