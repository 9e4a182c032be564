"""Small models of a table, fitted to the episodes that are not held out."""

import math
from collections.abc import Callable, Iterator

import numpy as np
import torch

from poise.policy.spaces import Array
from poise_training.agent.learner import Learner
from poise_training.agent.network import seeded_network
from poise_training.problem import Problem, Values
from poise_training.replay import Batch, Replay
from poise_training.settings import Settings

Rule = Callable[[Array, Array | None], Array]  # from inputs and masks to choices

_SMALL = {"hidden": [64, 64], "muon": False, "quantiles": 1, "action_gap": 0, "double": False}
_LEARNING_RATE = 5e-3
_UPDATES = 400, 2000  # the fewest and the most
_ROWS_AT_ONCE = 8192


def typical_reward(replay: Replay) -> float:
    """As a simulator's: the root mean square, but rare rewards do not make it tiny."""
    rewards = replay.returns.ravel()
    return max(math.sqrt(np.square(rewards).mean(dtype=float)), float(np.abs(rewards).max()) / 10)


def behaviour(problem: Problem, replay: Replay, settings: Settings, rows: Array) -> Array:
    """For these rows, how likely whoever wrote the table was to do what they did."""
    learner = _small_learner(problem, replay, settings)
    network, offsets = learner.network, problem.actions.offsets

    def log_likelihoods(batch: Batch) -> torch.Tensor:
        logits = network.forward(torch.from_numpy(batch.states))
        masks = None if batch.masks is None else torch.from_numpy(batch.masks)
        taken = torch.from_numpy(batch.actions + offsets)
        return network.head.branches.log_softmax_of(logits, masks, taken).sum(1)

    for batch, learning_rate in _lessons(replay, settings):
        learner.optimizer.minimize(-log_likelihoods(batch).mean(), learning_rate)
    with torch.no_grad():
        parts = [log_likelihoods(replay.batch(part)).exp().numpy() for part in in_parts(rows)]
    return np.concatenate(parts)


def critic(problem: Problem, replay: Replay, settings: Settings, rule: Rule) -> Values:
    """The rule's own Q-values, by fitted Q evaluation (Le et al., arXiv 1903.08738)."""
    learner = _small_learner(problem, replay, settings.but(target_every=5))
    for batch, learning_rate in _lessons(replay, settings):
        only = None
        if batch.discounts.any():  # a mask that allows only the rule's action makes the target its
            columns = rule(batch.next_states, batch.next_masks) + problem.actions.offsets
            only = np.zeros((len(columns), problem.actions.width), bool)
            np.put_along_axis(only, columns, True, axis=1)
        learner.update(batch._replace(masks=None, next_masks=only), learning_rate)

    def values(inputs: Array) -> Array:
        with torch.no_grad():
            return learner.average.q_values(torch.from_numpy(inputs)).numpy()

    return values


def in_parts(rows: Array) -> list[Array]:
    return np.array_split(rows, 1 + len(rows) // _ROWS_AT_ONCE)


def _small_learner(problem: Problem, replay: Replay, settings: Settings) -> Learner:
    settings = settings.but(**_SMALL)
    learner = Learner(seeded_network(problem, settings), settings, torch.device("cpu"))
    learner.calibrate(replay.visited(10**6), typical_reward(replay) or 1)
    return learner


def _lessons(replay: Replay, settings: Settings) -> Iterator[tuple[Batch, float]]:
    """Ten passes, or fewer over a large table, with a falling learning rate."""
    passes = 10 * np.count_nonzero(replay.spans) // settings.batch_size
    count = int(np.clip(passes, *_UPDATES))
    for done in range(count):
        yield replay.sample(settings.batch_size), _LEARNING_RATE * (1 - done / count)
