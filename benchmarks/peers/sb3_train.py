"""Train Stable-Baselines3's or SBX's DQN with RL Zoo's settings, and print a JSON report.

The clock is the CPU's. It starts after the first update, which SBX compiles, and stops for a score.
"""

import argparse
import importlib
import json
import time

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack

import exact
from tasks import FIRST_EPISODE

# The values are those of hyperparams/dqn.yml in DLR-RM/rl-baselines3-zoo.
KEYS = (
    "steps learning_rate batch_size buffer_size learning_starts gamma target_update_interval "
    "train_freq gradient_steps exploration_fraction exploration_final_eps"
).split()
ZOO = {
    "CartPole-v1": (50_000, 2.3e-3, 64, 100_000, 1000, 0.99, 10, 256, 128, 0.16, 0.04),
    "ALE/Pong-v5": (3000, 1e-4, 32, 10_000, 1000, 0.99, 1000, 4, 1, 0.1, 0.01),  # cut short
    # RL Zoo has none for the bakery. These were the quickest of three that were tried.
    # Its eight copies make one update for eight steps.
    "bakery:Bakery-v0": (100_000, 1e-3, 256, 100_000, 1000, 0.9, 250, 1, 1, 0.1, 0.05),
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


class VectorCartPole(DummyVecEnv):
    """Gymnasium's own vector version, which Poise steps too. Here a copy restarts at once."""

    def __init__(self, copies):
        super().__init__([lambda: gym.make("CartPole-v1")] * copies)
        self.poles = gym.make_vec("CartPole-v1", copies, "vector_entry_point")

    def reset(self):
        return self.poles.reset(seed=self._seeds[0])[0]

    def step_wait(self):
        poles = self.poles
        states, rewards, terminated, truncated, _ = poles.step(self.actions)
        ended, infos = terminated | truncated, [{} for _ in states]
        for i in np.flatnonzero(ended):
            infos[i]["terminal_observation"] = states[i].copy()
            infos[i]["TimeLimit.truncated"] = not terminated[i]
            states[i] = poles.state[:, i] = poles.np_random.uniform(poles.low, poles.high, 4)
            poles.steps[i], poles.prev_done[i] = 0, False
        return states, rewards, ended, infos


def exact_return(model):
    def ask(states, masks):
        actions, _ = model.predict(np.array([*map(ScaledBakery.scale, states)]), deterministic=True)
        return np.minimum(actions, np.sum(masks, 1) - 1)

    return exact.solve("bakery:Bakery-v0", ask)


def make(dqn, env_id, copies=1, **settings):
    """The model, and a function that scores it."""
    if env_id.startswith("ALE/"):
        importlib.import_module("ale_py")
        env = VecFrameStack(make_atari_env(env_id, env_kwargs={"frameskip": 1}), 4)
        return dqn("CnnPolicy", env, **settings), lambda _model: 0
    if "Bakery" in env_id:
        settings = {"policy_kwargs": {"net_arch": [128, 128]}} | settings
        bakeries = make_vec_env(lambda: ScaledBakery(gym.make(env_id)), 8)
        return dqn("MlpPolicy", bakeries, **settings), exact_return
    settings = {"policy_kwargs": {"net_arch": [256, 256]}} | settings
    model = dqn("MlpPolicy", VectorCartPole(copies) if copies > 1 else env_id, **settings)
    return model, lambda model: mean_return(model, env_id, 100)


def mean_return(model, env_id, episodes):
    envs = gym.make_vec(env_id, episodes)
    states, _ = envs.reset(seed=FIRST_EPISODE)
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
        self.points, self.seconds, self.resumed = [], 0.0, None

    def _on_step(self):
        if self.resumed is None and self.model._n_updates:
            self.model.predict(self.model._last_obs, deterministic=True)  # compiled too
            self.resumed = time.process_time()
        if self.resumed is None or self.num_timesteps < (len(self.points) + 1) * self.every:
            return True
        self.seconds += time.process_time() - self.resumed
        self.points.append((self.seconds, self.num_timesteps, float(self.score(self.model))))
        self.resumed = time.process_time()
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
    parser.add_argument("--export", help="write an ONNX file here, at the end")
    args = parser.parse_args()

    torch.set_num_threads(1)
    settings = dict(zip(KEYS, ZOO[args.env], strict=True))
    settings |= args.settings
    steps = settings.pop("steps")
    dqn = importlib.import_module(args.library).DQN
    model, score = make(dqn, args.env, seed=args.seed, **settings)
    curve = Curve(score, args.every or steps, args.goal)
    model.learn(steps, callback=curve)
    if args.export:
        export(model, args.export)
    print(json.dumps(curve.points))


if __name__ == "__main__":
    main()
