"""A policy, run in this process."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from poise.errors import PolicyError, RequestError
from poise.policy.foreign import Network, adopt
from poise.policy.metadata import METADATA_KEY, Metadata, is_ours
from poise.policy.model_file import ModelFile
from poise.policy.spaces import Array, Leaf, build_space

BUNDLED = Path(__file__).with_name("cartpole.onnx")

# Larger batches run in parts, which bounds the memory that the network's activations take.
_NUMBERS_PER_RUN = 1 << 19


class Decisions(NamedTuple):
    states: Array
    masks: Array | None
    actions: Array
    q_values: Array | None  # None where another tool's file gives only the action


class Policy:
    """Picks the allowed action with the highest Q-value."""

    def __init__(self, file: ModelFile, onnx_output: str | None = None) -> None:
        session = file.session()
        self._network: Network
        if is_ours(file.content):
            stored = session.get_modelmeta().custom_metadata_map[METADATA_KEY]
            self.metadata = Metadata.from_json(stored)
            self._network = lambda states: session.run(["q_values"], {"state": states})[0]
        else:
            self.metadata, self._network = adopt(session, onnx_output)
        self.file, self.version = file, file.version
        self.space = build_space(self.metadata.state_space)
        self._rows_per_run = max(1, _NUMBERS_PER_RUN // self.space.size)
        self._first_action = (self.metadata.action_space or {}).get("start", 0)
        self._mask_space = Leaf(mask_description(len(self.metadata.actions)))
        self.decide(self.space.encode(self.space.example()), self._trial_mask())

    @classmethod
    def load(cls, path: str | PathLike[str], onnx_output: str | None = None) -> "Policy":
        """Open a policy file, or a run's folder. `onnx_output` picks among another tool's."""
        path = Path(path)
        if path.is_dir():
            path /= "policy.onnx"
        try:
            return cls(ModelFile.read(path), onnx_output)
        except (PolicyError, RequestError) as error:
            raise PolicyError(f"cannot load the policy {path}: {error}") from None

    def act(self, state: Any, action_mask: Any = None) -> int:
        masks = None if action_mask is None else self.read_masks([action_mask], "action_mask")
        return int(self.decide(self.space.encode(state), masks).actions[0])

    def read_masks(self, masks: Sequence[Any], name: str) -> Array:
        if not self.metadata.actions:
            raise RequestError("this policy gives no Q-values, so it takes no mask", "bad_mask")
        try:
            allowed = self._mask_space.encode_batch(masks) > 0
        except RequestError as error:
            ours = "states[0]" if name == "action_mask" else "states"
            raise RequestError(str(error).replace(ours, name, 1), "bad_mask") from None
        some = allowed.any(axis=1)
        if not some.all():
            where = name if name == "action_mask" else f"{name}[{some.argmin()}]"
            raise RequestError(f"{where} allows no action; at least one must be true", "bad_mask")
        return allowed

    def decide(self, states: Array, masks: Array | None = None) -> Decisions:
        """Act on a batch of encoded states."""
        if masks is not None and len(masks) != len(states):
            raise RequestError(f"there are {len(states)} states but {len(masks)} masks", "bad_mask")
        if not len(states):
            width = len(self.metadata.actions)
            no_values = np.empty((0, width), np.float32) if width else None
            return Decisions(states, masks, np.empty(0, np.int64), no_values)
        if masks is None and self.metadata.masked:
            raise RequestError(
                "this policy was trained with action masks, so it needs one: send action_mask "
                f"(action_masks in a batch), {len(self.metadata.actions)} booleans for each state",
                "bad_mask",
            )
        q_values = self._run(states)
        if q_values.ndim == 1:
            return Decisions(states, masks, q_values.astype(np.int64), None)
        finite = np.isfinite(q_values)
        if np.count_nonzero(finite) < finite.size:
            which = "the state" if len(states) == 1 else f"states[{finite.all(axis=1).argmin()}]"
            raise RequestError(f"{which} is so large that the network overflows", "bad_state")
        columns = (q_values if masks is None else np.where(masks, q_values, -np.inf)).argmax(1)
        actions = columns + self._first_action if self._first_action else columns
        return Decisions(states, masks, actions, q_values)

    def _run(self, states: Array) -> Array:
        if len(states) <= self._rows_per_run:
            return self._network(states)
        starts = range(0, len(states), self._rows_per_run)
        return np.concatenate([self._network(states[i : i + self._rows_per_run]) for i in starts])

    def _trial_mask(self) -> Array | None:
        return np.ones((1, len(self.metadata.actions)), bool) if self.metadata.masked else None


def mask_description(actions: int) -> dict[str, Any]:
    return {"type": "MultiBinary", "shape": [actions], "dtype": "int8", "low": 0, "high": 1}
