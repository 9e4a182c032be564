"""JSON Lines in files of bounded size, which several processes take turns to append to."""

import os
from datetime import UTC, datetime
from pathlib import Path

from filelock import lock_descriptor

from poise.errors import PoiseError

LOCK = ".lock"  # in the folder; whoever changes its files holds it
_APPENDING = os.O_RDWR | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)


class Journal:
    """A full `NAME.jsonl` is renamed with the time, and the oldest such files are deleted."""

    def __init__(self, folder: Path, name: str, most_bytes: int, files: int) -> None:
        self._folder = folder
        self._name = name
        self._current = folder / f"{name}.jsonl"
        self._most_bytes = most_bytes
        self._lock = folder / LOCK
        self._own_end = (0, 0)  # the file, and its size, after the last append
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
        lock = os.open(self._lock, _APPENDING, 0o666)
        try:
            lock_descriptor(lock, poll_interval=0.0002)
            while not self._append_if_room(lines, is_durable):
                self._rotate()
        finally:
            os.close(lock)

    def sync(self) -> None:
        """Outside the lock, so that other processes write meanwhile."""
        while self._unsynced:
            descriptor = self._unsynced.pop()
            inode = os.fstat(descriptor).st_ino
            _sync_and_close(descriptor)
            if inode != self._listed and os.name == "posix":
                _sync_and_close(os.open(self._folder, os.O_RDONLY))
                self._listed = inode

    def _append_if_room(self, lines: bytes, is_durable: bool) -> bool:
        """With bare descriptors and few system calls, as replies may be waiting for it."""
        file = os.open(self._current, _APPENDING, 0o666)
        try:
            found = os.fstat(file)
            size = found.st_size
            if size + len(lines) > self.file_bytes:
                return False
            if size and (found.st_ino, size) != self._own_end:
                os.lseek(file, size - 1, os.SEEK_SET)
                if os.read(file, 1) != b"\n":
                    lines = b"\n" + lines  # after a line that a killed worker tore
            if os.write(file, lines) != len(lines):
                os.ftruncate(file, size)
                raise OSError("the disk is full")
            self._own_end = (found.st_ino, size + len(lines))
            if is_durable:
                self._unsynced.append(os.dup(file))
            return True
        finally:
            os.close(file)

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
