"""The maths of Q-learning. Values are [batch, quantiles, actions]; plain DQN has one quantile."""

import torch
from torch import Tensor
from torch.nn import functional


def of_actions(values: Tensor, actions: Tensor) -> Tensor:
    """Each row's quantiles for its own action."""
    return values.gather(2, actions.view(-1, 1, 1).expand(-1, values.shape[1], 1)).squeeze(2)


def greedy(values: Tensor, masks: Tensor | None) -> Tensor:
    totals = values.sum(1) if values.shape[1] > 1 else values.squeeze(1)
    return (totals if masks is None else totals.where(masks, -torch.inf)).max(1).indices


def targets(
    returns: Tensor, discounts: Tensor, choosing: Tensor, valuing: Tensor, masks: Tensor | None
) -> Tensor:
    """One set of the next state's values chooses an allowed action, and another values it."""
    onward = of_actions(valuing, greedy(choosing, masks))
    return torch.addcmul(returns.unsqueeze(1), discounts.unsqueeze(1), onward)


def regrets(values: Tensor, actions: Tensor, masks: Tensor | None) -> Tensor:
    """How far each action's value lies below the best allowed one's."""
    lost = of_actions(values, greedy(values, masks)) - of_actions(values, actions)
    return lost.mean(1, keepdim=True)


def loss(predicted: Tensor, wanted: Tensor, weights: Tensor | None, huber: bool) -> Tensor:
    count = predicted.shape[1]
    if count == 1:
        measure = functional.huber_loss if huber else functional.mse_loss
        if weights is None:
            return measure(predicted, wanted)
        losses = measure(predicted, wanted, reduction="none")
    else:
        errors = wanted.unsqueeze(1) - predicted.unsqueeze(2)
        levels = (torch.arange(count, device=errors.device).unsqueeze(1) + 0.5) / count
        sizes = functional.smooth_l1_loss(
            errors, torch.zeros_like(errors), reduction="none", beta=float(huber)
        )
        losses = (sizes * torch.where(errors < 0, 1 - levels, levels)).mean(2)
    return (losses if weights is None else losses * weights.unsqueeze(1)).mean()
