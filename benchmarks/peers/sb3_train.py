"""Train Stable-Baselines3's or SBX's DQN with RL Zoo's settings, and print a JSON report.

The clock stops while the policy is scored, so a peer is never charged for evaluation.
"""

import argparse
import importlib
import json
import time

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.vec_env import VecFrameStack

import exact

# The values are those of hyperparams/dqn.yml in DLR-RM/rl-baselines3-zoo.
KEYS = (
    "steps learning_rate batch_size buffer_size learning_starts gamma target_update_interval "
    "train_freq gradient_steps exploration_fraction exploration_final_eps"
).split()
ZOO = {
    "CartPole-v1": (50_000, 2.3e-3, 64, 100_000, 1000, 0.99, 10, 256, 128, 0.16, 0.04),
    "MountainCar-v0": (120_000, 4e-3, 128, 10_000, 1000, 0.98, 600, 16, 8, 0.2, 0.07),
    "Acrobot-v1": (100_000, 6.3e-4, 128, 50_000, 0, 0.99, 250, 4, -1, 0.12, 0.1),
    "LunarLander-v3": (100_000, 6.3e-4, 128, 50_000, 0, 0.99, 250, 4, -1, 0.12, 0.1),
    "ALE/Pong-v5": (3000, 1e-4, 32, 10_000, 1000, 0.99, 1000, 4, 1, 0.1, 0.01),  # cut short
    # RL Zoo has none for the bakery. These were the quickest of three that were tried.
    "bakery:Bakery-v0": (100_000, 1e-3, 256, 100_000, 1000, 0.9, 250, 8, 1, 0.1, 0.05),
}


class ScaledBakery(gym.Wrapper):
    """States and rewards near 1, a one-hot weekday, and actions cut to the most allowed."""

    observation_space = gym.spaces.Box(-9, 9, (10,))

    def reset(self, **arguments):
        state, info = self.env.reset(**arguments)
        self.most = info["action_mask"].sum() - 1
        return self.scale(state), {}

    def step(self, action):
        state, reward, terminated, truncated, info = self.env.step(min(action, self.most))
        self.most = info["action_mask"].sum() - 1
        return self.scale(state), reward / 30_000, terminated, truncated, {}

    @staticmethod
    def scale(state):
        row = np.zeros(10, np.float32)
        row[:3] = np.hstack([state["cost"], state["days_left"], state["stock"]])
        row[:3] = (row[:3] - (130, 14, 50)) / (35, 8, 50)
        row[3 + state["weekday"]] = 1
        return row


def exact_return(model):
    def ask(states, masks):
        actions, _ = model.predict(np.array([*map(ScaledBakery.scale, states)]), deterministic=True)
        return np.minimum(actions, np.sum(masks, 1) - 1)

    return exact.solve("bakery:Bakery-v0", ask)


def make(dqn, env_id, **settings):
    """The model, and a function that scores it."""
    if env_id.startswith("ALE/"):
        importlib.import_module("ale_py")
        env = VecFrameStack(make_atari_env(env_id, env_kwargs={"frameskip": 1}), 4)
        return dqn("CnnPolicy", env, **settings), lambda _model: 0
    if "Bakery" in env_id:
        settings = {"policy_kwargs": {"net_arch": [128, 128]}} | settings
        return dqn("MlpPolicy", ScaledBakery(gym.make(env_id)), **settings), exact_return
    model = dqn("MlpPolicy", env_id, policy_kwargs={"net_arch": [256, 256]}, **settings)
    return model, lambda model: mean_return(model, env_id, 100)


def mean_return(model, env_id, episodes):
    envs = gym.make_vec(env_id, episodes)
    states, _ = envs.reset(seed=10**6)
    returns, playing = np.zeros(episodes), np.ones(episodes, bool)
    while playing.any():
        actions, _ = model.predict(states, deterministic=True)
        states, rewards, terminated, truncated, _ = envs.step(actions)
        returns += rewards * playing
        playing &= ~(terminated | truncated)
    return returns.mean()


class Curve(BaseCallback):
    """Notes (seconds, steps, score) every so many steps, and stops at the goal."""

    def __init__(self, score, every, goal):
        super().__init__()
        self.score, self.every, self.goal = score, every, goal
        self.points, self.seconds = [], 0.0

    def _on_training_start(self):
        self.resumed = time.perf_counter()

    def _on_step(self):
        if self.num_timesteps % self.every:
            return True
        self.seconds += time.perf_counter() - self.resumed
        self.points.append((self.seconds, self.num_timesteps, float(self.score(self.model))))
        self.resumed = time.perf_counter()
        return self.points[-1][2] < self.goal


def export(model, path):
    """The recipe in Stable-Baselines3's guide, applied to the Q-network."""
    example = torch.zeros(1, *model.observation_space.shape)
    torch.onnx.export(model.q_net, (example,), path, input_names=["state"], verbose=False)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("env", choices=ZOO)
    parser.add_argument("settings", nargs="?", type=json.loads, default={}, help="changes, as JSON")
    parser.add_argument("--library", default="stable_baselines3")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--goal", type=float, default=np.inf)
    parser.add_argument("--every", type=int, help="steps between scores; default: at the end")
    parser.add_argument("--export", help="write an ONNX file here, and score nothing")
    args = parser.parse_args()

    torch.set_num_threads(1)
    settings = dict(zip(KEYS, ZOO[args.env], strict=True))
    steps = settings.pop("steps")
    dqn = importlib.import_module(args.library).DQN
    model, score = make(dqn, args.env, seed=args.seed, **settings | args.settings)
    if args.export:
        export(model.learn(steps), args.export)
        return
    curve = Curve(score, args.every or steps, args.goal)
    model.learn(steps, callback=curve)
    print(json.dumps(curve.points))


if __name__ == "__main__":
    main()
