"""Which transitions go into a batch."""

from typing import Any

import numpy as np

from poise.policy.spaces import Array
from poise_training.state import Stateful


class Uniform(Stateful):
    saved = ("rng",)

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng

    def admit(self, start: int, spans: Array) -> None:
        """Slots from `start` on have changed. Those with a span are transitions."""

    def draw(self, size: int, spans: Array, progress: float) -> tuple[Array, Array | None]:
        """Slots, and the weights that correct for how they were drawn."""
        slots = self._try(size + size // 4 + 8, spans)
        while len(slots) < size:
            slots = np.concatenate([slots, self._try(2 * size, spans)])
        return slots[:size], None

    def update(self, slots: Array, td_errors: Array) -> None:
        """Learn how wrong the network was about these."""

    def _try(self, count: int, spans: Array) -> Array:
        slots = (self.rng.random(count) * len(spans)).astype(np.int64)
        return slots.compress(spans.take(slots))


class Weighted(Uniform):
    """Drawn evenly, with a fixed weight for each slot."""

    def __init__(self, rng: np.random.Generator, weights: Array) -> None:
        super().__init__(rng)
        self._weights = weights

    def draw(self, size: int, spans: Array, progress: float) -> tuple[Array, Array | None]:
        slots, _ = super().draw(size, spans, progress)
        return slots, self._weights[slots]


class Prioritized(Stateful):
    """Prioritised replay (Schaul et al., arXiv 1511.05952). New transitions come first."""

    saved = ("rng", "tree", "highest")

    def __init__(self, rng: np.random.Generator, slots: int, alpha: float, beta: float) -> None:
        self.rng = rng
        self.alpha = alpha
        self.beta = beta
        self.tree = SumTree(slots)
        self.highest = 1.0

    def admit(self, start: int, spans: Array) -> None:
        self.tree.set(np.arange(start, start + len(spans)), (spans > 0) * self.highest)

    def draw(self, size: int, spans: Array, progress: float) -> tuple[Array, Array | None]:
        slots = self.tree.find((np.arange(size) + self.rng.random(size)) / size)
        priorities = self.tree.leaves[slots]
        weights = (priorities.min() / priorities) ** (self.beta + (1 - self.beta) * progress)
        return slots, weights.astype(np.float32)

    def update(self, slots: Array, td_errors: Array) -> None:
        priorities = (np.nan_to_num(td_errors, posinf=0) + 1e-3) ** self.alpha
        self.tree.set(slots, priorities)
        self.highest = max(self.highest, float(priorities.max()))


Sampler = Uniform | Prioritized


class SumTree(Stateful):
    """A wide and shallow one, because a NumPy call costs as much as hundreds of additions."""

    FANOUT, TOP = 16, 4096
    saved = ("leaves",)

    def __init__(self, size: int) -> None:
        depth = 0
        while size > self.TOP:
            size, depth = -(-size // self.FANOUT), depth + 1
        self._levels = [np.zeros(size * self.FANOUT**power) for power in range(depth, -1, -1)]
        self.leaves = self._levels[0]
        self._stale: list[Array] = []
        self._running_sums = np.tril(np.ones((self.FANOUT + 1, self.FANOUT)), -1)

    def set(self, indices: Array, values: Array) -> None:
        self.leaves[indices] = values
        self._stale.append(indices)

    def find(self, shares: Array) -> Array:
        """For each share in [0, 1), the leaf at which the running sum passes that of the total."""
        self._refresh()
        sums = self._levels[-1].cumsum()
        targets = np.minimum(shares, 1 - 1e-12) * sums[-1]
        nodes: Array = sums.searchsorted(targets, "right")
        targets -= sums[nodes] - self._levels[-1][nodes]
        columns = np.arange(len(nodes))
        for level in self._levels[-2::-1]:
            sums = self._running_sums @ level.reshape(-1, self.FANOUT).take(nodes, 0).T
            # Rounding must not carry a target past either end, onto an empty leaf.
            targets = np.minimum(np.maximum(targets, 0), sums[-1] * (1 - 1e-12))
            children = (sums[1:] <= targets).sum(0)
            targets -= sums[children, columns]
            nodes = nodes * self.FANOUT + children
        return nodes

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self._stale.append(np.arange(0, len(self.leaves), self.FANOUT))

    def _refresh(self) -> None:
        """Sums are made anew from their children, so no error builds up."""
        if self._stale:
            nodes, self._stale = np.concatenate(self._stale), []
            for below, above in zip(self._levels, self._levels[1:], strict=False):
                nodes = nodes // self.FANOUT
                above[nodes] = np.einsum("ij->i", below.reshape(-1, self.FANOUT).take(nodes, 0))
