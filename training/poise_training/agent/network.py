"""The Q-network: from a state as the environment gives it, to [batch, quantiles, actions]."""

import math
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from poise.policy.spaces import Array, Space
from poise_training.problem import Problem
from poise_training.seeds import Purpose, seed_for
from poise_training.settings import Settings

Weights = dict[str, Tensor]

_CATEGORY_WEIGHT = 0.3  # small at first, so that rare categories start out alike


class Features(nn.Module):
    """The first layer for a vector. Categories also have a learnt row each, as if one-hot."""

    mean: Tensor
    scale: Tensor
    columns: Tensor
    offsets: Tensor

    def __init__(self, space: Space, width: int) -> None:
        super().__init__()
        self.linear = nn.Linear(space.size, width)
        self.register_buffer("mean", torch.zeros(space.size))
        self.register_buffer("scale", torch.ones(space.size))
        self._low, self._high = space.bounds
        self._is_flat = len(space.input_shape) == 1

        kinds = np.concatenate([[leaf.categorical] * leaf.size for leaf in space.leaves])
        counts = (self._high - self._low + 1)[kinds].astype(int)
        offsets = counts.cumsum() - counts - self._low[kinds].astype(int)
        self.register_buffer("columns", torch.tensor(kinds.nonzero()[0]), persistent=False)
        self.register_buffer("offsets", torch.tensor(offsets), persistent=False)
        self.table = None
        if kinds.any():
            self.table = nn.Parameter(
                torch.randn(counts.sum(), width) * _CATEGORY_WEIGHT / len(counts) ** 0.5
            )
            self.linear.weight.data[:, self.columns] *= _CATEGORY_WEIGHT

    def calibrate(self, states: Array) -> None:
        rows = states.reshape(len(states), -1)
        mean, deviation = rows.mean(0, float), rows.std(0, float)
        # A feature that has not moved yet may move later: guess its size.
        span = self._high - self._low
        guess = np.where((span > 0) & (span < 1e9), span / 3, np.maximum(np.abs(mean), 1))
        moved = deviation > 1e-7 * np.abs(mean) + 1e-30
        self.mean.copy_(torch.from_numpy(mean))
        self.scale.copy_(torch.from_numpy(1 / np.where(moved, deviation, guess)))

    def forward(self, states: Tensor) -> Tensor:
        rows = states if self._is_flat else states.reshape(len(states), -1)
        hidden = self.linear.forward((rows - self.mean).mul_(self.scale))
        if self.table is None:
            return hidden
        categories = rows.index_select(1, self.columns).long() + self.offsets
        return hidden + functional.embedding(categories, self.table).sum(1)


class Pixels(nn.Module):
    """The first layer for an image: channels first, and values up to 1."""

    scale: Tensor

    def __init__(self, layout: tuple[int, int, int, int]) -> None:
        super().__init__()
        self.layout = layout
        self.register_buffer("scale", torch.tensor(1.0))

    def calibrate(self, states: Array) -> None:
        self.scale.fill_(1 / (max(float(states.max()), -float(states.min())) or 1))

    def forward(self, states: Tensor) -> Tensor:
        images = states.view(-1, *self.layout).permute(0, 1, 4, 2, 3).flatten(1, 2)
        # Convolutions on the CPU are quickest with the channels next to each other in memory.
        images = images.contiguous(memory_format=torch.channels_last)
        return images.to(torch.float32, copy=True).mul_(self.scale)


class Head(nn.Module):
    """With `dueling` (Wang et al., arXiv 1511.06581), one more output is the state's value."""

    unit: Tensor

    def __init__(self, width: int, actions: int, quantiles: int, dueling: bool) -> None:
        super().__init__()
        self.quantiles = quantiles
        self.dueling = dueling
        self.actions = actions
        self.linear = nn.Linear(width, quantiles * (actions + dueling))
        self.register_buffer("unit", torch.tensor(1.0))  # the reward that an output of 1 stands for

    def forward(self, hidden: Tensor) -> Tensor:
        return self.mix(self.linear.forward(hidden))

    def rescale(self, factor: float) -> None:
        """Make the outputs larger by this factor. The Q-values stay as they are."""
        with torch.no_grad():
            self.linear.weight.mul_(factor)
            self.linear.bias.mul_(factor)
            self.unit.div_(factor)

    def mix(self, outputs: Tensor) -> Tensor:
        outputs = outputs.view(len(outputs), self.quantiles, -1)
        if not self.dueling:
            return outputs
        advantages, value = outputs.split_with_sizes([self.actions, 1], 2)
        return advantages + (value - advantages.mean(2, keepdim=True))


class Network(nn.Module):
    def __init__(self, problem: Problem, settings: Settings) -> None:
        super().__init__()
        self.actions = problem.actions
        space = problem.states
        layers: list[nn.Module]
        if layout := image_layout(space):
            layers = _convolutions(layout, settings.hidden[0])
        else:
            layers = [Features(space, settings.hidden[0])]
        for width, following in zip(settings.hidden, [*settings.hidden[1:], None], strict=True):
            layers += [nn.LayerNorm(width)] if settings.layer_norm else []
            layers += [nn.ReLU(inplace=True)]
            layers += [nn.Linear(width, following)] if following else []
        layers += [
            Head(settings.hidden[-1], self.actions.width, settings.quantiles, settings.dueling)
        ]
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
        return self.forward(states).mean(1) * self.unit


def seeded_network(problem: Problem, settings: Settings) -> Network:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed_for(settings.seed, Purpose.WEIGHTS))
        return Network(problem, settings)


def image_layout(space: Space) -> tuple[int, int, int, int] | None:
    """Frames, height, width and colours; None for a state that is no picture."""
    match space.input_shape:
        case (height, width) if space.is_image:
            layout = (1, height, width, 1)
        case (first, second, third):
            layout = (
                (first, second, third, 1)
                if first < min(second, third)
                else (1, first, second, third)
            )
        case (frames, height, width, colours):
            layout = (frames, height, width, colours)
        case _:
            return None
    return layout if min(layout[1:3]) >= 5 else None


def _convolutions(layout: tuple[int, int, int, int], width: int) -> list[nn.Module]:
    channels, sides = layout[0] * layout[3], list(layout[1:3])
    if min(sides) >= 36:
        plan = [(32, 8, 4), (64, 4, 2), (64, 3, 1)]  # filters, kernel and stride, as in Nature 2015
    else:
        plan = [(16, 3, 1)] if min(sides) < 16 else [(16, 4, 2), (32, 3, 1)]
    layers: list[nn.Module] = [Pixels(layout)]
    for filters, kernel, stride in plan:
        convolution = nn.Conv2d(channels, filters, kernel, stride)
        layers += [convolution.to(memory_format=torch.channels_last), nn.ReLU(inplace=True)]  # type: ignore[call-overload]
        channels, sides = filters, [(side - kernel) // stride + 1 for side in sides]
    return [*layers, nn.Flatten(), nn.Linear(channels * math.prod(sides), width)]
