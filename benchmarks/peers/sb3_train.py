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
}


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
    model = dqn(
        "MlpPolicy", args.env, policy_kwargs={"net_arch": [256, 256]}, seed=args.seed, **settings
    )
    if args.export:
        export(model.learn(steps), args.export)
        return
    curve = Curve(lambda model: mean_return(model, args.env, 100), args.every or steps, args.goal)
    model.learn(steps, callback=curve)
    print(json.dumps(curve.points))


if __name__ == "__main__":
    main()
