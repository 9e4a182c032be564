"""`Learner.update`, on a network that is a table, so that each result can be worked out by hand."""

import numpy as np
import pytest
import torch
from gymnasium import spaces

from poise.environments.spaces import describe_states
from poise.policy.actions import Actions
from poise.policy.spaces import build_space
from poise_training.agent.learner import Learner
from poise_training.agent.network import Network
from poise_training.agent.optimizer import Optimizer
from poise_training.problem import Problem
from poise_training.replay import Batch
from poise_training.settings import Settings

PROBLEM = Problem(
    build_space(describe_states(spaces.Box(0, 1, (2,)))), Actions({"n": 3, "start": 0})
)
PLAIN = {"hidden": [2], "layer_norm": False, "dueling": False, "muon": False, "double": True}
HERE, THERE = np.eye(2, dtype=np.float32)

# A row for each of the two states. The 99 is a decoy.
ONLINE = [[1.0, 2.0, 4.0], [1.0, 3.0, 2.0]]
TARGET = [[8.0, 5.0, 6.0], [99.0, 10.0, 20.0]]


def as_table(network, q_values):
    first, head = network.layers[0].linear, network.head.linear
    first.weight.data, head.weight.data = torch.eye(2), torch.tensor(q_values).T.contiguous()
    first.bias.data.zero_()
    head.bias.data.zero_()


def learner_with(**settings):
    settings = Settings(**PLAIN | settings)
    learner = Learner(Network(PROBLEM, settings), settings, torch.device("cpu"))
    for network, table in ((learner.network, ONLINE), (learner.target, TARGET)):
        as_table(network, table)
    as_table(learner.average, ONLINE)
    return learner


def batch_of(mask=None, next_mask=None, discount=0.5, weight=1.0):
    """Action 1 was taken HERE, paid 1 and led THERE."""
    return Batch(
        slots=np.array([0]),
        states=HERE[None],
        masks=mask and np.array([mask], bool),
        actions=np.array([[1]]),
        returns=np.float32([1]),
        discounts=np.float32([discount]),
        next_states=THERE[None],
        next_masks=next_mask and np.array([next_mask], bool),
        weights=weight and np.float32([weight]),
    )


@pytest.mark.parametrize(
    ("settings", "batch", "target"),
    [
        ({}, {}, 1 + 10 / 2),
        ({"double": False}, {}, 1 + 99 / 2),
        ({}, {"next_mask": [1, 0, 1]}, 1 + 20 / 2),
        ({"double": False}, {"next_mask": [0, 1, 1]}, 1 + 20 / 2),
        ({}, {"discount": 0}, 1),
        ({"action_gap": 0.5}, {}, 1 + 10 / 2 - (8 - 5) / 2),
        ({"action_gap": 0.5}, {"mask": [0, 1, 1]}, 1 + 10 / 2 - (6 - 5) / 2),
    ],
    ids=str,
)
def test_the_target(settings, batch, target):
    learner = learner_with(**settings)
    assert learner.update(batch_of(**batch), 0).tolist() == [abs(target - 2)]
    assert learner.latest() == ((target - 2) ** 2, 2)


def test_rewards_are_learnt_in_the_networks_unit():
    learner = learner_with()
    learner.network.unit.fill_(0.25)
    assert learner.update(batch_of(), 0).tolist() == [4 + 10 / 2 - 2]
    assert learner.latest()[1] == 2 * 0.25


@pytest.mark.parametrize(
    ("settings", "weight", "loss"), [({}, 0.25, 4), ({}, None, 16), ({"huber": True}, None, 3.5)]
)
def test_the_loss(settings, weight, loss):
    learner = learner_with(**settings)
    td_errors = learner.update(batch_of(weight=weight), 0)
    assert learner.latest()[0] == loss and (td_errors is None) == (weight is None)


def test_only_the_action_that_was_taken_moves_and_towards_its_target():
    learner = learner_with()
    learner.update(batch_of(), 0.125)  # Adam's first step is the learning rate itself
    moved = learner.network.head.linear.weight.T - torch.tensor(ONLINE)
    assert moved.flatten().tolist() == pytest.approx([0, 0.125, 0, 0, 0, 0])
    assert learner.target.head.linear.weight.T.tolist() == TARGET


