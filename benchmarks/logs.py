"""Logs of past decisions, each with a way to find a policy's true gain over it.

`truth(ask)` calls `ask(states, masks)` for the actions, and gives the policy's expected return.
"""

import importlib.util
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import exact
from bakery import TRAY, Bakery, bake_for_today


class Log(NamedTuple):
    table: pd.DataFrame
    truth: Callable
    logged: float  # the expected return of whoever wrote it


def bakery(seed, episodes=1000, random_share=0.1, billed_late=False):
    """With `billed_late`, the flour is paid for on the last day, and no column shows the bill."""
    env, rng, rows = Bakery(), np.random.default_rng([seed, 1]), []
    for episode in range(episodes):
        (state, info), done = env.reset(seed=seed * 10**6 + episode), False
        bill = 0
        while not done:
            mask = info["action_mask"]
            action = bake_for_today(state, mask)
            if rng.random() < random_share:
                action = int(rng.integers(mask.sum()))
            row = {key: np.asarray(value).item() for key, value in state.items()}
            state, reward, done, _, info = env.step(action)
            if billed_late:
                flour = action * TRAY * row["cost"]
                bill += flour
                reward += flour - bill * done
            rows.append(row | {"episode": episode, "action": action, "reward": reward})
            rows[-1] |= {"done": done, "action_mask": mask.tolist()}

    def mixed(states, masks):
        """Each action's probability."""
        chances = random_share * np.divide(masks, np.sum(masks, 1, keepdims=True))
        chances[np.arange(len(states)), bakers_rule(states, masks)] += 1 - random_share
        return chances

    return Log(pd.DataFrame(rows), exact.bakery, exact.bakery(mixed))


def bakers_rule(states, masks):
    pairs = zip(states, masks, strict=True)
    return [bake_for_today(state | {"stock": [state["stock"]]}, mask) for state, mask in pairs]


def wear(seed, episodes=500, days=100, random_share=1.0):
    """Running a machine hard earns 1 now, and costs 2 on the last day. The rule is to, by turns."""
    rng = np.random.default_rng([seed, 6])
    chance = random_share / 2 + (1 - random_share) * (np.arange(days) % 2)
    actions = 1 * (rng.random((episodes, days)) < chance)
    worn = actions.cumsum(1)
    episode, day = np.indices(actions.shape)
    is_last = day == days - 1
    columns = {"episode": episode, "day": day, "wear": worn - actions, "action": actions}
    columns |= {"reward": actions - 2 * worn * is_last, "done": is_last}
    columns["probability"] = np.where(actions, chance, 1 - chance)

    def truth(ask):
        hard = 0
        for today in range(days):
            hard += ask([{"day": today, "wear": hard}], None)[0]
        return -float(hard)

    table = pd.DataFrame({name: column.ravel() for name, column in columns.items()})
    return Log(table, truth, -float(chance.sum()))


