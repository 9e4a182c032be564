"""The decision log: a line for each decision and each outcome, written apart from the replies."""

import itertools
import logging
import math
import secrets
import threading
import time
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime
from functools import lru_cache, partial
from zlib import crc32

import orjson

from poise.errors import RequestError
from poise.policy.spaces import Json
from poise.service.chores import Chore
from poise.service.log.journal import Journal
from poise.service.log.receipt import Receipt
from poise.service.questions import Answer

log = logging.getLogger("poise")

_BEHIND_BYTES = 4 << 20
_MOST_WAITING_BYTES = 12 << 20
_WRITE_BYTES = 1 << 20
_PATIENCE_SECONDS = 2.0
_DECISION_SECONDS = 1.0  # for which its reply waits for the log
_OUTCOME_SECONDS = 5.0
_QUIET_SECONDS = 60  # after a failure was reported
_FORMAT = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE


class DecisionLog:
    """Lines that come quicker than the disk takes them wait for it, unless it has stalled.

    They keep their order, as an outcome for an episode belongs to the decision that is above it.
    """

    def __init__(
        self,
        journal: Journal,
        count_dropped: Callable[[int], None],
        count_stored: Callable[[Counter[str]], None] = lambda by_policy: None,
    ) -> None:
        self._journal = journal
        self._count_dropped = count_dropped
        self._count_stored = count_stored
        self._writer = Chore(self.flush)
        self._wrote = threading.Condition()
        self._turn = threading.Lock()
        self._is_stalled = False
        self._quiet_until = 0.0
        self._begin()

    def start(self) -> None:
        self._begin()  # a parent process's lines and ids are its own
        self._writer.start()

    def stop(self) -> None:
        self._writer.stop(patience=5)

    @property
    def is_behind(self) -> bool:
        """Whether `add` may have to wait."""
        return len(self._waiting) > _BEHIND_BYTES and not self._is_stalled

    def add(self, about: Json, answer: Answer) -> None:
        """`about` goes on every line. The answer gets its decisions' ids."""
        asked, made = answer.asked, answer.made
        policy = asked.served.policy
        now = _now()
        episodes = asked.episodes or [None] * len(answer.actions)
        answer.ids = [self._new_id(episode) for episode in episodes]
        for i, action in enumerate(answer.actions):
            if len(self._waiting) > _BEHIND_BYTES and not self._make_room():
                self._count_dropped(len(answer.actions) - i)
                return
            group = asked.groups and asked.groups[i]
            entry = {
                "time": now,
                # Before the state, so that `forget` can tell whose a torn line is.
                **(about | {"group": group} if group else about),
                "policy": asked.served.name,
                "version": answer.version,
                "decision": answer.ids[i],
                "state": asked.state(i),
                "action_mask": None if made.masks is None else made.masks[i],
                "action": action,
                "probability": answer.probability(i),
                "q_values": None if made.q_values is None else made.q_values[i],
            }
            if episodes[i] is not None:
                entry["episode"] = episodes[i]
            if answer.names:
                entry["action_name"] = answer.names[i]
            if policy.window and asked.memories:
                memory = asked.memories[i]
                entry["memory"] = memory and memory[-policy.window.history :]  # what it saw
            self._waiting.extend(orjson.dumps(entry, None, _FORMAT))

    def written(self) -> Receipt | None:
        """For the decisions so far; None, while the disk hangs.

        Once it is kept, `kill -9` cannot lose them, nor another worker's outcome get above them.
        """
        return self._written if time.monotonic() < self._hung_from else None

    def store(self, about: Json, outcomes: list[Json]) -> Receipt:
        """Once the receipt is kept, they are on the disk itself."""
        shared = {"time": _now(), **about}
        lines = b"".join([orjson.dumps(shared | each, None, _FORMAT) for each in outcomes])
        with self._turn:
            if len(self._waiting) > _MOST_WAITING_BYTES + _BEHIND_BYTES:
                raise RequestError("the disk is behind; send it again", "unstored")
            self._waiting.extend(lines)
            self._outcomes[about["policy"]] += len(outcomes)
            return self._stored

    def flush(self) -> None:
        with self._turn:
            outcomes = self._outcomes
            written = self._written
            stored = self._stored
            self._renew_receipts()
            size = len(self._waiting)
        self._hung_from = time.monotonic() + _DECISION_SECONDS
        if dropped := self._drain(size, is_durable=bool(outcomes)):
            self._count_dropped(dropped)
        written.settle(not dropped)
        are_stored = self._succeeds(self._journal.sync) and not dropped
        if are_stored:
            self._count_stored(outcomes)
        stored.settle(are_stored)
        self._is_stalled = False
        self._hung_from = math.inf

    def _begin(self) -> None:
        self._waiting = bytearray()  # its methods are atomic, so decisions need no lock
        self._hung_from = math.inf  # if the write under way has not ended by then
        self._renew_receipts()
        self._name = secrets.token_hex(6)
        self._numbers = itertools.count(1)

    def _renew_receipts(self) -> None:
        self._outcomes: Counter[str] = Counter()  # that wait, by policy
        self._stored = Receipt(self._writer.hurry, _OUTCOME_SECONDS, is_needed=True)
        self._written = Receipt(self._writer.hurry, _DECISION_SECONDS, is_needed=False)

    def _new_id(self, episode: str | None) -> str:
        """Should its line be lost, the number shows that, and the last part whose it was."""
        own = f"{self._name}-{next(self._numbers)}"
        return own if episode is None else f"{own}-{episode_tag(episode)}"

    def _make_room(self) -> bool:
        self._writer.hurry()
        with self._wrote:
            patience = 0 if self._is_stalled else _PATIENCE_SECONDS
            self._is_stalled = not self._wrote.wait_for(self._has_room, patience)
        return not self._is_stalled

    def _has_room(self) -> bool:
        return len(self._waiting) <= _MOST_WAITING_BYTES

    def _drain(self, size: int, is_durable: bool) -> int:
        """Write the first `size` bytes that wait. Gives the number of lines that were lost."""
        buffer = self._waiting
        lost = 0
        reach = min(_WRITE_BYTES, self._journal.file_bytes)
        while size > 0:
            end = 1 + max(buffer.rfind(b"\n", 0, min(reach, size)), buffer.index(b"\n"))
            lines = bytes(buffer[:end])
            if not self._succeeds(partial(self._journal.append, lines, is_durable)):
                lost += lines.count(b"\n")
            del buffer[:end]
            size -= end
            with self._wrote:
                self._wrote.notify_all()
        return lost

    def _succeeds(self, write: Callable[[], None]) -> bool:
        try:
            write()
        except OSError as error:
            if time.monotonic() > self._quiet_until:
                log.error("cannot write the decision log, so lines are dropped: %s", error)
                self._quiet_until = time.monotonic() + _QUIET_SECONDS
            return False
        return True


def episode_tag(episode: str) -> str:
    return f"{crc32(episode.encode()):08x}"


def _now() -> str:
    seconds, milliseconds = divmod(time.time_ns() // 1_000_000, 1000)
    return f"{_second(seconds)}.{milliseconds:03}Z"


@lru_cache(1)
def _second(seconds: int) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%FT%T}"