@pytest.mark.parametrize(("tau", "expected"), [(1, 1), (0.25, 0.75 * 8 + 0.25)])
def test_the_target_network_follows_every_so_many_updates(tau, expected):
    learner, seen = learner_with(target_every=3, tau=tau), []
    for _ in range(3):
        learner.update(batch_of(), 0)
        seen.append(learner.target.head.linear.weight[0, 0].item())
    assert seen == [8, 8, expected]


@pytest.mark.parametrize(("averaging", "expected"), [(0, [9, 9]), (1, [5, 5 + 4 / 3])])
def test_what_is_exported_is_a_running_mean(averaging, expected):
    learner, exported = learner_with(averaging=averaging), []
    learner.network.head.linear.weight.data[0, 0] = 9  # from 1
    for _ in range(8):
        learner.update(batch_of(), 0)
        exported.append(learner.weights()["layers.2.linear.weight"][0, 0].item())
    assert exported[3::4] == pytest.approx(expected)


def test_a_new_reward_scale_changes_the_unit_and_no_q_value():
    old = learner_with()
    new = learner_with(reward_scale=0.6)
    new.start_from(old.network.state_dict(), reward_scale=0.3)
    for network in (new.network, new.target, new.average):
        assert network.q_values(torch.eye(2)).tolist() == ONLINE
        assert network.unit == 0.5


@pytest.mark.parametrize(("normalize", "unit", "mean"), [(True, 12, 2), (False, 2, 0)])
def test_calibration(normalize, unit, mean):
    learner = learner_with(normalize=normalize, reward_scale=0.5)
    learner.calibrate(np.float32([[1, 0], [3, 4]]), typical_reward=6)
    for network in (learner.network, learner.target, learner.average):
        assert network.unit == unit and network.layers[0].mean.tolist() == [mean, mean]


def test_choices_are_ranked_by_the_main_network():
    assert learner_with().values(np.stack([HERE, THERE])).tolist() == ONLINE


def test_weights_that_were_handed_out_stay_as_they_were():
    learner = learner_with(averaging=0)
    weights = learner.weights()
    learner.update(batch_of(), 0.125)
    assert weights["layers.2.linear.weight"].T.tolist() == ONLINE


@pytest.mark.parametrize("muon", [False, True])
def test_muon_takes_the_inner_layer_if_it_is_on(muon):
    assert len(learner_with(hidden=[2, 2], muon=muon).optimizer.matrices) == muon


def descend(optimizer, matrix, *slopes):
    """The step that the matrix's diagonal takes, down these slopes."""
    before = matrix.diag().detach()
    optimizer.minimize((matrix.diag() * torch.tensor(slopes)).sum(), 0.1)
    return (matrix.diag() - before).tolist()


def test_muons_step_grows_with_the_root_of_the_longer_side():
    matrix = torch.zeros(2, 100, requires_grad=True)
    step = descend(Optimizer([matrix], [matrix]), matrix, 1.0, -1.0)
    assert step == pytest.approx([-0.3, 0.3], rel=0.37)


def test_muon_has_nesterovs_momentum():
    matrix = torch.zeros(2, 2, requires_grad=True)
    optimizer = Optimizer([matrix], [matrix])
    descend(optimizer, matrix, 1.0, 1.0)
    # The next slope counts for 0.19 and that one for 0.081, so they balance at -0.43.
    onward, back = descend(optimizer, matrix, -0.35, -0.5)
    assert onward < 0 < back


@pytest.mark.parametrize("muon", [False, True])
def test_a_restored_optimizer_takes_the_same_step(muon):
    matrices = [torch.zeros(2, 2, requires_grad=True) for _ in range(2)]
    old, new = (Optimizer([matrix], [matrix] * muon) for matrix in matrices)
    descend(old, matrices[0], 1.0, 1.0)
    new.set_state(old.get_state())
    expected = descend(old, matrices[0], -0.1, 2.0)
    assert descend(new, matrices[1], -0.1, 2.0) == pytest.approx(expected)


def test_muon_descends_by_the_same_amount_in_every_direction():
    matrix = torch.zeros(4, 4, requires_grad=True)
    bias = torch.zeros(1, requires_grad=True)
    slopes = torch.tensor([1.0, -2.0, 4.0, -8.0])
    Optimizer([matrix, bias], [matrix]).minimize((matrix.diag() * slopes).sum() + bias.sum(), 0.1)
    assert (matrix.diag() / -slopes.sign()).tolist() == pytest.approx([0.06] * 4, rel=0.37)
    assert bias.item() == pytest.approx(-0.1)
