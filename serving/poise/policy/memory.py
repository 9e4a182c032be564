"""Memory as callers carry it: the latest steps of an episode, oldest first.

Each step is `{"state": …, "action": …}` in the environment's own terms, so that it means the same
to any version of a policy.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from poise.errors import RequestError
from poise.policy.spaces import Array, Json, Space, shown
from poise.policy.window import Window

Memory = list[Json] | None  # None at an episode's start

_KEYS = {"state", "action"}


def windows(window: Window, states: Array, memories: Sequence[Any]) -> Array:
    """The network's input for encoded states, each with its memory."""
    if len(memories) != len(states):
        raise _bad_memory(f"there are {len(states)} states but {len(memories)} memories")
    places = ["memory"] if len(states) == 1 else [f"memories[{i}]" for i in range(len(states))]
    recent = {
        where: _latest_first(memory, window.history, where)
        for where, memory in zip(places, memories, strict=True)
    }
    known = np.array([len(steps) for steps in recent.values()], int)
    earlier = np.zeros((len(states), 1 + window.history, window.states.size), states.dtype)
    earlier[:, 0] = states.reshape(len(states), window.states.size)
    taken = np.zeros((len(states), window.history, window.actions.branches), np.float32)
    if known.any():
        is_known = np.arange(window.history) < known[:, None]
        earlier[:, 1:][is_known] = _encode(window.states, recent, "state")
        taken[is_known] = _encode(window.actions.space, recent, "action")
    return window.rows(earlier, taken, known)


def extended(memory: Memory, state: Any, action: Any, history: int) -> list[Json]:
    return [*(memory or ()), {"state": state, "action": action}][-history:]


def _latest_first(memory: Any, history: int, where: str) -> list[Json]:
    """A longer memory, from a version with more history, will do."""
    if memory is None:
        return []
    steps: list[Any] = memory[: -history - 1 : -1] if type(memory) is list else [None]
    if not all(type(step) is dict and step.keys() == _KEYS for step in steps):
        raise _bad_memory(
            f"{where} must be null at an episode's start, and then the last reply's memory; "
            f"got {shown(memory)}"
        )
    return steps


def _encode(space: Space, recent: dict[str, list[Json]], key: str) -> Array:
    """All memories at once, which is much quicker; one by one only to name the wrong one."""
    values = [step[key] for steps in recent.values() for step in steps]
    try:
        return space.encode_batch(values).reshape(len(values), -1)
    except RequestError as error:
        if len(recent) > 1:
            for where in filter(recent.get, recent):
                _encode(space, {where: recent[where]}, key)
        raise _bad_memory(
            f"in {next(iter(recent))}, counting from the latest step, {error}"
        ) from None


def _bad_memory(message: str) -> RequestError:
    return RequestError(message, "bad_memory")
