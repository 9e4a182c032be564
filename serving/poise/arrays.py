"""Other libraries' arrays as plain lists, without importing any of those libraries."""

from collections import deque
from typing import Any

_NUMERIC = frozenset("iuf")  # kinds of NumPy's dtypes
_PLAIN = frozenset({int, float, bool, list, tuple})


def plain(value: Any) -> Any:
    """An array, tensor, Series or deque as lists of numbers. Anything else stays as it is."""
    if type(value) in _PLAIN:
        return value
    if is_numeric(value):
        return value.tolist()
    if hasattr(value, "tolist"):
        return _as_numbers(value.tolist())
    return _as_numbers(list(value)) if isinstance(value, deque) else value


def is_numeric(value: Any) -> bool:
    """Whether it is NumPy's or pandas', and of integers or floats."""
    return getattr(getattr(value, "dtype", None), "kind", None) in _NUMERIC


def _as_numbers(value: Any) -> Any:
    if type(value) not in (list, tuple):
        return int(value) if type(value) is bool else plain(value)
    if {int, float}.issuperset(map(type, value)):
        return value
    return [_as_numbers(item) for item in value]
