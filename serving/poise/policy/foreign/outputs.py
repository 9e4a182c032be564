"""Which of another tool's outputs to use, and whether it is Q-values or the action itself."""

import re
from typing import Any, NamedTuple

import numpy as np

from poise.errors import PolicyError
from poise.policy.action_form import with_few_digits
from poise.policy.foreign.graph import last_squashing
from poise.policy.foreign.inputs import CARRIED, listed
from poise.policy.spaces import Array, Json

ACTION, Q_VALUES = "action", "q_values"

_ML_AGENTS = ("continuous_actions", "discrete_actions")
_GODOT = {"output", "state_outs"}
_LIKE_AN_ACTION = re.compile(r"(.*[\W_])?(actions?|torques?|mu)([\W_]?\d+)?", re.IGNORECASE)


class Reading(NamedTuple):
    action_space: Json | None  # None for one integer
    q_values: int = 0  # how many

    def join(self, results: list[Array], batch: int) -> Array:
        rows = [result.reshape(batch, -1) for result in results]
        if self.q_values:
            return rows[0].astype(np.float32)
        if self.action_space is None:
            return rows[0][:, 0].astype(np.int64)
        return np.hstack([with_few_digits(part) for part in rows])


class Outputs:
    """`choice` is NAME, `q_values=NAME`, or `action=NAME` with perhaps more names after commas."""

    def __init__(self, tensors: list[Any], choice: str | None) -> None:
        self._offered = {tensor.name: tensor for tensor in tensors}
        self._role: str | None = None
        self.names = self._usual() if choice is None else [choice]
        role, _, names = (choice or "").partition("=")
        if role in (ACTION, Q_VALUES) and names:
            self._role = role
            self.names = names.split(",") if role == ACTION else [names]
        for name in self.names:
            if name not in self._offered:
                raise self._unclear(f"it has no output {name!r}: ")
            if not self._offered[name].type.startswith("tensor("):
                raise PolicyError(
                    f"its output {listed([self._offered[name]])} is no array; export it with a "
                    "plain one (for skl2onnx, with the option zipmap=False)"
                )

    def read(self, samples: list[Array], content: bytes) -> Reading:
        """From each output's answer for one state."""
        named = dict(zip(self.names, samples, strict=True))
        roles = [self._role_of(name, sample, content) for name, sample in named.items()]
        if roles == [Q_VALUES]:
            return Reading({"n": samples[0].size, "start": 0}, samples[0].size)
        boxes = {name: _box(sample) for name, sample in named.items()}
        if len(boxes) > 1:
            return Reading({"type": "Dict", "order": [*boxes], "spaces": boxes})
        is_one_integer = samples[0].dtype.kind in "iu" and samples[0].size == 1
        return Reading(None if is_one_integer else _box(samples[0]))

    def _usual(self) -> list[str]:
        """The only one; or ML-Agents' actions, without their noise where the file has that."""
        offered = self._offered
        found = [name for name in offered if name not in CARRIED.values()]
        if len(found) == 1:
            return found
        if "version_number" in offered and (kinds := [n for n in _ML_AGENTS if n in offered]):
            return [f"deterministic_{n}" if f"deterministic_{n}" in offered else n for n in kinds]
        raise self._unclear()

    def _role_of(self, name: str, sample: Array, content: bytes) -> str:
        kind = sample.dtype.kind
        may_be_values = kind == "f" and sample.size > 1
        if kind not in "biuf" or not sample.size or (self._role == Q_VALUES and not may_be_values):
            raise PolicyError(
                f"its output {name!r} is {sample.size} {sample.dtype} per state; Poise serves an "
                "action of numbers, or one float for each of two or more actions"
            )
        if self._role:
            return self._role
        if kind != "f" or name.endswith("continuous_actions"):
            return ACTION
        if doubt := self._doubt(name, content) if may_be_values else "is one float":
            raise PolicyError(
                f"its output {name!r} {doubt}, so it may not be Q-values; pass --onnx-output "
                f"action={name} if it is the action itself, or q_values={name} to take its largest"
            )
        return Q_VALUES

    def _doubt(self, name: str, content: bytes) -> str | None:
        """The largest of two torques is no action."""
        if _LIKE_AN_ACTION.fullmatch(name):
            return "is named as an action"
        if self._offered.keys() == _GODOT:
            return "is Godot RL's, which is alike for continuous and discrete actions"
        operator = last_squashing(content, name)
        return operator and f"ends in a {operator}"

    def _unclear(self, preface: str = "") -> PolicyError:
        return PolicyError(
            f"{preface}its outputs are {listed([*self._offered.values()])}; "
            "name the Q-values or the action with --onnx-output"
        )


def _box(sample: Array) -> Json:
    shape = sample.shape[1:] if sample.shape[:1] == (1,) else sample.shape  # less the batch's axis
    return {"type": "Box", "shape": [*shape], "dtype": sample.dtype.name, "low": None, "high": None}
