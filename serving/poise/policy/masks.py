"""Which actions are allowed: as the caller says, as the state says, or both."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from poise.errors import RequestError
from poise.policy.actions import Actions
from poise.policy.metadata import Metadata
from poise.policy.spaces import Array, Group, Leaf, Space

KEY = "action_mask"


class Masks:
    def __init__(self, metadata: Metadata, states: Space, actions: Actions | None) -> None:
        self._actions = actions
        self._count = len(metadata.actions)
        self.columns = _columns_in(states, self._count) if metadata.masked else None
        self.are_needed = metadata.masked and self.columns is None  # beside the state
        flags = {"type": "MultiBinary", "dtype": "int8", "low": 0, "high": 1}
        self._space = Space(flags | {"shape": [self._count or 1]}, KEY)

    def read(self, mask: Any) -> Array:
        """One mask, as a batch of one."""
        return self._read(self._space.encode, mask)

    def read_batch(self, masks: Sequence[Any]) -> Array:
        return self._read(self._space.encode_batch, masks)

    def accept(self, masks: Array) -> Array:
        return self._read(self._space.accept, masks)

    def allowed(self, states: Array, sent: Array | None) -> Array | None:
        """For each state, a flag for each Q-value; or None, where all are allowed."""
        if sent is not None and len(sent) != len(states):
            raise _bad_mask(f"there are {len(states)} states but {len(sent)} masks")
        if self.columns is not None:
            own = self._some(states[:, self.columns] > 0, f"the state's {KEY}")
            return own if sent is None else self._some(own & sent, f"{KEY}, with the state's own,")
        if sent is not None:
            return self._some(sent, KEY)
        if self.are_needed and len(states):
            raise _bad_mask(
                "this policy was trained with action masks, so it needs one: send action_mask "
                f"(action_masks in a batch), {self._count} booleans for each state"
            )
        return None

    def _some(self, allowed: Array, name: str) -> Array:
        assert self._actions
        has_any = np.logical_or.reduceat(allowed, self._actions.offsets, axis=1)
        if has_any.all():
            return allowed
        row, branch = divmod(int(has_any.argmin()), self._actions.branches)
        what = "action"
        if self._actions.branches > 1:
            first = self._actions.offsets[branch]
            flags = f"flags {first} to {first + self._actions.sizes[branch] - 1}"
            what = f"choice of {self._actions.branch_names()[branch]} ({flags})"
        where = "" if len(allowed) == 1 else f" for states[{row}]"
        raise _bad_mask(f"{name} allows no {what}{where}; at least one must be true")

    def _read(self, encode: Callable[[Any], Array], masks: Any) -> Array:
        if not self._count:
            raise _bad_mask("this policy gives no Q-values, so it takes no mask")
        try:
            return encode(masks) > 0
        except RequestError as error:
            raise _bad_mask(str(error)) from None


def _columns_in(states: Space, actions: int) -> slice | None:
    """RLlib's and PettingZoo's convention: a Dict with a flag for each action under `KEY`."""
    part = states.root.members.get(KEY) if isinstance(states.root, Group) else None
    return states.columns(part) if isinstance(part, Leaf) and part.size == actions else None


def _bad_mask(message: str) -> RequestError:
    return RequestError(message, "bad_mask")
