"""One gradient step at a time."""

import copy

import torch
from torch import Tensor

from poise.policy.spaces import Array
from poise_training.agent import objectives
from poise_training.agent.network import Network
from poise_training.agent.optimizer import Optimizer
from poise_training.replay import Batch
from poise_training.settings import Settings
from poise_training.state import Stateful

_AVERAGE_EVERY = 4  # updates


class Learner(Stateful):
    saved = ("network", "target", "average", "optimizer", "updates")

    def __init__(self, network: Network, settings: Settings, device: torch.device) -> None:
        self.network, self.settings, self.device = network.to(device), settings, device
        self.target = copy.deepcopy(self.network).requires_grad_(False)
        self.average = copy.deepcopy(self.target)
        matrices = self.network.inner_matrices() if settings.muon else []
        self.optimizer = Optimizer(self.network.trainable, matrices)
        self.updates = 0
        self._unit = self.network.unit
        self._last: tuple[Tensor, Tensor] | None = None

    def calibrate(self, states: Array, typical_reward: float) -> None:
        if self.settings.normalize:
            self.network.calibrate(states)
        unit = typical_reward if self.settings.normalize else 1
        self._unit.fill_(unit / self.settings.reward_scale)
        self.load(self.network.state_dict())

    def load(self, weights: dict[str, Tensor]) -> None:
        for network in (self.network, self.target, self.average):
            network.load_state_dict(weights)

    def values(self, states: Array) -> Array:
        """Ranks actions as the Q-values do."""
        with torch.inference_mode():
            return self.network.forward(self._tensor(states)).sum(1).cpu().numpy()

    def update(self, batch: Batch, rate: float) -> Array | None:
        """Gives each transition's error, if the batch was drawn by priority."""
        tensor, settings = self._tensor, self.settings
        with torch.no_grad():
            next_states = tensor(batch.next_states)
            valuing = self.target.forward(next_states)
            choosing = self.network.forward(next_states) if settings.double else valuing
            masks = None if batch.next_masks is None else tensor(batch.next_masks)
            returns = tensor(batch.returns) / self._unit
            wanted = objectives.targets(returns, tensor(batch.discounts), choosing, valuing, masks)
        states, actions = tensor(batch.states), tensor(batch.actions)
        predicted = objectives.of_actions(self.network.forward(states), actions)
        if settings.action_gap:
            masks = None if batch.masks is None else tensor(batch.masks)
            with torch.no_grad():
                before = self.target.forward(states)
                wanted -= settings.action_gap * objectives.regrets(before, actions, masks)
        weights = None if batch.weights is None else tensor(batch.weights)
        loss = objectives.loss(predicted, wanted, weights, settings.huber)
        self.optimizer.minimize(loss, rate)

        self.updates += 1
        self._last = loss, predicted
        if self.updates % settings.target_every == 0:
            self._move(self.target, settings.tau)
        if settings.averaging and self.updates % _AVERAGE_EVERY == 0:
            self._move(self.average, 1 / (1 + settings.averaging * self.updates / _AVERAGE_EVERY))
        if weights is None:
            return None
        return (wanted - predicted.detach()).mean(1).abs().cpu().numpy()

    def latest(self) -> tuple[float, float] | tuple[None, None]:
        """The last batch's loss, and its mean Q-value in the environment's units."""
        if self._last is None:
            return None, None
        loss, predicted = self._last
        return loss.item(), (predicted.mean() * self._unit).item()

    def weights(self) -> dict[str, Tensor]:
        """Those to evaluate and export."""
        network = self.average if self.settings.averaging else self.network
        return {name: w.to("cpu", copy=True) for name, w in network.state_dict().items()}

    def _move(self, follower: Network, share: float) -> None:
        with torch.no_grad():
            torch._foreach_lerp_(follower.trainable, self.network.trainable, share)

    def _tensor(self, array: Array) -> Tensor:
        tensor = torch.from_numpy(array)
        return tensor if self.device.type == "cpu" else tensor.to(self.device)
