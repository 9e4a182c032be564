"""An action's three forms: a row of numbers, JSON, and what `env.step` takes."""

from collections.abc import Callable
from typing import Any

import numpy as np
import orjson

from poise.policy.spaces import Array, Group, Json, Leaf, Space
from poise.policy.spaces.values import subscript

_ANY_INTEGER: Json = {"type": "Box", "shape": [], "dtype": "int64", "low": None, "high": None}


class ActionForm:
    """With no description, an action is an integer: another tool's file need not say which."""

    def __init__(self, description: Json | None) -> None:
        self.is_discrete = description is None or "n" in description
        self.space = Space(_as_space(description), "action")
        self.branches = self.space.size
        self.values: list[Any] | None = (description or {}).get("values")  # as a table wrote them

    def to_json(self, actions: Array) -> list[Any]:
        """From a batch as `Decisions.actions` has it."""
        if self.values:
            return [self.values[place] for place in actions.tolist()]
        if self.is_discrete:
            return actions.tolist()  # type: ignore[no-any-return]
        return self._split(self.space.root, actions, _as_lists, list)

    def from_numbers(self, numbers: Array) -> list[Any]:
        """Each row of [batch, branches] as `env.step` takes it."""
        return self._split(self.space.root, numbers, _as_arrays, tuple)

    def from_json(self, action: Any) -> Any:
        """A valid action as `env.step` takes it."""
        if self.values:
            return action
        return self.from_numbers(self._rows([action]))[0]

    def read(self, actions: list[Any]) -> Array:
        """A caller's actions, checked, as [batch, branches]. A float keeps all its digits."""
        if len(actions) == 1:
            self.space.encode(actions[0])
        else:
            self.space.encode_batch(actions)
        return self._rows(actions)

    def branch_names(self) -> list[str]:
        return [
            (leaf.label if leaf.path.startswith(".") else f"action{leaf.path}") + subscript(index)
            for leaf in self.space.leaves
            for index in np.ndindex(() if leaf.size == 1 else leaf.shape)
        ]

    def _rows(self, actions: list[Any]) -> Array:
        rows = [self.space.root.flatten(action, "action") for action in actions]
        return np.array(rows, float).reshape(-1, self.branches)

    def _split(
        self,
        part: Leaf | Group,
        numbers: Array,
        convert: Callable[[Leaf, Array], list[Any]],
        sequence: type,
    ) -> list[Any]:
        if isinstance(part, Leaf):
            return convert(part, numbers[:, self.space.columns(part)].reshape(-1, *part.shape))
        members = [self._split(each, numbers, convert, sequence) for each in part.members.values()]
        rows = zip(*members, strict=True)
        if part.named:
            return [dict(zip(part.members, row, strict=True)) for row in rows]
        return list(map(sequence, rows))


def with_few_digits(numbers: Array) -> Array:
    """As doubles that round to the same numbers: a float32's 0.3, and not 0.30000001192092896."""
    text = orjson.dumps(np.ascontiguousarray(numbers), option=orjson.OPT_SERIALIZE_NUMPY)
    return np.array(orjson.loads(text), float).reshape(numbers.shape)


def without_levels(description: Any) -> Any:
    """Equal for policies whose actions are of one space, however finely each cuts its Boxes."""
    if description is None or "spaces" not in description:
        return description and {key: description[key] for key in description.keys() - {"levels"}}
    members = description["spaces"]
    keyed = members.items() if isinstance(members, dict) else enumerate(members)
    return [(key, without_levels(member)) for key, member in keyed]


def _as_space(description: Json | None) -> Json:
    if description is None or "n" not in description:
        return description or _ANY_INTEGER
    if "values" in description:
        return {"type": "OneOf", "categories": description["values"]}
    low = description["start"]
    return _ANY_INTEGER | {"type": "Discrete", "low": low, "high": low + description["n"] - 1}


def _as_lists(leaf: Leaf, batch: Array) -> list[Any]:
    typed = batch.astype(leaf.description["dtype"]) if leaf.whole else batch
    return typed.tolist()  # type: ignore[no-any-return]


def _as_arrays(leaf: Leaf, batch: Array) -> list[Any]:
    if leaf.whole and not leaf.shape:
        return _as_lists(leaf, batch)
    typed = batch.astype(leaf.description["dtype"])
    return [typed[row, ...] for row in range(len(typed))]  # with `...`, even a 0-d one is an array
