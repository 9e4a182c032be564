"""Every kind of action is learnt, and is given as `env.step` takes it."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from poise import Policy
from poise.environments.spaces import describe_actions
from poise.errors import EnvError
from poise.policy.actions import Actions
from poise_training import train
from poise_training.run import checkpoint
from runs import QUICK, replayed, run

KINDS = {
    "multi": spaces.MultiDiscrete([2, 5, 3], start=[1, -2, 0]),
    "matrix": spaces.MultiDiscrete([[2, 3], [3, 2]]),
    "binary": spaces.MultiBinary(4),
    "box": spaces.Box(np.float32([-2, 100]), np.float32([2, 300])),
    "scalar": spaces.Box(0, 1, (), np.float64),
    "whole": spaces.Box(0, 4, (2,), np.int32),
    "tuple": spaces.Tuple([spaces.Discrete(3, start=5), spaces.Box(0, 1, (1,))]),
    "dict": spaces.Dict(on=spaces.Discrete(2), rest=spaces.Dict(flags=spaces.MultiBinary(2))),
}


class Mimic(gym.Env):
    """The state says which of two actions to come close to."""

    observation_space = spaces.Discrete(2)

    def __init__(self, kind):
        self.action_space = KINDS[kind]
        self.action_space.seed(0)
        self.wanted = [self.action_space.sample() for _ in range(2)]
        flat = spaces.flatten_space(self.action_space)
        self.spans = flat.high - flat.low

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = int(self.np_random.integers(2))
        return self.cue, {}

    def step(self, action):
        assert self.action_space.contains(action)
        got, wanted = (
            spaces.flatten(self.action_space, a) for a in (action, self.wanted[self.cue])
        )
        return 0, -np.abs((got * 1.0 - wanted) / self.spans).sum(), True, False, {}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_action(tmp_path, kind):
    maker = partial(Mimic, kind)
    result = train(maker, tmp_path, **QUICK | {"update_every": 2, "learning_rate": 0.01})
    boxes = {"box": 2, "scalar": 1, "tuple": 1}.get(kind, 0)
    assert replayed(result, maker) >= -0.04 * boxes  # a level is 0.03 of the range


@given(st.sampled_from([*KINDS.values(), spaces.Discrete(4, start=-1)]), st.integers(0, 999))
def test_choices_become_actions_of_the_space_and_back(space, seed):
    actions = Actions(describe_actions(space))
    rng = np.random.default_rng(seed)
    values = rng.random((3, actions.width))
    masks = rng.random(values.shape) < 0.5
    masks[:, actions.offsets] = True
    choices = actions.best(values, masks)
    for row, action in enumerate(actions.to_env(choices)):
        assert space.contains(action)
        assert actions.choices_of(action).tolist() == choices[row].tolist()
        by_branch = np.split(values[row] * masks[row], actions.offsets[1:])
        assert [branch.argmax() for branch in by_branch] == choices[row].tolist()


def test_a_box_has_levels_from_end_to_end_and_a_whole_one_only_whole_ones():
    def levels(*box):
        return Actions(describe_actions(spaces.Box(*box), levels=5)).levels[0].tolist()

    assert levels(-2, 2, (1,)) == [-2, -1, 0, 1, 2]
    assert levels(1, 3, (1,), int) == [1, 2, 3]
    assert levels(0, 100, (1,), int) == [0, 25, 50, 75, 100]
    assert levels(7, 7, (1,)) == [7]


@pytest.mark.parametrize(
    ("space", "words"),
    [
        (spaces.Box(0, np.inf, (1,)), "needs bounds"),
        (spaces.Dict(a=spaces.Box(-3.4e38, 3.4e38, (1,))), "needs bounds"),
        (spaces.Tuple([spaces.Text(3)]), "Text space are not supported"),
        (spaces.MultiDiscrete([10**6, 2]), "limit is 1,000,000"),
    ],
)
def test_actions_that_cannot_be_learnt_are_refused(space, words):
    with pytest.raises(EnvError, match=words):
        describe_actions(space)


class Picky(gym.Env):
    """Higher choices pay more, but each state forbids some."""

    observation_space = spaces.Discrete(2)
    action_space = spaces.MultiDiscrete([3, 2])
    MASKS = ([1, 1, 0], [1, 1]), ([0, 1, 1], [1, 0])

    def __init__(self, nested):
        self.nested = nested

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = int(self.np_random.integers(2))
        parts = tuple(np.int8(part) for part in self.MASKS[self.cue])
        return self.cue, {"action_mask": parts if self.nested else np.concatenate(parts)}

    def step(self, action):
        assert all(part[choice] for part, choice in zip(self.MASKS[self.cue], action, strict=True))
        return 0, sum(action), True, False, {}


@pytest.mark.parametrize("nested", [False, True])
def test_each_branch_obeys_its_mask(tmp_path, nested):
    assert train(lambda: Picky(nested), tmp_path, **QUICK).mean_return == 2
    assert Policy.load(tmp_path).act(1, [1, 1, 0, 1, 0]).tolist() == [1, 0]


def test_a_rule_acts_between_the_levels(tmp_path):
    train("toys:Dial", tmp_path, levels=3, **QUICK)
    ended = run("evaluate", tmp_path, "--env=toys:Dial", "--against=toys:follow_the_dial")
    assert ended.exit_code == 3 and "Rival.  Mean return over 100 episodes: 0 " in ended.stdout


class Errand(gym.Env):
    """Each of three things pays 2, and going out for any costs 3 or 9, as the state says."""

    observation_space = spaces.Discrete(2)
    action_space = spaces.MultiBinary(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.is_far = int(self.np_random.integers(2))
        return self.is_far, {}

    def step(self, action):
        return 0, 2 * action.sum() - [3, 9][self.is_far] * action.any(), True, False, {}


def test_a_cost_that_branches_share_is_learnt(tmp_path):
    train(Errand, tmp_path, **QUICK | {"update_every": 2, "learning_rate": 0.01})
    policy = Policy.load(tmp_path)
    made = policy.decide(policy.space.encode_batch([0, 1]))
    assert made.actions.tolist() == [[1, 1, 1], [0, 0, 0]]
    best = made.q_values.reshape(2, 3, 2).max(2).mean(1)
    assert best == pytest.approx([3, 0], abs=0.3)


def test_a_box_is_coarse_at_first(tmp_path):
    train("toys:Dial", tmp_path, coarse_fraction=0.5, envs=1, **QUICK)
    levels = checkpoint.load(tmp_path).run.trainer["replay"]["actions"].ravel().tolist()
    assert set(levels[:1400]) == {0, 16, 32} and len(set(levels[1600:])) == 33


def test_a_box_holds_a_set_point(tmp_path):
    settings = {"steps": 5000, "update_every": 4, "learning_rate": 0.01, "final_episodes": 200}
    assert train("toys:Dial", tmp_path, **QUICK | settings).mean_return > -0.03
