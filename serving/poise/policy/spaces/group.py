"""The parts of a state that are made of other parts."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from poise.arrays import plain
from poise.policy.spaces.leaf import Leaf
from poise.policy.spaces.text import Category, Flag, OneOf, Unused
from poise.policy.spaces.values import Array, Json, bad_state, shown


def build_part(description: Json, path: str = "") -> "Leaf | Group":
    if "spaces" in description:
        return Group(description, path)
    if "spelt" in description:
        return Flag(description, path)
    kinds = {"Text": Category, "OneOf": OneOf, "Unused": Unused}
    return kinds.get(description["type"], Leaf)(description, path)


class Group:
    """A Tuple or a Dict: its leaves, in Gymnasium's order, as one vector."""

    def __init__(self, description: Json, path: str = "") -> None:
        self.named = description["type"] == "Dict"
        described = description["spaces"]
        self.members: dict[Any, Leaf | Group] = {}
        self._steps: list[tuple[Any, str, Leaf | Group]] = []
        self._unused: list[tuple[Any, str, Unused]] = []
        for key, member in described.items() if self.named else enumerate(described):
            step = f".{key}" if self.named else f"[{key}]"
            self.members[key] = part = build_part(member, path + step)
            if isinstance(part, Unused):
                self._unused.append((key, step, part))
            else:
                self._steps.append((key, step, part))
        self.needed = [key for key, _, _ in self._steps]
        self.leaves: list[Leaf] = [leaf for part in self.members.values() for leaf in part.leaves]
        self.outline: Any = {key: part.outline for key, part in self.members.items()}
        self.has_text: bool = any(part.has_text for part in self.members.values())

    def flatten(self, value: Any, where: str) -> list[Any]:
        if self.named:
            self._check_keys(value, where)
        else:
            value = plain(value)
            self._check_length(value, where)
        for key, step, unused in self._unused:
            unused.flatten(value.get(key) if self.named else value[key], where + step)
        numbers = []
        for key, step, member in self._steps:
            numbers += member.flatten(value[key], where + step)
        return numbers

    def gather(self, values: Sequence[Any]) -> Array:
        parts = [member.gather([value[key] for value in values]) for key, _, member in self._steps]
        return np.concatenate(parts, axis=1)

    def nest(self, numbers: Iterator[float]) -> Any:
        values = {key: member.nest(numbers) for key, member in self.members.items()}
        return {key: values[key] for key in self.needed} if self.named else list(values.values())

    def _check_length(self, value: Any, where: str) -> None:
        length = len(self.members)
        if not isinstance(value, list | tuple) or len(value) != length:
            raise bad_state(f"{where} must be a list of {length} items, got {shown(value)}")

    def _check_keys(self, value: Any, where: str) -> None:
        keys = self.members.keys()
        if not isinstance(value, (dict, Mapping)):  # the first is quicker to check
            problem = f"got {shown(value)}"
        elif value.keys() == keys:
            return
        elif unknown := [key for key in value if key not in keys]:
            problem = f"{shown(unknown[0])} is not one of them"
        elif lacking := [key for key in self.needed if key not in value]:
            problem = f"{lacking[0]!r} is missing"
        else:
            return
        listed = ", ".join(self.needed)
        raise bad_state(f"{where} must be an object with the keys {listed}; {problem}")
