"""The maths of Q-learning (Mnih et al., Nature 518, 2015).

Q-values are [batch, quantiles, columns]; plain DQN has one quantile. An action is given as the
column of its choice in each branch, [batch, branches]. Names ending in `_tm1` belong to the state
that was acted in, and those ending in `_t` to the state to bootstrap from.
"""

import torch
from torch import Tensor
from torch.nn import functional

from poise.policy.actions import Actions


def q_of(q: Tensor, columns: Tensor) -> Tensor:
    """Each row's quantiles for its own action: the mean of its choices'.

    That is the decoupled Q-network of Seyde et al. (arXiv 2210.12566).
    """
    chosen = q.gather(2, columns.unsqueeze(1).expand(-1, q.shape[1], -1))
    return chosen.squeeze(2) if chosen.shape[2] == 1 else chosen.mean(2)


def greedy(q: Tensor, masks: Tensor | None, actions: Actions) -> Tensor:
    totals = q.sum(1) if q.shape[1] > 1 else q.squeeze(1)
    allowed = totals if masks is None else totals.where(masks, -torch.inf)
    choices = actions.best(allowed.cpu().numpy())
    return torch.from_numpy(choices + actions.offsets).to(q.device)


def td_target(r_t: Tensor, discount_t: Tensor, q_t_value: Tensor, a_t: Tensor) -> Tensor:
    """Double Q-learning (van Hasselt et al., arXiv 1509.06461), if other weights chose `a_t`."""
    return torch.addcmul(r_t.unsqueeze(1), discount_t.unsqueeze(1), q_of(q_t_value, a_t))


def action_gap(q_tm1: Tensor, a_tm1: Tensor, best: Tensor) -> Tensor:
    """Advantage learning (Bellemare et al., arXiv 1512.04860) lowers targets by a share of it."""
    return (q_of(q_tm1, best) - q_of(q_tm1, a_tm1)).mean(1, keepdim=True)


def loss(predicted: Tensor, target: Tensor, weights: Tensor | None, huber: bool) -> Tensor:
    if predicted.shape[1] > 1:
        losses = _quantile_losses(predicted, target, huber)
    else:
        measure = functional.huber_loss if huber else functional.mse_loss
        if weights is None:
            return measure(predicted, target)
        losses = measure(predicted, target, reduction="none")
    return (losses if weights is None else losses * weights.unsqueeze(1)).mean()


def _quantile_losses(predicted: Tensor, target: Tensor, huber: bool) -> Tensor:
    """QR-DQN (Dabney et al., arXiv 1710.10044)."""
    count = predicted.shape[1]
    td_errors = target.unsqueeze(1) - predicted.unsqueeze(2)
    taus = (torch.arange(count, device=td_errors.device).unsqueeze(1) + 0.5) / count
    sizes = functional.smooth_l1_loss(
        td_errors, torch.zeros_like(td_errors), reduction="none", beta=float(huber)
    )
    return (sizes * torch.where(td_errors < 0, 1 - taus, taus)).mean(2)
