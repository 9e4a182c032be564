"""The maths of Q-learning (Mnih et al., Nature 518, 2015).

The values of an action are [batch, quantiles]; plain DQN has one quantile. Names ending in `_tm1`
belong to the state that was acted in, and those ending in `_t` to the state to bootstrap from.
"""

import torch
from torch import Tensor
from torch.nn import functional


def td_target(r_t: Tensor, discount_t: Tensor, q_t: Tensor) -> Tensor:
    return torch.addcmul(r_t.unsqueeze(1), discount_t.unsqueeze(1), q_t)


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
