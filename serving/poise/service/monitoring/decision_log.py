"""The decision log: JSON Lines in a folder of bounded size, written apart from the replies."""

import logging
import os
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

import orjson
from filelock import FileLock

from poise.errors import PoiseError
from poise.policy import Decisions, Policy

log = logging.getLogger("poise")

_FILES = 10
_MOST_WAITING_BYTES = 32 << 20
_FORMAT = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE


class DecisionLog:
    """Workers take turns to append to `decisions.jsonl`. A full one is renamed with the time."""

    def __init__(self, folder: Path, most_bytes: int, count_dropped: Callable[[int], None]) -> None:
        self._folder, self._most_bytes, self._count_dropped = folder, most_bytes, count_dropped
        self._current = prepare(folder)
        self._waiting = bytearray()  # its methods are atomic, so threads need no lock
        self._failing = False

    def add(
        self,
        request_id: str | None,
        name: str,
        policy: Policy,
        made: Decisions,
        states: Sequence[Any] | None,  # as the caller wrote them, if they came as JSON
    ) -> None:
        now, waiting = _timestamp(time.time_ns() // 1_000_000), self._waiting
        inputs, masks, actions, q_values = made
        for i, action in enumerate(actions.tolist()):
            if len(waiting) > _MOST_WAITING_BYTES:
                self._count_dropped(len(actions) - i)
                return
            entry = {
                "time": now,
                "request_id": request_id,
                "policy": name,
                "version": policy.version,
                "state": policy.space.decode(inputs[i]) if states is None else states[i],
                "action_mask": None if masks is None else masks[i],
                "action": action,
                "q_values": None if q_values is None else q_values[i],
            }
            waiting += orjson.dumps(entry, None, _FORMAT)

    def flush(self) -> None:
        lines = self._waiting.copy()
        del self._waiting[: len(lines)]
        start, file_bytes = 0, self._most_bytes // _FILES
        while start < len(lines):
            end = lines.rfind(b"\n", start, start + file_bytes) + 1
            try:
                if end:
                    self._append(lines[start:end], file_bytes)
                else:  # one line is larger than a file may be
                    end = lines.index(b"\n", start) + 1
                    self._count_dropped(1)
                self._failing = False
            except OSError as error:
                self._count_dropped(lines.count(b"\n", start, end))
                if not self._failing:
                    log.error("cannot write the decision log, so lines are dropped: %s", error)
                self._failing = True
            start = end

    def _append(self, lines: bytearray, file_bytes: int) -> None:
        with FileLock(self._folder / ".lock"):
            if self._current.exists() and self._current.stat().st_size + len(lines) > file_bytes:
                self._rotate(self._most_bytes - file_bytes)
            with self._current.open("a+b", buffering=0) as file:
                size = file.tell()
                if size and os.pread(file.fileno(), 1, size - 1) != b"\n":
                    lines = bytearray(b"\n") + lines  # after a line that a killed worker tore
                if file.write(lines) != len(lines):
                    file.truncate(size)
                    raise OSError("the disk is full")

    def _rotate(self, room: int) -> None:
        self._current.rename(self._folder / f"decisions-{datetime.now(UTC):%Y%m%dT%H%M%S.%f}.jsonl")
        for file in sorted(self._folder.glob("decisions-????????T??????.??????.jsonl"))[::-1]:
            room -= file.stat().st_size
            if room < 0:
                file.unlink()


@lru_cache(1)
def _timestamp(milliseconds: int) -> str:
    """Under load, many decisions share one."""
    return f"{datetime.fromtimestamp(milliseconds // 1000, UTC):%FT%T}.{milliseconds % 1000:03}Z"


def prepare(folder: Path) -> Path:
    """The current file, once it is known to be writable."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (current := folder / "decisions.jsonl").touch()
    except OSError as error:
        raise PoiseError(f"cannot write the decision log in {folder}: {error.strerror}") from None
    return current
