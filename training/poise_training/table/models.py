"""Small models of a table, fitted to the episodes that are not held out."""

import math
from collections.abc import Callable, Iterator

import numpy as np
import torch

from poise.policy.spaces import Array
from poise_training import presets
from poise_training.agent.learner import Learner
from poise_training.agent.network import seeded_network
from poise_training.problem import Problem, Values
from poise_training.replay import Batch, Replay

# The same for every run and policy, so that a table always gives a policy the same figure.
SETTINGS = presets.resolve({"env": None, "seed": 0}, "table").but(
    muon=False, double=False, action_gap=0
)

_LEARNING_RATE = 5e-3
_UPDATES = 400, 2000  # the fewest and the most
_ROWS_AT_ONCE = 8192
_NUMBERS_AT_ONCE = 1 << 22


def typical_reward(replay: Replay) -> float:
    """As a simulator's: the root mean square, but rare rewards do not make it tiny."""
    rewards = replay.returns.ravel()
    return max(math.sqrt(np.square(rewards, dtype=float).mean()), float(np.abs(rewards).max()) / 10)


def behaviour(problem: Problem, replay: Replay) -> Callable[[Batch], Array]:
    """How likely whoever wrote the table was to do what they did."""
    learner = _small_learner(problem, replay)
    network, offsets = learner.network, problem.actions.offsets

    def log_likelihoods(batch: Batch) -> torch.Tensor:
        logits = network.forward(torch.from_numpy(batch.states))
        masks = None if batch.masks is None else torch.from_numpy(batch.masks)
        taken = torch.from_numpy(batch.actions + offsets)
        return network.head.branches.log_softmax_of(logits, masks, taken).sum(1)

    for batch, learning_rate in _lessons(replay):
        learner.optimizer.minimize(-log_likelihoods(batch).mean(), learning_rate)
    return lambda batch: log_likelihoods(batch).detach().exp().numpy()


def regression(problem: Problem, replay: Replay) -> Values:
    """What each action earned in the replay, with no bootstrap."""
    learner = _small_learner(problem, replay)
    for batch, learning_rate in _lessons(replay):
        learner.update(batch._replace(discounts=batch.discounts * 0), learning_rate)

    def values(inputs: Array) -> Array:
        with torch.no_grad():
            return learner.average.q_values(torch.from_numpy(inputs)).numpy()

    return values


def by_row(function: Callable[[Batch], Array], replay: Replay, rows: Array) -> Array:
    size = max(1, min(_ROWS_AT_ONCE, _NUMBERS_AT_ONCE // replay.states.frames[0].size))
    parts = np.array_split(rows, 1 + len(rows) // (size + 1))
    return np.concatenate([function(replay.batch(part)) for part in parts])


def _small_learner(problem: Problem, replay: Replay) -> Learner:
    learner = Learner(seeded_network(problem, SETTINGS), SETTINGS, torch.device("cpu"))
    learner.calibrate(replay.visited(10**6), typical_reward(replay) or 1)
    return learner


def _lessons(replay: Replay) -> Iterator[tuple[Batch, float]]:
    """Ten passes, or fewer over a large table, with a falling learning rate."""
    passes = 10 * np.count_nonzero(replay.spans) // SETTINGS.batch_size
    count = int(np.clip(passes, *_UPDATES))
    for done in range(count):
        yield replay.sample(SETTINGS.batch_size), _LEARNING_RATE * (1 - done / count)
