"""Train Stable-Baselines3 on a task of the suite, and print each seed's (seconds, steps, score).

The clock is the CPU's. It starts once the model is built, and stops for a score.
"""

import argparse
import json
import time

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from tasks import FIRST_EPISODE, SUITE

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("algorithm", choices=["PPO", "DQN", "SAC"])
parser.add_argument("task", choices=SUITE)
parser.add_argument("seeds", type=int, nargs="+")
args = parser.parse_args()
task = SUITE[args.task]
is_minigrid = "MiniGrid" in task.env


def make():
    env = gym.make(task.env, **task.args or {})
    if is_minigrid:  # its mission is a text
        env = gym.wrappers.FilterObservation(env, ["image", "direction"])
    return gym.wrappers.FlattenObservation(env)


def model_for(seed):
    if args.algorithm == "SAC":  # with RL Zoo's learning rate for Pendulum
        return SAC("MlpPolicy", make(), learning_rate=1e-3, seed=seed)
    copies = VecNormalize(make_vec_env(make, 8, seed=seed))
    if args.algorithm == "PPO":
        return PPO("MlpPolicy", copies, n_steps=256, seed=seed)
    # As tuned for the bakery. In so short a time, RL Zoo's settings take a tenth of the steps.
    tuned = {"learning_rate": 1e-3, "batch_size": 256, "target_update_interval": 250}
    tuned |= {"train_freq": 1, "buffer_size": 100_000, "policy_kwargs": {"net_arch": [128, 128]}}
    return DQN("MlpPolicy", copies, seed=seed, **tuned)


def score(model):
    """As in RL Zoo, PPO samples its actions in MiniGrid, where its likeliest ones get stuck."""
    is_greedy = not (is_minigrid and args.algorithm == "PPO")
    scaling = model.get_vec_normalize_env()
    playing = {env: env.reset(seed=FIRST_EPISODE + i)[0] for i, env in enumerate(judges)}
    total = 0
    while playing:
        states = np.array([*playing.values()])
        seen = scaling.normalize_obs(states) if scaling else states
        actions, _ = model.predict(seen, deterministic=is_greedy)
        for env, action in zip([*playing], actions, strict=True):
            playing[env], reward, terminated, truncated, _ = env.step(action)
            total += float(reward)
            if terminated or truncated:
                del playing[env]
    return total / task.episodes


class Clock(BaseCallback):
    def _on_training_start(self):
        self.points, self.started = [], time.process_time()
        if args.algorithm == "DQN":  # it knows no budget of steps, so ε falls with the time
            self.model.exploration_schedule = lambda _: max(0.05, 1 - 5 * self.spent())

    def spent(self):
        return (time.process_time() - self.started) / task.seconds

    def _on_step(self):
        if (spent := self.spent()) >= task.moments[len(self.points)]:
            self.points.append((spent * task.seconds, self.num_timesteps, score(self.model)))
            self.started = time.process_time() - spent * task.seconds
        return len(self.points) < len(task.moments)


def curve(seed):
    model_for(seed).learn(10**9, callback=(clock := Clock()))
    return clock.points


torch.set_num_threads(1)
judges = [make() for _ in range(task.episodes)]
print(json.dumps([curve(seed) for seed in args.seeds]))
