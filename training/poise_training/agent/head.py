"""A network's last layer: a value for each choice of each branch."""

import torch
from torch import Tensor, nn

from poise.policy.actions import Actions, Block

_CURVES = 12  # whose sum is a Box's advantages
_FIRST_WEIGHT = 0.1  # the branches' advantages start small, or their noise would choose


class Head(nn.Module):
    """With `dueling` (Wang et al., arXiv 1511.06581), one more output is the state's value.

    Branches always share such a value, and each has only its advantages to learn.
    """

    unit: Tensor

    def __init__(self, width: int, actions: Actions, quantiles: int, dueling: bool) -> None:
        super().__init__()
        self.quantiles = quantiles
        self.dueling = dueling or not actions.is_discrete
        # An action's Q-value is its branches' mean, so each must give larger advantages.
        gain = actions.branches**0.5
        self.blocks = [_Advantages(block, gain) for block in actions.blocks]
        self.registered = nn.ModuleList(self.blocks)
        self._splits = [*(block.outputs for block in self.blocks), 1]
        self.linear = nn.Linear(width, quantiles * (sum(self._splits[:-1]) + self.dueling))
        if not actions.is_discrete:
            self.linear.weight.data *= _FIRST_WEIGHT
            self.linear.bias.data.zero_()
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
        """It is linear, so an export folds it into the weights."""
        outputs = outputs.view(len(outputs), self.quantiles, -1)
        if not self.dueling:
            return outputs
        *parts, value = outputs.split_with_sizes(self._splits, 2)
        q = [block.forward(part, value) for block, part in zip(self.blocks, parts, strict=True)]
        return q[0] if len(q) == 1 else torch.cat(q, 2)


class _Advantages(nn.Module):
    """A block's values: the state's, plus advantages that have a mean of 0 in each branch."""

    curves: Tensor | None

    def __init__(self, block: Block, gain: float) -> None:
        super().__init__()
        self.branches = block.branches
        self.gain = gain
        curves = _chebyshev(block.size) * gain if block.ordered and block.size > 2 else None
        self.register_buffer("curves", curves, persistent=False)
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


def _chebyshev(levels: int) -> Tensor:
    """Polynomials over the levels, the rougher the smaller.

    What one level earns then teaches its neighbours too, so fine levels cost no more experience.
    """
    degrees = torch.arange(1, min(levels, _CURVES + 1)).unsqueeze(1)
    curves = torch.cos(degrees * torch.linspace(-1, 1, levels).acos())
    return (curves - curves.mean(1, keepdim=True)) / (degrees / 2).clamp(min=1)