def tabular(seed, moves, rewards, starts, chances, ends, episodes, with_probabilities=False):
    """From `moves` and `rewards`, both [state, action, next state], played by `chances`."""
    rng, parts = np.random.default_rng([seed, 2]), []

    def draw(odds):
        return (odds.cumsum(1)[:, :-1] < rng.random((len(odds), 1))).sum(1)

    for ids in np.array_split(np.arange(episodes), 1 + episodes // 10_000):
        states = rng.choice(len(starts), len(ids), p=starts)
        while len(ids):
            actions = draw(chances[states])
            following = draw(moves[states, actions])
            done = ends[following]
            part = {"episode": ids, "state": states, "action": actions, "done": done}
            part |= {"probability": chances[states, actions]} if with_probabilities else {}
            parts.append(pd.DataFrame(part | {"reward": rewards[states, actions, following]}))
            ids, states = ids[~done], following[~done]

    def worth(policy):
        onward = np.einsum("sa,san->sn", policy, moves) * ~ends
        earned = np.einsum("sa,san,san->s", policy, moves, rewards)
        return float(starts @ np.linalg.solve(np.eye(len(starts)) - (1 - 1e-9) * onward, earned))

    def truth(ask):
        actions = ask([{"state": state} for state in range(len(starts))], None)
        return worth(np.eye(chances.shape[1])[actions])

    table = pd.concat(parts).sort_values("episode", kind="stable", ignore_index=True)
    return Log(table, truth, worth(chances))


def sepsis(seed, episodes=100_000):
    """ICU-Sepsis (Choudhary et al., 2024), played by its clinicians' policy."""
    package = Path(importlib.util.find_spec("icu_sepsis").origin).parent
    mdp = np.load(package / "envs/assets/dynamics.npz")
    ends = np.arange(len(mdp["d_0"])) >= 713  # death, survival, and what follows either
    parts = mdp["tx_mat"], mdp["r_mat"], mdp["d_0"], mdp["expert_policy"]
    return tabular(seed, *parts, ends, episodes)


def digits(seed, rows=20_000, random_share=0.2, with_probabilities=True):
    """Say which digit an image shows, for a reward of 1. The logger is a weak classifier.

    The images are UCI's Optical Recognition of Handwritten Digits (Alpaydin and Kaynak), as
    scikit-learn carries them. The truth is from a third of them, which the log never shows.
    """
    from sklearn.datasets import load_digits

    rng = np.random.default_rng([seed, 3])
    images, labels = load_digits(return_X_y=True)
    unseen, seen = np.split(rng.permutation(len(labels)), [len(labels) // 3])
    examples = [seen[labels[seen] == digit][0] for digit in range(10)]
    guesses = np.square(images[:, None] - images[examples]).sum(2).argmin(1)
    chances = random_share / 10 + (1 - random_share) * np.eye(10)[guesses]

    shown = rng.choice(seen, rows)
    actions = (chances[shown].cumsum(1)[:, :-1] < rng.random((rows, 1))).sum(1)
    features = pd.DataFrame(images / 16).add_prefix("pixel")
    table = features.iloc[shown].assign(action=actions, reward=1.0 * (actions == labels[shown]))
    if with_probabilities:
        table["probability"] = chances[shown, actions]

    def truth(ask):
        return float(np.mean(ask(features.iloc[unseen].to_dict("records"), None) == labels[unseen]))

    return Log(table, truth, float(chances[unseen, labels[unseen]].mean()))


def offers(seed, rows=3000, effect=1.0, random_share=0.3, with_probabilities=True, base=-1.0):
    """One of three offers, which a customer takes or not. With no `effect`, all are equal."""
    rng = np.random.default_rng([seed, 4])
    slopes, habit = effect * rng.normal(size=(3, 3)), rng.normal(size=(3, 3))

    def customers(count):
        x = rng.normal(size=(count, 3))
        takes = 1 / (1 + np.exp(-base - x @ slopes - x[:, :1]))
        chances = random_share / 3 + (1 - random_share) * np.eye(3)[(x @ habit).argmax(1)]
        return pd.DataFrame(x, columns=["a", "b", "c"]), takes, chances

    table, takes, chances = customers(rows)
    table["action"] = (chances.cumsum(1)[:, :-1] < rng.random((rows, 1))).sum(1)
    table["reward"] = 1.0 * (rng.random(rows) < takes[range(rows), table.action])
    if with_probabilities:
        table["probability"] = chances[range(rows), table.action]
    others, takes, chances = customers(30_000)

    def truth(ask):
        return float(takes[range(len(others)), ask(others.to_dict("records"), None)].mean())

    return Log(table, truth, float((takes * chances).sum(1).mean()))


def maze(seed, episodes=500, random_share=0.3, with_probabilities=False, effect=1.0):
    """A random problem of 12 states and 3 actions, in which an action may end the episode."""
    rng = np.random.default_rng([seed, 5])
    moves = rng.dirichlet([0.2] * 13, (13, 3)) * 0.9
    moves[:, :, -1] += 0.1
    rewards = effect * rng.normal(size=(13, 3, 1)) + rng.normal(size=(13, 1, 13))
    if not effect:
        moves[:] = moves[:, :1]
    chances = random_share / 3 + (1 - random_share) * np.eye(3)[rng.integers(3, size=13)]
    ends = np.arange(13) == 12
    return tabular(seed, moves, rewards, ~ends / 12, chances, ends, episodes, with_probabilities)
