"""From states to another tool's inputs. With several, a state is an object with their names."""

from typing import Any

import numpy as np

from poise.errors import PolicyError, RequestError
from poise.policy.spaces import Array, Json, build_space

# Godot RL's and ML-Agents' recurrent state, in and out. Their files have it even where it is idle.
CARRIED = {"state_ins": "state_outs", "recurrent_in": "recurrent_out"}

_MASKS = "action_masks"  # ML-Agents'
_WHOLE_LIMIT = 2**24 - 1  # states pass through float32
_DTYPES = {
    "tensor(float)": "float32",
    "tensor(double)": "float64",
    **{
        f"tensor({name})": name
        for name in ("float16", "uint8", "int8", "int16", "int32", "int64", "bool")
    },
}


class Inputs:
    def __init__(self, tensors: list[Any]) -> None:
        if not tensors or any(tensor.type not in _DTYPES for tensor in tensors):
            raise PolicyError(f"its inputs are {listed(tensors)}; Poise needs arrays of numbers")
        every = [_Input(tensor) for tensor in tensors]
        self.take_batches = all(each.has_batch for each in every)
        self._idle = [each for each in every if len(every) > 1 and each.is_idle]
        self._used = [each for each in every if each not in self._idle]
        if len(every) == 1:
            self.space = build_space(every[0].box)
        else:
            members = {each.name: each.as_member() for each in every}
            self.space = build_space({"type": "Dict", "order": [*members], "spaces": members})

    def feed(self, states: Array, carried: float = 0) -> dict[str, Array]:
        rows = states.reshape(len(states), -1)
        feed = {
            each.name: each.tensor(rows[:, self.space.columns(leaf)])
            for each, leaf in zip(self._used, self.space.leaves, strict=True)
        }
        for each in self._idle:
            feed[each.name] = each.tensor(np.full((len(rows), *each.shape), carried))
        return feed


class _Input:
    def __init__(self, tensor: Any) -> None:
        self.name: str = tensor.name
        self.has_batch, self.shape = _split_shape(tensor)
        self.is_idle = self.name in CARRIED or 0 in self.shape
        self._dtype = np.dtype(_DTYPES[tensor.type])
        low, high = {"uint8": (0, 255), "bool": (0, 1)}.get(self._dtype.name, (None, None))
        self.box: Json = {"type": "Box", "shape": self.shape, "dtype": self._dtype.name}
        self.box |= {"low": low, "high": high}

    def as_member(self) -> Json:
        if self.is_idle:
            return {"type": "Unused", "was": "Box"}
        if self.name == _MASKS:
            return self.box | {"type": "MultiBinary", "dtype": "int8", "low": 0, "high": 1}
        return self.box | {"picture": True} if len(self.shape) > 2 else self.box

    def tensor(self, rows: Array) -> Array:
        if self._dtype.kind in "iu" and rows.size:
            least = max(np.iinfo(self._dtype).min, -_WHOLE_LIMIT)
            most = min(np.iinfo(self._dtype).max, _WHOLE_LIMIT)
            if not least <= rows.min() <= rows.max() <= most:
                problem = f"the numbers of {self.name!r} must be from {least} to {most}"
                raise RequestError(problem, "bad_state")
        batch = [len(rows)] if self.has_batch else []
        return rows.astype(self._dtype).reshape(batch + self.shape)


def listed(tensors: list[Any]) -> str:
    return ", ".join(f"{t.name!r} ({t.type}, {t.shape})" for t in tensors) or "none"


def _split_shape(tensor: Any) -> tuple[bool, list[int]]:
    """Whether the input has a batch axis, and the shape of one state."""
    first, *rest = tensor.shape or [0]
    if all(isinstance(length, int) for length in rest):
        if first == 1 or not isinstance(first, int):
            return True, rest
        if first and not rest:
            return False, [first]
    raise PolicyError(
        f"its input is {listed([tensor])}; Poise needs a batch axis that is free or 1, "
        "then the state's fixed shape"
    )
