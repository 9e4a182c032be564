"""Spaces that are made of other spaces."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from poise.policy.spaces.base import Json, Space, bad_state, shown
from poise.policy.spaces.leaf import Leaf


def build_space(description: Json, path: str = "") -> Space:
    return (Group if "spaces" in description else Leaf)(description, path)


class Group(Space):
    """A Tuple or a Dict: its leaves, in Gymnasium's order, as one vector."""

    def __init__(self, description: Json, path: str = "") -> None:
        self.description = description
        self.named = description["type"] == "Dict"
        members = description["spaces"]
        self.members: list[tuple[Any, str, Space]] = []
        for key, member in members.items() if self.named else enumerate(members):
            step = f".{key}" if self.named else f"[{key}]"
            self.members.append((key, step, build_space(member, path + step)))
        self.leaves = [leaf for _, _, member in self.members for leaf in member.leaves]
        self.input_shape = (sum(leaf.size for leaf in self.leaves),)

    def flatten(self, value: Any, where: str) -> list[Any]:
        if self.named:
            self._check_keys(value, where)
        elif not isinstance(value, list | tuple | np.ndarray) or len(value) != len(self.members):
            raise bad_state(
                f"{where} must be a list of {len(self.members)} items, got {shown(value)}"
            )
        numbers = []
        for key, step, member in self.members:
            numbers += member.flatten(value[key], where + step)
        return numbers

    def nest(self, numbers: Iterator[float]) -> Any:
        values = {key: member.nest(numbers) for key, _, member in self.members}
        return values if self.named else list(values.values())

    def _check_keys(self, value: Any, where: str) -> None:
        keys = self.description["spaces"].keys()
        if not isinstance(value, (dict, Mapping)):  # the first is quicker to check
            problem = f"got {shown(value)}"
        elif value.keys() == keys:
            return
        elif unknown := [key for key in value if key not in keys]:
            problem = f"{shown(unknown[0])} is not one of them"
        else:
            problem = f"{next(key for key in keys if key not in value)!r} is missing"
        raise bad_state(f"{where} must be an object with the keys {', '.join(keys)}; {problem}")
