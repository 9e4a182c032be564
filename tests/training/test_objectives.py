"""The maths, on numbers that can be worked out by hand."""

import pytest
import torch
from gymnasium import spaces
from torch import tensor

from poise.environments.spaces import describe_actions
from poise.policy.actions import Actions
from poise_training.agent import objectives
from poise_training.agent.branches import Branches
from poise_training.agent.optimizer import orthogonalize

ONE = Branches(Actions({"n": 2, "start": 0}))
TWO = Branches(Actions(describe_actions(spaces.MultiDiscrete([2, 3]))))
TORQUES = Branches(Actions(describe_actions(spaces.Box(-1, 1, (2,)), levels=2)))


def test_quantiles_choose_by_their_mean():
    assert ONE.values(tensor([[[0.0, 4.0], [7.0, 4.0]]])).tolist() == [[3.5, 4]]


def test_each_row_has_its_own_target():
    q = tensor([[[1.0, 2.0], [3.0, 8.0]], [[10.0, 20.0], [30.0, 60.0]]])
    q_t = ONE.q_of(q, tensor([[0], [1]]))
    targets = objectives.td_target(tensor([1.0, 2.0]), tensor([1.0, 0.5]), q_t)
    assert targets.tolist() == [[2, 4], [12, 32]]


def test_an_action_is_worth_its_choices_mean_and_doing_nothing_saves_the_fixed_cost():
    q = tensor([[[1.0, 2.0, 3.0, 4.0, 8.0, -10.0]]] * 3)
    assert TWO.q_of(q, tensor([[1, 4], [0, 3], [0, 2]])).tolist() == [[5], [2.5], [2 + 10]]
    assert TORQUES.q_of(q[:1, :, :4], tensor([[0, 2]])).tolist() == [[2]]


@pytest.mark.parametrize(("fixed_cost", "values"), [(2, [1, 2, 3, 4, 8]), (4, [6, 2, 6, 4, 5])])
def test_each_branchs_best_choice_is_idle_only_where_that_is_best_for_all(fixed_cost, values):
    assert TWO.values(tensor([[[1.0, 2.0, 3.0, 4.0, 8.0, fixed_cost]]])).tolist() == [values]


@pytest.mark.parametrize(
    ("mask", "loss"), [([1, 1, 1, 0, 1], 0), ([1, 1, 1, 1, 0], 4**2 / 2), ([0, 1, 1, 1, 1], 3**2)]
)
def test_what_is_forbidden_must_not_look_best(mask, loss):
    q = tensor([[[1.0, 2.0, 3.0, 4.0, 8.0, 3.0]]])
    assert TWO.temptation(q, tensor([mask]).bool()) == loss


def test_a_likelihood_is_among_the_allowed_choices_of_each_branch():
    logits = tensor([[[1.0, 3.0, 1.0, 99.0, 4.0, 1.0]]]).log()
    found = TWO.log_softmax_of(logits, tensor([[1, 1, 1, 0, 1]]).bool(), tensor([[0, 4]]))
    assert found.exp().tolist() == [pytest.approx([1 / 4, 4 / 5])]


@pytest.mark.parametrize(
    ("weights", "huber", "expected"),
    [
        (None, False, (0.25 + 9) / 2),
        (None, True, (0.125 + 2.5) / 2),
        (tensor([1.0, 0.5]), False, (0.25 + 4.5) / 2),
    ],
)
def test_loss(weights, huber, expected):
    assert objectives.loss(torch.zeros(2, 1), tensor([[0.5], [-3.0]]), weights, huber) == expected


def test_quantile_loss():
    # The levels are 1/4 and 3/4. The first estimate is 2 too low, and the second 1 too high.
    loss = objectives.loss(tensor([[0.0, 3.0]]), tensor([[2.0, 2.0]]), None, False)
    assert loss == (2 * 0.25 + 1 * 0.25) / 2


@pytest.mark.parametrize(("huber", "half", "two"), [(False, 0.5, 2), (True, 0.125, 1.5)])
def test_each_quantile_meets_each_target_and_each_row_has_its_weight(huber, half, two):
    predicted, target = tensor([[0.0, 2.5], [9.0, 0.0]]), tensor([[0.5, 2.0], [5.0, 5.0]])
    # Both errors of each estimate are on the side that counts for a quarter.
    expected = (half + two) / 2 * 0.25 / 2
    assert objectives.loss(predicted, target, tensor([1.0, 0.0]), huber) == expected


@pytest.mark.parametrize("shape", [(8, 20), (20, 8)])
def test_muon_keeps_a_matrixs_directions_and_evens_out_their_sizes(shape):
    left, _, right = torch.linalg.svd(torch.randn(shape, generator=torch.manual_seed(0)), False)
    evened = orthogonalize(left @ torch.logspace(-6, -4, 8).diag() @ right).float()
    assert (left.T @ evened @ right.T - torch.eye(8)).abs().max() < 0.37
