"""The decision log: a line for each decision, written apart from the replies."""

import logging
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import lru_cache

import orjson

from poise.policy import Decisions
from poise.policy.spaces import Json
from poise.service.chores import Chore
from poise.service.monitoring.journal import Journal
from poise.service.questions import Question

log = logging.getLogger("poise")

_BEHIND_BYTES = 4 << 20
_MOST_WAITING_BYTES = 12 << 20
_WRITE_BYTES = 1 << 20
_PATIENCE_SECONDS = 2.0
_FORMAT = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE


class DecisionLog:
    """Lines that come quicker than the disk takes them wait for it, unless it has stalled."""

    def __init__(self, journal: Journal, count_dropped: Callable[[int], None]) -> None:
        self._journal = journal
        self._count_dropped = count_dropped
        self._waiting = bytearray()  # its methods are atomic, so threads need no lock
        self._writer = Chore(self.flush)
        self._wrote = threading.Condition()
        self._is_stalled = False
        self._is_failing = False

    def start(self) -> None:
        self._waiting.clear()  # a parent process's lines are its own to write
        self._writer.start()

    def stop(self) -> None:
        self._writer.stop(patience=5)

    @property
    def is_behind(self) -> bool:
        """Whether `add` may have to wait."""
        return len(self._waiting) > _BEHIND_BYTES and not self._is_stalled

    def add(self, about: Json, asked: Question, made: Decisions) -> None:
        """`about` goes on every line."""
        served = asked.served
        policy = served.policy
        now = _timestamp(time.time_ns() // 1_000_000)
        names = policy.names_of(made) if policy.action_names else None
        for i, action in enumerate(policy.form.to_json(made.actions)):
            if len(self._waiting) > _BEHIND_BYTES and not self._make_room():
                self._count_dropped(len(made.actions) - i)
                return
            entry = {
                "time": now,
                **about,
                "policy": served.name,
                "version": policy.version,
                "state": asked.state(i),
                "action_mask": None if made.masks is None else made.masks[i],
                "action": action,
                "q_values": None if made.q_values is None else made.q_values[i],
            }
            if names:
                entry["action_name"] = names[i]
            if policy.window and asked.memories:
                memory = asked.memories[i]
                entry["memory"] = memory and memory[-policy.window.history :]  # what it saw
            self._waiting.extend(orjson.dumps(entry, None, _FORMAT))

    def flush(self) -> None:
        left = len(self._waiting)
        while left > 0:
            reach = min(_WRITE_BYTES, self._journal.file_bytes)
            end = 1 + max(self._waiting.rfind(b"\n", 0, reach), self._waiting.index(b"\n"))
            self._write(bytes(self._waiting[:end]))
            del self._waiting[:end]
            left -= end
            with self._wrote:
                self._wrote.notify_all()
        self._is_stalled = False

    def _make_room(self) -> bool:
        self._writer.hurry()
        with self._wrote:
            patience = 0 if self._is_stalled else _PATIENCE_SECONDS
            self._is_stalled = not self._wrote.wait_for(self._has_room, patience)
        return not self._is_stalled

    def _has_room(self) -> bool:
        return len(self._waiting) <= _MOST_WAITING_BYTES

    def _write(self, lines: bytes) -> None:
        try:
            if len(lines) > self._journal.file_bytes:
                raise OSError("a line is larger than a file may be; see --decision-log-bytes")
            self._journal.append(lines)
        except OSError as error:
            self._count_dropped(lines.count(b"\n"))
            if not self._is_failing:
                log.error("cannot write the decision log, so lines are dropped: %s", error)
            self._is_failing = True
        else:
            self._is_failing = False


@lru_cache(1)
def _timestamp(milliseconds: int) -> str:
    """Under load, many decisions share one."""
    return f"{datetime.fromtimestamp(milliseconds // 1000, UTC):%FT%T}.{milliseconds % 1000:03}Z"
