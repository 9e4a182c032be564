"""A row of float32 as bytes, of which a pixel takes only one."""

import numpy as np

from poise.policy.spaces import Array, Space


class Packing:
    def __init__(self, space: Space) -> None:
        self._size = space.size
        self._parts: list[tuple[slice, slice, type[np.generic]]] = []
        self.width = 0  # in bytes
        for leaf in space.leaves:
            dtype = np.uint8 if leaf.is_bytes else np.float32
            place = slice(self.width, self.width + leaf.size * np.dtype(dtype).itemsize)
            self._parts.append((space.columns(leaf), place, dtype))
            self.width = place.stop

    def pack(self, rows: Array) -> Array:
        parts = [rows[:, columns].astype(dtype, "C") for columns, _, dtype in self._parts]
        return np.concatenate([part.view(np.uint8) for part in parts], axis=1)

    def unpack(self, packed: Array) -> Array:
        rows = np.empty((*packed.shape[:-1], self._size), np.float32)
        for columns, place, dtype in self._parts:
            rows[..., columns] = packed[..., place].view(dtype)
        return rows
