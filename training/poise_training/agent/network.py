"""The Q-network: from a state as the environment gives it, to [batch, quantiles, columns]."""

from typing import cast

import torch
from torch import Tensor, nn

from poise.policy.spaces import Array, Leaf
from poise_training.agent.head import Head
from poise_training.agent.inputs import Features, Towers, convolutions, image_layout
from poise_training.problem import Problem
from poise_training.seeds import Purpose, seed_for
from poise_training.settings import Settings

Weights = dict[str, Tensor]


class Network(nn.Module):
    def __init__(self, problem: Problem, settings: Settings) -> None:
        super().__init__()
        self.actions = problem.actions
        layers = _first_layers(problem, settings.hidden[0])
        for width, following in zip(settings.hidden, [*settings.hidden[1:], None], strict=True):
            layers += [nn.LayerNorm(width)] if settings.layer_norm else []
            layers += [nn.ReLU(inplace=True)]
            layers += [nn.Linear(width, following)] if following else []
        layers += [Head(settings.hidden[-1], self.actions, settings)]
        self.layers = nn.ModuleList(layers)
        self.trainable: list[Tensor] = list(self.parameters())  # slow to gather anew

    @property
    def head(self) -> Head:
        return cast(Head, self.layers[-1])

    @property
    def unit(self) -> Tensor:
        return self.head.unit

    def inner_matrices(self) -> list[Tensor]:
        """The weights between two layers of features."""
        return [layer.weight for layer in self.layers if isinstance(layer, nn.Linear)]

    def calibrate(self, states: Array) -> None:
        self.layers[0].calibrate(states)  # type: ignore[operator]

    def forward(self, values: Tensor) -> Tensor:
        for layer in self.layers:
            values = layer.forward(values)  # not `layer()`: hooks cost as much as a small layer
        return values

    def q_values(self, states: Tensor) -> Tensor:
        """In the environment's reward units."""
        return self.head.branches.values(self.forward(states)) * self.unit


def seeded_network(problem: Problem, settings: Settings) -> Network:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed_for(settings.seed, Purpose.WEIGHTS))
        return Network(problem, settings)


def pictures_in(problem: Problem) -> list[Leaf]:
    """The parts of a state that get convolutions."""
    space = problem.states
    is_box = space.description["type"] == "Box"
    marked = [leaf for leaf in space.leaves if is_box or leaf.is_picture]
    return [leaf for leaf in marked if not leaf.may_be_missing and image_layout(leaf.description)]


def _first_layers(problem: Problem, width: int) -> list[nn.Module]:
    leaves = (problem.window or problem.states).leaves
    pictures = pictures_in(problem)
    if not pictures:
        return [Features(leaves, width)]
    layout = image_layout(leaves[0].description) if len(leaves) == 1 else None
    return convolutions(layout, width) if layout else [Towers(leaves, pictures, width)]
