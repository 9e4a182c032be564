"""Where workers keep the last good file of each policy that has changed since the start."""

import fcntl
import marshal
import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, NamedTuple

from poise.policy.model_file import ModelFile

_INDEX_BYTES = 1 << 26  # the file is sparse, so only what is written takes room
_LENGTH_BYTES = 8


class _Place(NamedTuple):
    version: str
    start: int
    length: int


class Shelf:
    """One file, which all workers inherit: an index, then the policies as they came."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._fd = file.fileno()
        os.ftruncate(self._fd, _INDEX_BYTES)

    def versions(self) -> dict[str, str]:
        with self._index() as index:
            return {name: place.version for name, place in index.items()}

    def get(self, name: str) -> ModelFile | None:
        with self._index() as index:
            place = index.get(name)
            if place is None:
                return None
            return ModelFile(*marshal.loads(os.pread(self._fd, place.length, place.start)))

    def put(self, name: str, file: ModelFile | None) -> None:
        """None takes it off. The index is written last, so a kill leaves the older file."""
        with self._index() as index:
            old = index.pop(name, None)
            if old and file and old.version == file.version:
                return
            try:
                if file:
                    index[name] = self._append(file)
            finally:  # with no room for the new one, the old one would mislead
                listed = marshal.dumps({key: tuple(place) for key, place in index.items()})
                self._write(len(listed).to_bytes(_LENGTH_BYTES) + listed, 0)
                if old:
                    self._release(old)

    def _append(self, file: ModelFile) -> _Place:
        data = marshal.dumps((file.content, file.weights))
        end = os.fstat(self._fd).st_size
        start = end + -end % mmap.ALLOCATIONGRANULARITY
        self._write(data, start)
        return _Place(file.version, start, len(data))

    def _write(self, data: bytes, start: int) -> None:
        if os.pwrite(self._fd, data, start) != len(data):
            raise OSError("there is no room")

    def _release(self, place: _Place) -> None:
        """On macOS the file is on a disk, and keeps its room until the service stops."""
        if hasattr(mmap, "MADV_REMOVE"):
            with suppress(OSError), mmap.mmap(self._fd, place.length, offset=place.start) as pages:
                pages.madvise(mmap.MADV_REMOVE)

    @contextmanager
    def _index(self) -> Iterator[dict[str, _Place]]:
        fcntl.lockf(self._fd, fcntl.LOCK_EX)
        try:
            length = int.from_bytes(os.pread(self._fd, _LENGTH_BYTES, 0))
            listed = {}
            with suppress(EOFError, ValueError, TypeError):  # none yet, or torn by a kill
                listed = marshal.loads(os.pread(self._fd, length, _LENGTH_BYTES))
            yield {name: _Place(*place) for name, place in listed.items()}
        finally:
            fcntl.lockf(self._fd, fcntl.LOCK_UN)
