"""The parts of a state that are no numbers: text from a known set, and what is left out."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from poise.arrays import plain
from poise.policy.spaces.leaf import Leaf
from poise.policy.spaces.values import Array, Json, bad_state, shown

_DEEPEST = 64  # a state is written again, in the log and in a memory, and orjson has a limit

_FLAGS = {"true": 1, "yes": 1, "false": 0, "no": 0}


class Category(Leaf):
    """Its column holds the text's place among `categories`, or their count for any other text.

    Null, which stands for no text, may be one of the categories.
    """

    def __init__(self, description: Json, path: str = "") -> None:
        self.categories: list[str | None] = description["categories"]
        numbers = {"shape": [], "dtype": "int64", "low": 0, "high": len(self.categories) - 1}
        super().__init__(numbers | {"type": "Discrete"}, path)
        self.description = description
        self._places = {text: place for place, text in enumerate(self.categories)}

    @property
    def has_text(self) -> bool:
        return True

    @property
    def limits(self) -> tuple[Any, Any]:
        return 0, len(self.categories)

    def flatten(self, value: Any, where: str) -> list[Any]:
        if not isinstance(value, str | None):
            value = self._as_text(value, where)
        return [self._places.get(value, len(self.categories))]

    def unnest(self, values: Sequence[Any]) -> list[Any]:
        return []

    def gather(self, values: Sequence[Any]) -> Array:
        return np.array([self.flatten(value, self.label) for value in values])

    def nest(self, numbers: Iterator[float]) -> Any:
        """Which other text it was is lost."""
        place = int(next(numbers))
        return self.categories[place] if place < len(self.categories) else "(other)"

    def _as_text(self, value: Any, where: str) -> str | None:
        if isinstance(value, float) and value != value:  # how pandas writes a gap
            return None
        if isinstance(value, bool | int) and (text := str(value).lower()) in self._places:
            return text
        raise bad_state(
            f"{where} must be text, such as {shown(self.categories[0])}, got {shown(value)}"
        )


class OneOf(Category):
    """An action as a table wrote it: one of some texts or numbers, and no other."""

    @property
    def limits(self) -> tuple[Any, Any]:
        return 0, len(self.categories) - 1

    def flatten(self, value: Any, where: str) -> list[Any]:
        value = plain(value)
        if not isinstance(value, str | int | float) or value not in self._places:
            raise bad_state(f"{where} must be one of {shown(self.categories)}, got {shown(value)}")
        return [self._places[value]]


class Flag(Leaf):
    """A table's yes or no, which a request may spell as the table did."""

    def flatten(self, value: Any, where: str) -> list[Any]:
        spelt = _FLAGS.get(value.strip().lower()) if isinstance(value, str) else None
        return super().flatten(value, where) if spelt is None else [spelt]


class Unused(Leaf):
    """It has no column. Anything may stand in its place, and a Dict need not have it."""

    def __init__(self, description: Json, path: str = "") -> None:
        super().__init__({"type": "Box", "shape": [0], "dtype": "f4", "low": 0, "high": 0}, path)
        self.description = description

    @property
    def leaves(self) -> list[Leaf]:
        return []

    @property
    def has_text(self) -> bool:
        return True

    def flatten(self, value: Any, where: str) -> list[Any]:
        level = [value]
        for _ in range(_DEEPEST):
            level = [item for each in level for item in _within(each)]
            if not level:
                return []
        raise bad_state(f"{where} has lists or objects nested more than {_DEEPEST} deep")

    def gather(self, values: Sequence[Any]) -> Array:
        return np.empty((len(values), 0), np.uint8)

    def nest(self, numbers: Iterator[float]) -> None:
        return None


def _within(value: Any) -> Any:
    return value.values() if type(value) is dict else value if type(value) is list else ()
