"""The maths, on numbers that can be worked out by hand."""

import pytest
import torch
from torch import tensor

from poise.policy.actions import Actions
from poise_training.agent import objectives
from poise_training.agent.optimizer import orthogonalize


def test_quantiles_choose_by_their_mean():
    actions = Actions({"n": 2, "start": 0})
    assert objectives.greedy(tensor([[[0.0, 4.0], [7.0, 4.0]]]), None, actions) == 1
    assert objectives.greedy(tensor([[[3.0, 1.0], [4.0, 4.0], [0.0, 9.0]]]), None, actions) == 1


def test_each_row_has_its_own_target_and_its_own_gap():
    q = tensor([[[1.0, 2.0], [3.0, 8.0]], [[10.0, 20.0], [30.0, 60.0]]])
    taken, best = tensor([[0], [1]]), tensor([[1], [1]])
    targets = objectives.td_target(tensor([1.0, 2.0]), tensor([1.0, 0.5]), q, taken)
    assert targets.tolist() == [[2, 4], [12, 32]]
    assert objectives.action_gap(q, taken, best).tolist() == [[(1 + 5) / 2], [0]]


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
    evened = orthogonalize(left @ torch.logspace(-6, -4.5, 8).diag() @ right).float()
    assert (left.T @ evened @ right.T - torch.eye(8)).abs().max() < 0.35
