"""Where the replay keeps states: in memory or in a file, and each frame only once."""

import math
import os
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from poise.errors import UsageError
from poise.policy.spaces import Array
from poise_training.problem import Stack
from poise_training.replay.packing import Packing
from poise_training.state import Stateful, capture

_MEMORY_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


class States(Stateful):
    """Slot `row * envs + i` is the state of environment `i` in that row of the ring."""

    saved = ("frames", "ages", "used")

    def __init__(
        self,
        rows: int,
        envs: int,
        shape: tuple[int, ...],
        dtype: Any,
        stack: Stack | None = None,
        file: Path | None = None,
        packing: Packing | None = None,
        history: int = 0,
    ) -> None:
        self.rows = rows
        self.envs = envs
        self.stack = stack
        self.packing = packing
        self.used = 0  # slots
        self.depth = (stack.depth if stack else 1) + history  # the rows that one input draws on
        if packing:
            shape, dtype = (packing.width,), np.uint8
        whole = (rows * envs, *(shape[1:] if stack else shape))
        self.frames = _in_file(file, whole, dtype) if file else _in_memory(whole, dtype)
        self._frames = np.asarray(self.frames)  # a plain view is quicker to index than a memmap
        self.ages = np.zeros(rows * envs if stack or history else 0, np.int16)  # up to `depth`

    @classmethod
    def holding(cls, states: Array, lengths: Array, history: int) -> "States":
        """These very states, of episodes with these lengths, as one environment's."""
        held = cls(0, 1, states.shape[1:], states.dtype, history=history)
        held.rows = held.used = len(states)
        held.frames = held._frames = states
        if history:
            ages = np.arange(len(states)) - (lengths.cumsum() - lengths).repeat(lengths)
            held.ages = np.minimum(ages, held.depth).astype(np.int16)
        return held

    def put(self, start: int, states: Array, continuing: Array) -> None:
        slots = slice(start, start + self.envs)
        self.used = max(self.used, slots.stop)
        if self.packing:
            states = self.packing.pack(states)
        self._frames[slots] = states[:, -1] if self.stack else states
        if len(self.ages):
            before = self.ages[start - self.envs : start or None]
            self.ages[slots] = np.minimum(before + 1, self.depth) * continuing

    def take(self, slots: Array) -> Array:
        """Slots wrap around the ring, and may have any shape."""
        if not self.stack:
            frames = self._frames.take(slots, 0, mode="wrap")
            return self.packing.unpack(frames) if self.packing else frames
        back = np.arange(self.stack.depth)[::-1]
        ages = self.ages.take(slots, mode="wrap")[..., None]
        earlier = slots[..., None] - np.minimum(back, ages) * self.envs
        states: Array = self._frames.take(earlier, 0, mode="wrap")
        if self.stack.padding is not None:
            states[back > ages] = self.stack.padding
        return states

    def get_state(self) -> dict[str, Any]:
        return super().get_state() | {"frames": capture(self.frames[: self.used])}


def _in_memory(shape: tuple[int, ...], dtype: Any) -> Array:
    limits = [path.read_text().strip() for path in map(Path, _MEMORY_LIMITS) if path.exists()]
    free = min([psutil.virtual_memory().available, *map(int, filter(str.isdigit, limits))])
    _refuse_beyond(free, shape, dtype, "memory", "set replay_on_disk=true, or lower replay_size")
    return np.zeros(shape, dtype)


def _in_file(file: Path, shape: tuple[int, ...], dtype: Any) -> Array:
    if not file.exists():
        free = shutil.disk_usage(file.parent).free
        _refuse_beyond(free, shape, dtype, "disk", "lower replay_size, or choose another --out")
    with file.open("ab") as opened:
        # Reserved now: a disk that fills up under a mapped file kills the process.
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(opened.fileno(), 0, math.prod(shape) * np.dtype(dtype).itemsize)
    return np.memmap(file, dtype, "r+", shape=shape)


def _refuse_beyond(free: int, shape: tuple[int, ...], dtype: Any, what: str, advice: str) -> None:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size > 0.9 * free:
        raise UsageError(
            f"the replay needs {size / 1e9:,.1f} GB of {what}, and {free / 1e9:,.1f} GB is free; "
            + advice
        )
