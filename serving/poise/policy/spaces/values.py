"""The types of states, and how messages show a value."""

import reprlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from poise.errors import RequestError

Array = NDArray[Any]
Json = dict[str, Any]

FLOAT32_MAX = float(np.finfo(np.float32).max)


def shown(value: Any) -> str:
    """A caller's value for an error message: short, and spelt as in JSON."""
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    return reprlib.repr(value)[:80]


def bad_state(message: str) -> RequestError:
    return RequestError(message, "bad_state")


def subscript(index: tuple[Any, ...]) -> str:
    return "".join(f"[{i}]" for i in index)
