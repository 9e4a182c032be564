"""Time adding 16 transitions to a full replay, and sampling 256: replay.py poise|peers.

A prioritised sample includes setting the batch's new priorities.
"""

import json
import sys
import timeit

import gymnasium as gym
import numpy as np

ENVS, BATCH, RNG = 16, 256, np.random.default_rng(0)
STATES, ERRORS = RNG.random((ENVS, 8), np.float32), RNG.random(BATCH)
ACTIONS, REWARDS, NO, YES = (
    np.zeros(ENVS, int),
    np.ones(ENVS),
    np.zeros(ENVS, bool),
    np.ones(ENVS, bool),
)


def poise(size, prioritised):
    from poise_training.replay import Prioritized, Replay, States, Transitions, Uniform

    sampler = Prioritized(RNG, size, 0.6, 0.4) if prioritised else Uniform(RNG)
    replay = Replay(States(size // ENVS, ENVS, (8,), np.float32), sampler, 0.99)
    return (
        lambda: replay.add(Transitions(ACTIONS[:, None], REWARDS, NO, STATES, None, YES, YES)),
        lambda: sampler.update(replay.sample(BATCH).slots, ERRORS),
    )


def stable_baselines(size, prioritised):
    from stable_baselines3.common.buffers import ReplayBuffer

    if prioritised:
        return None
    replay = ReplayBuffer(size, gym.spaces.Box(0, 1, (8,)), gym.spaces.Discrete(4), "cpu", ENVS)
    infos = [{}] * ENVS
    return lambda: replay.add(STATES, STATES, ACTIONS, REWARDS, NO, infos), lambda: replay.sample(
        BATCH
    )


def tianshou(size, prioritised):
    from tianshou import data

    step = data.Batch(
        obs=STATES, obs_next=STATES, act=ACTIONS, rew=REWARDS, terminated=NO, truncated=NO
    )
    if not prioritised:
        replay = data.VectorReplayBuffer(size, ENVS)
        return lambda: replay.add(step), lambda: replay.sample(BATCH)
    replay = data.PrioritizedVectorReplayBuffer(size, ENVS, alpha=0.6, beta=0.4)
    return lambda: replay.add(step), lambda: replay.update_weight(replay.sample(BATCH)[1], ERRORS)


def measure(make):
    for size in (10_000, 1_000_000):
        for kind in ("uniform", "prioritised"):
            if made := make(size, kind == "prioritised"):
                add, sample = made
                timeit.timeit(add, number=size // ENVS)
                sample()
                times = timeit.repeat(lambda: (add(), sample()), number=500, repeat=7)  # noqa: B023
                yield f"{kind}, {size:,}", [seconds / 500 * 1e6 for seconds in times]


makers = {
    "poise": {"Poise": poise},
    "peers": {"Stable-Baselines3": stable_baselines, "Tianshou": tianshou},
}
print(json.dumps({name: dict(measure(make)) for name, make in makers[sys.argv[1]].items()}))
