"""One gradient step at a time."""

import copy

import torch
from torch import Tensor

from poise.policy.spaces import Array
from poise_training.agent import objectives
from poise_training.agent.network import Network, Weights
from poise_training.agent.optimizer import Optimizer
from poise_training.replay import Batch
from poise_training.settings import Settings
from poise_training.state import Stateful

_AVERAGE_EVERY = 4  # updates
_SOFTNESS = 0.1  # the temperature of the conservative penalty, in the noise's deviations
_LEAST_NOISE = 0.003


class Learner(Stateful):
    """`average` is the weights' running mean (Polyak and Juditsky, SIAM J. Control Optim. 30)."""

    saved = ("network", "target", "average", "optimizer", "updates")

    def __init__(self, network: Network, settings: Settings, device: torch.device) -> None:
        self.settings = settings
        self.device = device
        self.network = network.to(device)
        self.target = copy.deepcopy(self.network).requires_grad_(False)
        self.average = copy.deepcopy(self.target)
        matrices = self.network.inner_matrices() if settings.muon else []
        self.optimizer = Optimizer(self.network.trainable, matrices, settings.weight_decay)
        self.updates = 0
        self.caution = 0.0  # see `_conservatism`
        self._actions = network.actions
        self._branches = self.network.head.branches
        self._unit = self.network.unit
        self._last: tuple[Tensor, Tensor] | None = None

    def calibrate(self, states: Array, typical_reward: float) -> None:
        if self.settings.normalize:
            self.network.calibrate(states)
        unit = typical_reward if self.settings.normalize else 1
        self._unit.fill_(unit / self.settings.reward_scale)
        self._copy_network()

    def start_from(self, weights: Weights, reward_scale: float) -> None:
        """Their scaling of states comes with them. `reward_scale` is the one that they had."""
        self.network.load_state_dict(weights)
        self.network.head.rescale(self.settings.reward_scale / reward_scale)
        self._copy_network()

    def use_levels(self, coarse: bool) -> None:
        for network in (self.network, self.target, self.average):
            network.head.use_levels(coarse)

    def values(self, states: Array) -> Array:
        """Ranks choices as the Q-values do."""
        with torch.inference_mode():
            return self._branches.values(self.network.forward(self._tensor(states))).cpu().numpy()

    def update(self, batch: Batch, learning_rate: float) -> Array | None:
        """Gives the size of each transition's TD error, if the batch was drawn by priority."""
        s_tm1 = self._tensor(batch.states)
        a_tm1 = self._tensor(batch.actions + self._actions.offsets)
        with torch.no_grad():
            target = self._td_target(batch)
            if self.settings.action_gap:
                target -= self.settings.action_gap * self._action_gap(s_tm1, a_tm1, batch.masks)
        q_tm1 = self.network.forward(s_tm1)
        predicted = self._branches.q_of(q_tm1, a_tm1)
        weights = self._optional(batch.weights)
        loss = objectives.loss(predicted, target, weights, self.settings.huber)
        if self.caution:
            loss = loss + self._conservatism(q_tm1, a_tm1, batch.masks, target - predicted)
        if self._branches.has_fixed_cost and batch.masks is not None:
            loss = loss + self._branches.temptation(q_tm1, self._tensor(batch.masks))
        self.optimizer.minimize(loss, learning_rate)

        self.updates += 1
        self._last = loss, predicted
        self._move_followers()
        if weights is None:
            return None
        return (target - predicted.detach()).mean(1).abs().cpu().numpy()

    def latest(self) -> tuple[float, float] | tuple[None, None]:
        """The last batch's loss, and its mean Q-value in the environment's units."""
        if self._last is None:
            return None, None
        loss, predicted = self._last
        return loss.item(), (predicted.mean() * self._unit).item()

    def weights(self) -> Weights:
        """Those to evaluate and export."""
        network = self.average if self.settings.averaging else self.network
        return {name: w.to("cpu", copy=True) for name, w in network.state_dict().items()}

    def _td_target(self, batch: Batch) -> Tensor:
        """With `double`, it is that of van Hasselt et al. (arXiv 1509.06461)."""
        r_t = self._tensor(batch.returns) / self._unit
        if not batch.discounts.any():  # as in a table of single decisions
            return r_t.unsqueeze(1)
        s_t = self._tensor(batch.next_states)
        q_t_value = self.target.forward(s_t)
        q_t_selector = self.network.forward(s_t) if self.settings.double else q_t_value
        q_t = self._branches.q_of(q_t_value, self._greedy(q_t_selector, batch.next_masks))
        return objectives.td_target(r_t, self._tensor(batch.discounts), q_t)

    def _action_gap(self, s_tm1: Tensor, a_tm1: Tensor, masks: Array | None) -> Tensor:
        """Advantage learning (Bellemare et al., arXiv 1512.04860) takes a share off targets."""
        q_tm1, q_of = self.target.forward(s_tm1), self._branches.q_of
        return (q_of(q_tm1, self._greedy(q_tm1, masks)) - q_of(q_tm1, a_tm1)).mean(1, keepdim=True)

    def _conservatism(
        self, q_tm1: Tensor, a_tm1: Tensor, masks: Array | None, td_errors: Tensor
    ) -> Tensor:
        """Conservative Q-learning's penalty (Kumar et al., arXiv 2006.04779), sized by the noise.

        An action then needs an advantage in proportion to `caution`, and to how rare it is.
        """
        noise = td_errors.detach().square().mean().sqrt().clamp(min=_LEAST_NOISE)
        temperature = _SOFTNESS * noise
        likelihood = self._branches.log_softmax_of(
            q_tm1 / temperature, self._optional(masks), a_tm1
        )
        return -self.caution * noise * temperature * likelihood.mean()

    def _greedy(self, q: Tensor, masks: Array | None) -> Tensor:
        choices = self._actions.best(self._branches.values(q).cpu().numpy(), masks)
        return self._tensor(choices + self._actions.offsets)

    def _move_followers(self) -> None:
        settings = self.settings
        if self.updates % settings.target_every == 0:
            self._move(self.target, settings.tau)
        if settings.averaging and self.updates % _AVERAGE_EVERY == 0:
            self._move(self.average, 1 / (1 + settings.averaging * self.updates / _AVERAGE_EVERY))

    def _move(self, follower: Network, share: float) -> None:
        with torch.no_grad():
            torch._foreach_lerp_(follower.trainable, self.network.trainable, share)

    def _copy_network(self) -> None:
        for follower in (self.target, self.average):
            follower.load_state_dict(self.network.state_dict())

    def _tensor(self, array: Array) -> Tensor:
        tensor = torch.from_numpy(array)
        return tensor if self.device.type == "cpu" else tensor.to(self.device)

    def _optional(self, array: Array | None) -> Tensor | None:
        return None if array is None else self._tensor(array)
