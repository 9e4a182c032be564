"""How many episodes each score gets, and what else it notes."""

import math

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from poise_training.settings import Settings
from poise_training.simulator.scorer import Scorer
from poise_training.simulator.start import simulator_for


class Walk(gym.Env):
    """Each step pays its action, of which 2 is forbidden. The state is plus and minus the age."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,))
    action_space = spaces.Discrete(3)

    def __init__(self, length):
        self.length = length

    def action_masks(self):
        return [True, True, False]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return np.zeros(2, np.float32), {}

    def step(self, action):
        self.age += 1
        return np.float32([self.age, -self.age]), float(action), self.age == self.length, False, {}


def scorer_with(length=5, **settings):
    settings = Settings(parallel=False, **settings)
    return Scorer(simulator_for(lambda: Walk(length), settings), settings)


def highest(states):
    return np.tile([0.0, 1.0, 2.0], (len(states), 1))


@pytest.mark.parametrize(
    ("settings", "episodes"),
    [
        ({"steps": 1000}, [4, 12, 8, 20, 20]),
        ({"steps": 1000, "goal": 9}, [4, 12, 8, 40, 40]),
        ({"steps": 1000, "final_episodes": 9, "eval_episodes": 13}, [4, 13, 8, 9, 9]),
        ({"steps": 2500, "final_episodes": 20}, [10, 12, 20, 20, 20]),
        ({"steps": 2500, "final_episodes": 6}, [6, 12, 12, 6, 6]),
    ],
)
def test_each_score_has_its_share_of_the_run(settings, episodes):
    scorer = scorer_with(envs=1, **settings)
    scores = [
        scorer.baseline(),
        scorer.select(highest, budget=60),
        scorer.play_off(highest),
        scorer.confirm(highest, 0, goal=0),
        scorer.report(highest).played,
    ]
    assert [len(score.returns) for score in scores] == episodes
    assert [score.mean for score in scores[1:]] == [5] * 4


def test_the_baseline_is_random_play_that_the_seed_decides():
    first, again, other = (scorer_with(steps=10_000, seed=s).baseline() for s in (1, 1, 2))
    assert first.returns.tolist() == again.returns.tolist() != other.returns.tolist()
    assert first.mean == pytest.approx(2.5, abs=0.9)  # five standard errors


def test_the_report_has_each_features_extremes():
    extremes = scorer_with(final_episodes=8).report(highest).extremes
    assert (extremes.min(0).tolist(), extremes.max(0).tolist()) == ([0, -5], [5, 0])


@pytest.mark.parametrize(
    ("settings", "goal", "gives_up"),
    [
        ({"best_reward": 2, "episode_limit": 6}, 5, False),
        ({"best_reward": 2, "episode_limit": 6}, 5.01, True),
        ({"best_reward": 2}, 99, False),  # with no time limit, one episode could make up for all
        ({"episode_limit": 6}, 99, False),
    ],
)
def test_confirming_gives_up_only_on_a_goal_that_is_out_of_reach(settings, goal, gives_up):
    scorer = scorer_with(final_episodes=10, **settings)
    assert (scorer.confirm(highest, 0, goal) is None) == gives_up


def test_an_evaluation_waits_less_for_an_endless_episode_than_the_report():
    scorer = scorer_with(math.inf, steps=100, eval_episodes=1, final_episodes=1)
    assert scorer.select(highest, 0).steps == 5000
    assert scorer.report(highest).played.steps == 10_000


@pytest.mark.parametrize(("envs", "is_lone"), [(1, True), (2, False)])
def test_one_copy_is_lent_only_where_one_was_asked_for(envs, is_lone):
    scorer = scorer_with(envs=envs)
    assert scorer.has_lone_copy == is_lone
    lent = scorer.copies(1)
    lent.reset([0])
    scorer.select(highest, 0)
    assert lent.step(np.ones((1, 1), int), np.ones(1, bool)).states[0, 0] == (6 if is_lone else 1)
