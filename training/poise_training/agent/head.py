"""A network's last layer: a value for each choice of each branch."""

import numpy as np
import torch
from torch import Tensor, nn

from poise.policy.actions import Actions, Block
from poise_training.agent.branches import Branches
from poise_training.levels import coarse_levels
from poise_training.settings import Settings

_CURVES = 12  # whose sum is a Box's advantages
_MOST_ORDERED = 256


class Head(nn.Module):
    """With `dueling` (Wang et al., arXiv 1511.06581), one more output is the state's value.

    Branches always share such a value, and each has only its advantages to learn.
    """

    unit: Tensor

    def __init__(self, width: int, actions: Actions, settings: Settings) -> None:
        super().__init__()
        self.quantiles = quantiles = settings.quantiles
        is_plain = actions.is_discrete and not settings.ordered_actions
        self.dueling = settings.dueling or not is_plain
        self.branches = Branches(actions)
        # An action's Q-value is its branches' mean, so each must give larger advantages.
        gain = actions.branches**0.5
        self.blocks = [
            _Advantages(block, gain, settings.ordered_actions) for block in actions.blocks
        ]
        self.registered = nn.ModuleList(self.blocks)
        self._splits = [block.outputs for block in self.blocks]
        self._splits += [self.dueling, self.branches.has_fixed_cost]
        self.linear = nn.Linear(width, quantiles * sum(self._splits))
        if not is_plain:  # no choice starts out ahead
            with torch.no_grad():
                for parameter in self.linear.parameters():
                    by_quantile = parameter.view(quantiles, sum(self._splits), -1)
                    by_quantile[:, : sum(self._splits[:-2])] = 0
                    by_quantile.mul_(0.1)
        self.register_buffer("unit", torch.tensor(1.0))  # the reward that an output of 1 stands for

    def forward(self, hidden: Tensor) -> Tensor:
        return self.mix(self.linear.forward(hidden))

    def rescale(self, factor: float) -> None:
        """Make the outputs larger by this factor. The Q-values stay as they are."""
        with torch.no_grad():
            self.linear.weight.mul_(factor)
            self.linear.bias.mul_(factor)
            self.unit.div_(factor)

    def use_levels(self, coarse: bool) -> None:
        for block in self.blocks:
            if block.has_levels and block.curves is not None:
                block.curves.copy_(_chebyshev(block.size, coarse) * block.gain)

    def mix(self, outputs: Tensor) -> Tensor:
        """It is linear, so an export folds it into the weights."""
        outputs = outputs.view(len(outputs), self.quantiles, -1)
        if not self.dueling:
            return outputs
        *parts, value, fixed_cost = outputs.split_with_sizes(self._splits, 2)
        q = [block.forward(part, value) for block, part in zip(self.blocks, parts, strict=True)]
        q += [fixed_cost] * self.branches.has_fixed_cost
        return q[0] if len(q) == 1 else torch.cat(q, 2)


class _Advantages(nn.Module):
    """A block's values: the state's, plus advantages that have a mean of 0 in each branch."""

    curves: Tensor | None

    def __init__(self, block: Block, gain: float, ordered: bool) -> None:
        super().__init__()
        self.branches = block.branches
        self.size = block.size
        self.gain = gain
        self.has_levels = block.ordered
        curves = None
        if block.ordered and block.size > 2:
            curves = _chebyshev(block.size, coarse=False) * gain
        elif ordered and 2 < block.size <= _MOST_ORDERED:
            curves = _cosines(block.size) * gain
        self.register_buffer("curves", curves)
        self.outputs = block.branches * (block.size if curves is None else len(curves))

    def forward(self, outputs: Tensor, value: Tensor) -> Tensor:
        if self.gain == 1 and self.curves is None:
            return outputs + (value - outputs.mean(2, keepdim=True))
        by_branch = outputs.reshape(*outputs.shape[:2], self.branches, -1)
        if self.curves is None:
            advantages = (by_branch - by_branch.mean(3, keepdim=True)) * self.gain
        else:
            advantages = by_branch @ self.curves.to(outputs.dtype)
        return advantages.flatten(2) + value


def _chebyshev(levels: int, coarse: bool) -> Tensor:
    """Polynomials over the levels, the rougher the smaller.

    What one level earns then teaches its neighbours too, so fine levels cost little experience.
    `coarse` ones are straight between the coarse levels, so that the best level is one of those.
    """
    knots = coarse_levels(levels)
    degrees = np.arange(1, min(levels, _CURVES + 1))[:, None]
    curves = np.cos(degrees * np.arccos(np.linspace(-1, 1, levels))) / np.maximum(degrees / 2, 1)
    curves -= curves[:, knots].mean(1, keepdims=True)
    if coarse:
        curves = np.array([np.interp(range(levels), knots, curve[knots]) for curve in curves])
        curves[len(knots) - 1 :] = 0
    return torch.tensor(curves, dtype=torch.float32)


def _cosines(choices: int) -> Tensor:
    """As many as give every choice a value of its own, should it need one."""
    waves = torch.arange(1, choices).unsqueeze(1)
    curves = torch.cos(torch.pi * waves * (torch.arange(choices) + 0.5) / choices)
    return curves / (waves / 2).clamp(1, 4)
