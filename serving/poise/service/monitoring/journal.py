"""JSON Lines in files of bounded size, which several processes take turns to append to."""

import os
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock

from poise.errors import PoiseError


class Journal:
    """A full `NAME.jsonl` is renamed with the time, and the oldest such files are deleted."""

    def __init__(self, folder: Path, name: str, most_bytes: int, files: int) -> None:
        self._folder = folder
        self._name = name
        self._current = folder / f"{name}.jsonl"
        self._most_bytes = most_bytes
        self.file_bytes = most_bytes // files

    def prepare(self) -> None:
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._current.touch()
        except OSError as error:
            where = f"the decision log in {self._folder}"
            raise PoiseError(f"cannot write {where}: {error.strerror}") from None

    def append(self, lines: bytes) -> None:
        """All of them or none. They must fit in one file."""
        with FileLock(self._folder / ".lock").acquire(poll_interval=0.005):
            size = self._current.stat().st_size if self._current.exists() else 0
            if size + len(lines) > self.file_bytes:
                self._rotate()
            with self._current.open("a+b", buffering=0) as file:
                size = file.seek(0, os.SEEK_END)
                file.seek(max(0, size - 1))
                if size and file.read(1) != b"\n":
                    lines = b"\n" + lines  # after a line that a killed worker tore
                if file.write(lines) != len(lines):
                    file.truncate(size)
                    raise OSError("the disk is full")

    def _rotate(self) -> None:
        now = f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}"
        self._current.rename(self._folder / f"{self._name}-{now}.jsonl")
        room = self._most_bytes - self.file_bytes
        full = self._folder.glob(f"{self._name}-????????T??????.??????.jsonl")
        for file in sorted(full, reverse=True):
            room -= file.stat().st_size
            if room < 0:
                file.unlink()
