"""The parts of a state that are made of other parts."""

from collections.abc import Iterator, Mapping
from typing import Any

from poise.arrays import plain
from poise.policy.spaces.leaf import Leaf
from poise.policy.spaces.values import Json, bad_state, shown


def build_part(description: Json, path: str = "") -> "Leaf | Group":
    return Group(description, path) if "spaces" in description else Leaf(description, path)


class Group:
    """A Tuple or a Dict: its leaves, in Gymnasium's order, as one vector."""

    def __init__(self, description: Json, path: str = "") -> None:
        self.named = description["type"] == "Dict"
        described = description["spaces"]
        self.members: dict[Any, Leaf | Group] = {}
        self._steps: list[tuple[Any, str, Leaf | Group]] = []
        for key, member in described.items() if self.named else enumerate(described):
            step = f".{key}" if self.named else f"[{key}]"
            self.members[key] = build_part(member, path + step)
            self._steps.append((key, step, self.members[key]))
        self.leaves: list[Leaf] = [leaf for part in self.members.values() for leaf in part.leaves]

    def flatten(self, value: Any, where: str) -> list[Any]:
        if self.named:
            self._check_keys(value, where)
        else:
            value = plain(value)
            self._check_length(value, where)
        numbers = []
        for key, step, member in self._steps:
            numbers += member.flatten(value[key], where + step)
        return numbers

    def nest(self, numbers: Iterator[float]) -> Any:
        values = {key: member.nest(numbers) for key, member in self.members.items()}
        return values if self.named else list(values.values())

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
        else:
            problem = f"{next(key for key in keys if key not in value)!r} is missing"
        raise bad_state(f"{where} must be an object with the keys {', '.join(keys)}; {problem}")
