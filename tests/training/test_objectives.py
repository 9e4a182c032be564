"""The maths, on numbers that can be worked out by hand. The 99s are decoys."""

import pytest
import torch
from torch import tensor

from poise_training.agent import objectives
from poise_training.agent.optimizer import orthogonalize

CHOOSING, VALUING = tensor([[[1.0, 3.0, 2.0]]]), tensor([[[99.0, 10.0, 20.0]]])


@pytest.mark.parametrize(
    ("choosing", "discount", "mask", "expected"),
    [
        (VALUING, 0.5, None, 1 + 99 / 2),
        (CHOOSING, 0.5, None, 1 + 10 / 2),
        (CHOOSING, 0.5, tensor([[True, False, True]]), 1 + 20 / 2),
        (CHOOSING, 0.0, tensor([[True, False, False]]), 1),
    ],
    ids=["plain", "double", "masked", "terminated"],
)
def test_targets(choosing, discount, mask, expected):
    assert (
        objectives.targets(tensor([1.0]), tensor([discount]), choosing, VALUING, mask) == expected
    )


def test_quantiles_choose_by_their_mean():
    assert objectives.greedy(tensor([[[0.0, 4.0], [7.0, 4.0]]]), None) == 1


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


def test_regrets_are_measured_from_the_best_allowed_action():
    assert objectives.regrets(VALUING, tensor([1]), tensor([[False, True, True]])) == 10


@pytest.mark.parametrize("shape", [(8, 20), (20, 8)])
def test_muon_keeps_a_matrixs_directions_and_evens_out_their_sizes(shape):
    left, _, right = torch.linalg.svd(torch.randn(shape, generator=torch.manual_seed(0)), False)
    evened = orthogonalize(left @ torch.logspace(-6, -4.5, 8).diag() @ right).float()
    assert (left.T @ evened @ right.T - torch.eye(8)).abs().max() < 0.35
