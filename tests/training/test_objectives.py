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


@pytest.mark.parametrize("shape", [(8, 20), (20, 8)])
def test_muon_keeps_a_matrixs_directions_and_evens_out_their_sizes(shape):
    left, _, right = torch.linalg.svd(torch.randn(shape, generator=torch.manual_seed(0)), False)
    evened = orthogonalize(left @ torch.logspace(-6, -4.5, 8).diag() @ right).float()
    assert (left.T @ evened @ right.T - torch.eye(8)).abs().max() < 0.35
