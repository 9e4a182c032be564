"""From the values of choices to the value of a whole action.

It is the mean of its choices' values, as in the decoupled Q-network of Seyde et al. (arXiv
2210.12566). No such mean can hold a cost that the branches share, such as that of a delivery, which
only doing nothing at all saves. So with several branches, the network has one more column: a
fixed cost, whose size is added to the value of the idle action. Forces and torques have none.
"""

import numpy as np
import torch
from torch import Tensor, nn

from poise.policy.actions import Actions


class Branches(nn.Module):
    """`q` is always [batch, quantiles, columns]. An action is its columns, [batch, branches]."""

    idle: Tensor
    is_idle: Tensor

    def __init__(self, actions: Actions) -> None:
        super().__init__()
        self.actions = actions
        leaves = actions.space.leaves
        turns_both_ways = any(not leaf.whole and leaf.low.min() < 0 for leaf in leaves)
        self.has_fixed_cost = actions.branches > 1 and not turns_both_ways
        idle = actions.offsets + [np.abs(levels).argmin() for levels in actions.levels]
        is_idle = np.isin(range(actions.width), idle)
        self.register_buffer("idle", torch.from_numpy(idle), persistent=False)
        self.register_buffer("is_idle", torch.from_numpy(is_idle), persistent=False)

    def q_of(self, q: Tensor, action: Tensor) -> Tensor:
        """Each row's quantiles for its own action."""
        chosen = q.gather(2, action.unsqueeze(1).expand(-1, q.shape[1], -1))
        if not self.has_fixed_cost:
            return chosen.squeeze(2) if chosen.shape[2] == 1 else chosen.mean(2)
        saves = (action == self.idle).all(1, keepdim=True)
        return chosen.mean(2) + saves * q[:, :, -1].abs()

    def values(self, q: Tensor) -> Tensor:
        """[batch, choices], such that each branch's best choice makes the best action."""
        mean = q.mean(1) if q.shape[1] > 1 else q.squeeze(1)
        if not self.has_fixed_cost:
            return mean
        choices, fixed_cost = mean[:, :-1], mean[:, -1:].abs()
        acting = self._best(choices).mean(1, keepdim=True)
        idling = choices.index_select(1, self.idle).mean(1, keepdim=True) + fixed_cost
        if_idle = torch.where(self.is_idle, idling, choices.minimum(acting))
        return torch.where(idling > acting, if_idle, choices)

    def temptation(self, q: Tensor, masks: Tensor) -> Tensor:
        """A loss for whatever is forbidden and looks best, as `values` cannot see the masks."""
        mean = q.mean(1)
        choices, fixed_cost = mean[:, :-1], mean[:, -1]
        allowed = self._best(choices.detach().where(masks, -torch.inf))
        cannot_idle = ~masks.index_select(1, self.idle).all(1)
        excess = self._best(choices) - allowed
        return excess.square().mean() + (fixed_cost * cannot_idle).square().mean()

    def log_softmax_of(self, logits: Tensor, masks: Tensor | None, action: Tensor) -> Tensor:
        """Of each branch's choice among those allowed, as [batch, branches]."""
        choices = logits.mean(1)[:, : self.actions.width]
        allowed = choices if masks is None else choices.where(masks, -torch.inf)
        totals = [part.logsumexp(2) for part in self._by_branch(allowed)]
        return choices.gather(1, action) - torch.cat(totals, 1)

    def _by_branch(self, choices: Tensor) -> list[Tensor]:
        return [choices[:, b.columns].reshape(-1, b.branches, b.size) for b in self.actions.blocks]

    def _best(self, choices: Tensor) -> Tensor:
        """Each branch's highest value."""
        return torch.cat([part.amax(2) for part in self._by_branch(choices)], 1)
