"""The player, on episodes whose lengths are written down. Each step pays 1."""

import math

import numpy as np
import pytest

from poise.environments.copies import Step
from poise.environments.episodes import PATIENCE, Limit, Player
from poise.errors import EnvError


class Scripted:
    """Copies in which seed `i` lasts `lengths[i]` steps."""

    def __init__(self, lengths, count=2, in_lockstep=False):
        self.lengths = lengths
        self.count = count
        self.in_lockstep = in_lockstep

    def reset(self, seeds):
        self.left = np.full(self.count, math.inf)
        self.left[: len(seeds)] = [self.lengths[seed] for seed in seeds]
        return self._seen()

    def step(self, actions, moving):
        assert actions.tolist() == self.left.tolist()  # they answer the latest states
        self.left = self.left - moving
        return self._seen()

    def _seen(self):
        ended = self.left == 0
        return Step(self.left, None, np.ones(self.count), ended, ended)


def play(copies, limit, budget=math.inf, **hooks):
    player = Player(copies, lambda step: step.states, **hooks)
    played = player.play(range(len(copies.lengths)), limit, budget)
    return played.returns.tolist(), played.steps, played.cut_short


@pytest.mark.parametrize(
    ("given", "limit"),
    [
        ((30, 500, 7), Limit(30, 0)),
        ((900, 500), Limit(900, 0)),
        ((None, PATIENCE), Limit(PATIENCE, 0)),
        ((None, PATIENCE + 1), Limit(1000, PATIENCE)),
        ((None, None, 7), Limit(1000, 7)),
    ],
)
def test_which_limit_holds(given, limit):
    assert Limit.of(*given) == limit


def test_episodes_are_cut_at_the_limit_and_counted():
    assert play(Scripted([9, 2, 5, 6, 1]), Limit(5)) == ([5, 2, 5, 5, 1], 18, 2)


def test_the_limit_grows_while_long_episodes_end():
    limit = Limit(5, patience=50)
    assert play(Scripted([2, 8, 15, 20], count=4), limit) == ([2, 8, 15, 20], 45, 0)
    assert limit == Limit(40, 50)


def test_only_one_endless_episode_is_waited_for_and_it_scores_as_the_others():
    assert play(Scripted([math.inf] * 3), Limit(5, patience=50)) == ([5, 5, 5], 60, 3)


@pytest.mark.parametrize(
    ("budget", "in_lockstep", "episodes"),
    [(0, False, 4), (75, False, 7), (999, False, 12), (75, True, 9), (60, True, 6), (0, True, 4)],
)
def test_a_budget_buys_whole_episodes(budget, in_lockstep, episodes):
    copies = Scripted([10] * 12, 3, in_lockstep)
    assert play(copies, Limit(99), budget) == ([10] * episodes, 10 * episodes, 0)


def test_the_hooks_see_each_state_and_each_return():
    states, returns = [], []
    hooks = {
        "watch": lambda step, moving: states.extend(step.states[moving]),
        "on_end": returns.extend,
    }
    play(Scripted([2, 1], count=3), Limit(9), **hooks)
    assert (states, returns) == ([2, 1, 1, 0, 0], [1, 2])


@pytest.mark.parametrize(
    ("method", "when"), [("reset", "at a reset"), ("step", "at step 1 of an episode")]
)
def test_a_failure_says_when_it_came(method, when):
    def fail(*_):
        raise EnvError("it broke")

    copies = Scripted([3])
    setattr(copies, method, fail)
    with pytest.raises(EnvError, match=f"^the environment failed {when}: it broke$"):
        play(copies, Limit(9))
