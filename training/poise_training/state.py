"""Turn a run's objects into tensors and plain values, and back, for exact resume."""

from typing import Any, ClassVar

import numpy as np
import torch


class Stateful:
    """Names the attributes that change as a run goes on."""

    saved: ClassVar[tuple[str, ...]] = ()

    def get_state(self) -> dict[str, Any]:
        return {name: capture(getattr(self, name)) for name in self.saved}

    def set_state(self, state: dict[str, Any]) -> None:
        for name in self.saved:
            setattr(self, name, _restore(getattr(self, name), state[name]))


def capture(value: Any) -> Any:
    match value:
        case Stateful():
            return value.get_state()
        case torch.nn.Module():
            return dict(value.state_dict())
        case np.random.Generator():
            return value.bit_generator.state
        case np.memmap():
            value.flush()
            return None
        case np.ndarray():
            return torch.from_numpy(value)
    return value


def _restore(value: Any, state: Any) -> Any:
    """In place where others may hold the object. A saved array may be only the part in use."""
    match value:
        case Stateful():
            value.set_state(state)
        case torch.nn.Module():
            value.load_state_dict(state)
        case np.random.Generator():
            value.bit_generator.state = state
        case np.memmap():
            pass
        case np.ndarray():
            if len(state):
                value[: len(state)] = state.numpy()
        case _:
            return state
    return value
