"""JSON Lines in files of bounded size, which several processes take turns to append to."""

import os
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path

from filelock import lock_descriptor

from poise.errors import PoiseError


class Journal:
    """A full `NAME.jsonl` is renamed with the time, and the oldest such files are deleted."""

    def __init__(self, folder: Path, name: str, most_bytes: int, files: int) -> None:
        self._folder = folder
        self._name = name
        self._current = folder / f"{name}.jsonl"
        self._most_bytes = most_bytes
        self._lock = folder / ".lock"
        self._unsynced: list[int] = []  # descriptors
        self._listed: int | None = None  # the file whose name is known to be on the disk
        self.file_bytes = most_bytes // files

    def prepare(self) -> None:
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._current.touch()
        except OSError as error:
            where = f"the decision log in {self._folder}"
            raise PoiseError(f"cannot write {where}: {error.strerror}") from None

    def append(self, lines: bytes, is_durable: bool) -> None:
        """All of them or none. Durable ones are on the disk after the next `sync`."""
        if len(lines) > self.file_bytes:
            raise OSError("a line is larger than a file may be; see --decision-log-bytes")
        with ExitStack() as closing:
            lock = closing.enter_context(self._lock.open("ab", buffering=0))
            lock_descriptor(lock.fileno(), poll_interval=0.0002)
            file = closing.enter_context(self._current.open("a+b", buffering=0))
            if file.tell() + len(lines) > self.file_bytes:
                file.close()
                self._rotate()
                file = closing.enter_context(self._current.open("a+b", buffering=0))
            size = file.tell()
            file.seek(max(0, size - 1))
            if size and file.read(1) != b"\n":
                lines = b"\n" + lines  # after a line that a killed worker tore
            if file.write(lines) != len(lines):
                file.truncate(size)
                raise OSError("the disk is full")
            if is_durable:
                self._unsynced.append(os.dup(file.fileno()))

    def sync(self) -> None:
        """Outside the lock, so that other processes write meanwhile."""
        while self._unsynced:
            descriptor = self._unsynced.pop()
            inode = os.fstat(descriptor).st_ino
            _sync_and_close(descriptor)
            if inode != self._listed and os.name == "posix":
                _sync_and_close(os.open(self._folder, os.O_RDONLY))
                self._listed = inode

    def _rotate(self) -> None:
        now = f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}"
        self._current.rename(self._folder / f"{self._name}-{now}.jsonl")
        room = self._most_bytes - self.file_bytes
        full = self._folder.glob(f"{self._name}-????????T??????.??????.jsonl")
        for file in sorted(full, reverse=True):
            room -= file.stat().st_size
            if room < 0:
                file.unlink()


def _sync_and_close(descriptor: int) -> None:
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
