"""The tallies of several workers, side by side in one sparse file."""

import fcntl
import mmap
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import IO, Any

from poise.errors import PoiseError
from poise.service.monitoring.tally import TALLY_BYTES, Entry, Tally, records


class SharedTally(Tally):
    """A worker locks its slot, and its death frees that. The next goes on with its counts."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._fd = file.fileno()
        self._start = 0  # of this process's slot
        self._maps: list[mmap.mmap] = []  # closing one would release this process's lock

    @classmethod
    def in_folder(cls, folder: Path) -> "SharedTally":
        try:
            return cls(
                os.fdopen(os.open(folder / "poise.tally", os.O_RDWR | os.O_CREAT, 0o600), "r+b")
            )
        except OSError as error:
            raise PoiseError(f"cannot share metrics in {folder}: {error.strerror}") from None

    def entries(self) -> Iterator[Entry]:
        yield from super().entries()
        for start in range(0, os.fstat(self._fd).st_size, TALLY_BYTES):
            if start != self._start:
                yield from self._entries_at(start)

    def _entries_at(self, start: int) -> Iterator[Entry]:
        is_live = not self._lock(start, fcntl.LOCK_SH)
        if not is_live:
            self._lock(start, fcntl.LOCK_UN)
        read = partial(self._read, start)
        for record in records(read):
            if record.key:
                memory = read(record.start, record.end - record.start)
                yield Entry(record.key, record._replace(start=0).numbers(memory), is_live)

    def _read(self, slot: int, start: int, length: int) -> bytes:
        return os.pread(self._fd, length, slot + start)

    def _claim(self) -> Any:
        slots = count(0, TALLY_BYTES)
        self._start = next(start for start in slots if self._lock(start, fcntl.LOCK_EX))
        os.pwrite(self._fd, b"\0", self._start + TALLY_BYTES - 1)  # truncating could cut another's
        self._maps.append(mmap.mmap(self._fd, TALLY_BYTES, offset=self._start))
        return self._maps[-1]

    def _reserve(self, start: int, end: int) -> bool:
        """Where there is no room, a write fails, but a store into the map is a SIGBUS."""
        with suppress(OSError):
            return os.pwrite(self._fd, bytes(end - start), self._start + start) == end - start
        return False

    def _lock(self, start: int, how: int) -> bool:
        try:
            fcntl.lockf(self._fd, how if how == fcntl.LOCK_UN else how | fcntl.LOCK_NB, 1, start)
        except (BlockingIOError, PermissionError):
            return False
        return True
