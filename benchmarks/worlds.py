"""Worlds whose truth is known, made by crossing what makes statistics go wrong.

In all of them, action 1 is a lure: it earns 0.2 more, and costs as much. With an `effect`, it costs
that much less where x is positive, and that much more elsewhere.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from blind_worlds import DAY, MINUTE, Episode, Trial
from logs import Log

FACTORS = {
    "length": (1, 5, 30, 300),
    "costs": ("at once", "late"),
    "rewards": ("normal", "0 or 1", "rare and heavy"),
    "units": ("independent", "groups"),
    "level": ("steady", "seasonal", "drifting"),
    "arrival": ("on time", "late", "only when not 0"),
    "probabilities": ("given", "absent", "changing"),
}

DAYS, LURE, GROUP = 28, 0.2, 8


class World(NamedTuple):
    length: int
    costs: str
    rewards: str
    units: str
    level: str
    arrival: str
    probabilities: str

    @classmethod
    def drawn(cls, seed):
        rng = np.random.default_rng([seed, 7])
        return cls(*(levels[rng.integers(len(levels))] for levels in FACTORS.values()))

    def population(self, rng, episodes):
        """Each episode's start, its group, and the level of its rewards."""
        starts = np.sort(rng.uniform(0, DAYS * DAY, episodes))
        groups = np.arange(episodes)
        if self.units == "groups":
            groups = rng.integers(episodes // GROUP, size=episodes)
        levels = {
            "steady": 1,
            "seasonal": np.where(starts // DAY % 7 > 4, 1.5, 0.8),
            "drifting": 0.5 + starts / (DAYS * DAY),
        }
        habits = rng.uniform(0.3, 1.7, episodes)[groups]
        return starts, groups, habits * levels[self.level]

    def outcomes(self, rng, levels, actions, effects):
        """What each step earns at once, and what each episode is charged at its end."""
        earned, cost = 0.25 * levels[:, None] + LURE * actions, (LURE - effects) * actions
        if self.costs == "at once":
            return self._noisy(rng, earned - cost), np.zeros(len(actions))
        return self._noisy(rng, earned), self._noisy(rng, cost).sum(1)

    def _noisy(self, rng, means):
        if self.rewards == "normal":
            return means + rng.normal(0, 0.3, means.shape)
        if self.rewards == "0 or 1":
            return np.sign(means) * (rng.random(means.shape) < abs(means))
        sizes = rng.lognormal(-0.5, 1, means.shape) / 0.03
        return means * sizes * (rng.random(means.shape) < 0.03)


def table(world, seed, better):
    """Where rewards are late, the table is cut while episodes are under way."""
    rng, effect = np.random.default_rng([seed, 8]), 0.2 * better
    episodes = {1: 6000, 5: 6000, 30: 400, 300: 60}[world.length]
    starts, groups, levels = world.population(rng, episodes)
    shape = episodes, world.length
    x, draws = rng.normal(size=shape).round(2)[groups], rng.random(shape)[groups]
    chances = 0.5 - 0.2 * np.tanh(x)
    if world.probabilities == "changing":
        chances = np.broadcast_to(0.15 + 0.7 * starts[:, None] / (DAYS * DAY), shape)
    actions = 1 * (draws < chances)
    rewards, charged = world.outcomes(rng, levels, actions, effect * np.sign(x))
    rewards[:, -1] -= charged
    episode, step = np.indices(shape)
    columns = {"episode": episode, "time": starts[:, None] + step * 10 * MINUTE, "x": x}
    columns |= {"step_number": step, "used": actions.cumsum(1) - actions, "action": actions}
    columns |= {"reward": rewards, "done": step == world.length - 1}
    if world.probabilities == "given" or (world.probabilities == "changing" and seed % 4 < 2):
        columns["probability"] = np.where(actions, chances, 1 - chances)
    if world.units == "groups":
        columns["group"] = groups[episode]
    frame = pd.DataFrame({name: column.ravel() for name, column in columns.items()})

    def truth(ask):
        """Only what depends on the policy."""
        count = 30_000 // world.length
        used, total = np.zeros(count, int), 0
        for now in range(world.length):
            states = pd.DataFrame({"x": rng.normal(size=count).round(2), "step_number": now})
            taken = np.array(ask(states.assign(used=used).to_dict("records"), None))
            used, total = used + taken, total + np.mean(taken * np.sign(states.x))
        return effect * total

    others = rng.normal(size=10**5)
    habit = 0.2 * np.abs(np.tanh(others)).mean() * (world.probabilities != "changing")
    cut = DAYS * DAY if world.arrival == "late" else np.inf
    return Log(frame[frame.time < cut], truth, -effect * habit * world.length)


def trial_returns(world, seed, better, episodes):
    """The candidate takes the lure. Its share is 0.5, or 0.1 for absent probabilities."""
    rng = np.random.default_rng([seed, 9])
    share = 0.1 if world.probabilities == "absent" else 0.5
    starts, groups, levels = world.population(rng, episodes)
    are_candidates = (rng.random(episodes) < share)[groups]
    actions = np.broadcast_to(are_candidates[:, None], (episodes, world.length))
    rewards, charged = world.outcomes(rng, levels, actions, 0.15 * better)
    return starts, groups, are_candidates, rewards, charged, share, 0.15 * better * world.length


def trial(world, seed, better):
    episodes = {1: 4000, 5: 2000, 30: 800, 300: 200}[world.length]
    if world.rewards == "rare and heavy" and world.length < 30:  # or no method has any power
        episodes = {1: 40_000, 5: 8000}[world.length]
    *columns, share, gain = trial_returns(world, seed, better, episodes)
    rng = np.random.default_rng([seed, 10])
    played = []
    for number, (start, group, is_candidate, rewards, charged) in enumerate(
        zip(*columns, strict=True)
    ):
        times = start + 10 * MINUTE * np.arange(world.length)
        end = times[-1] + 1 + (world.arrival == "late") * rng.uniform(0, 0.1 * DAY)
        sent = [(time + 1, reward, None) for time, reward in zip(times, rewards, strict=True)]
        sent[-1] = end, rewards[-1], True
        if world.costs == "late":
            sent.append((end + 0.85 * DAY, -charged, None))
        if world.arrival == "only when not 0":
            sent = [each for each in sent if each[1]]
        own = f"e{number}" if world.length > 1 else None
        group = f"g{group}" if world.units == "groups" else None
        played.append(Episode(own, group, is_candidate, times, sent))
    return Trial(played, share, DAY, gain)
