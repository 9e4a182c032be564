"""Train Stable-Baselines3's SAC or PPO, and print its (seconds, steps, score) as JSON.

Every score is of the episodes with seeds from 0, as in `poise play`.
The clock is the CPU's, and stops for a score.
"""

import argparse
import json
import time

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("algorithm", choices=["SAC", "PPO"])
parser.add_argument("env")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--steps", type=int, default=10**9)
parser.add_argument("--seconds", type=float, default=np.inf)
parser.add_argument("--every", type=int, default=10**9, help="steps between scores")
parser.add_argument("--episodes", type=int, default=100)
args = parser.parse_args()


def score(model):
    envs = gym.make_vec(args.env, args.episodes, "sync")
    states, _ = envs.reset(seed=0)
    returns, playing = np.zeros(args.episodes), np.ones(args.episodes, bool)
    scaling = model.get_vec_normalize_env()
    while playing.any():
        seen = scaling.normalize_obs(states) if scaling else states
        actions, _ = model.predict(seen, deterministic=True)
        states, rewards, terminated, truncated, _ = envs.step(actions)
        returns += rewards * playing
        playing &= ~(terminated | truncated)
    return float(returns.mean())


class Clock(BaseCallback):
    def _on_training_start(self):
        self.points, self.started = [], time.process_time()

    def _on_step(self):
        seconds = time.process_time() - self.started
        is_over = seconds >= args.seconds or self.num_timesteps >= args.steps
        if is_over or self.num_timesteps % args.every == 0:
            self.points.append((seconds, self.num_timesteps, score(self.model)))
            self.started = time.process_time() - seconds
        return not is_over


torch.set_num_threads(1)
if args.algorithm == "SAC":  # RL Zoo's only change for Pendulum is this learning rate
    model = SAC("MlpPolicy", gym.make(args.env), learning_rate=1e-3, seed=args.seed)
else:
    copies = make_vec_env(lambda: gym.make(args.env), 8, seed=args.seed)
    model = PPO("MlpPolicy", VecNormalize(copies), n_steps=256, seed=args.seed)
model.learn(args.steps, callback=(clock := Clock()))
print(json.dumps(clock.points))
