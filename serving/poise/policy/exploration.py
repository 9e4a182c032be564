"""ε-greedy choices for a served policy, each with the probability that it had."""

import random
from itertools import compress

import numpy as np

from poise.policy.actions import Actions
from poise.policy.policy import Decisions


def explore(actions: Actions, made: Decisions, share: float) -> tuple[Decisions, list[float]]:
    """Each branch is drawn anew by itself, so often that `share` of the decisions have such a one.

    It is plain Python, which is much quicker than NumPy for one state.
    """
    assert made.choices is not None
    rate = 1 - (1 - share) ** (1 / actions.branches)
    masks = None if made.masks is None else made.masks.tolist()
    is_exact = None if made.q_values is not None else _are_levels(actions, made)
    drawn = {}
    probabilities = []
    for row, usual in enumerate(made.choices.tolist()):
        probability = 1.0
        start = 0
        for branch, size in enumerate(actions.sizes):
            mask = None if masks is None else masks[row][start : start + size]
            start += size
            by_chance = rate / (size if mask is None else sum(mask))
            is_level = is_exact is None or is_exact[row][branch]
            if random.random() < rate:
                allowed = range(size) if mask is None else list(compress(range(size), mask))
                drawn[row, branch] = choice = random.choice(allowed)
                probability *= by_chance + (1 - rate) * (choice == usual[branch] and is_level)
            else:
                probability *= 1 - rate + by_chance * is_level
        probabilities.append(probability)
    return (_with(actions, made, drawn) if drawn else made), probabilities


def _are_levels(actions: Actions, made: Decisions) -> list[list[bool]]:
    """A caller's own action may lie between a Box's levels, where no draw could give it."""
    assert made.choices is not None
    are_equal = actions.chosen(made.choices) == made.actions
    return are_equal.reshape(made.choices.shape).tolist()  # type: ignore[no-any-return]


def _with(actions: Actions, made: Decisions, drawn: dict[tuple[int, int], int]) -> Decisions:
    assert made.choices is not None
    choices = made.choices.copy()
    is_drawn = np.zeros(choices.shape, bool)
    for place, choice in drawn.items():
        choices[place] = choice
        is_drawn[place] = True
    taken = np.where(is_drawn.reshape(made.actions.shape), actions.chosen(choices), made.actions)
    return made._replace(actions=taken, choices=choices)
