"""Rows of numbers, each under a key, in memory that other processes can read.

prometheus_client shares its numbers in a like way. But it can drop no series, cannot tell that a
worker has died, and kills a worker with SIGBUS when its folder is full.
"""

import logging
import mmap
import struct
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import orjson

log = logging.getLogger("poise")

TALLY_BYTES = 1 << 25

# A record is this header, its numbers, then its key as JSON. That of a dropped row is blank.
_HEADER = struct.Struct("=II")  # how many bytes of numbers, and of key
_ALIGNMENT = 8

Key = tuple[Any, ...]
Row = Any  # a memoryview of doubles


class Entry(NamedTuple):
    key: Key
    numbers: Row
    is_live: bool  # its process still runs


class Record(NamedTuple):
    key: Key  # empty, if the record is free
    start: int
    number_bytes: int
    key_bytes: int

    @property
    def end(self) -> int:
        return self.start + _HEADER.size + self.number_bytes + self.key_bytes

    def numbers(self, memory: Any) -> Row:
        return memoryview(memory)[self.start + _HEADER.size :][: self.number_bytes].cast("d")


class Tally:
    """One process's. `row[i] += 1` is atomic under the GIL, so counting takes no lock."""

    def open(self) -> None:
        """In the process that will count. It goes on from what its memory holds."""
        self._memory = self._claim()
        self._changing = threading.Lock()
        self._records: dict[Key, Record] = {}
        self._rows: dict[Key, Row] = {}
        self._free: defaultdict[tuple[int, int], list[Record]] = defaultdict(list)
        self._end = 0
        self._is_full = False
        for record in records(lambda start, length: self._memory[start : start + length]):
            self._enter(record)
            self._end = record.end

    def row(self, key: Key, length: int) -> Row:
        """It starts as zeros. A key always has the same length."""
        return self._rows.get(key) or self._add(key, length)

    def drop(self, is_unwanted: Callable[[Key], bool]) -> None:
        with self._changing:
            for key in [key for key in self._records if is_unwanted(key)]:
                del self._rows[key]
                free = self._records.pop(key)._replace(key=())
                self._memory[free.end - free.key_bytes : free.end] = b" " * free.key_bytes
                self._enter(free)

    def entries(self) -> Iterator[Entry]:
        for key, row in self._rows.copy().items():
            yield Entry(key, row, is_live=True)

    def _add(self, key: Key, length: int) -> Row:
        text = orjson.dumps(key)
        text += b" " * (-len(text) % _ALIGNMENT)
        zeros = bytes(8 * length)
        with self._changing:
            if key in self._rows:
                return self._rows[key]
            record = self._find_room(len(zeros), len(text))
            if record is None:
                return memoryview(bytearray(zeros)).cast("d")
            self._memory[record.start + _HEADER.size : record.end] = zeros + text
            header = _HEADER.pack(len(zeros), len(text))  # last, as it shows readers the rest
            self._memory[record.start : record.start + _HEADER.size] = header
            self._enter(record._replace(key=key))
            return self._rows[key]

    def _find_room(self, number_bytes: int, key_bytes: int) -> Record | None:
        if free := self._free[number_bytes, key_bytes]:
            return free.pop()
        record = Record((), self._end, number_bytes, key_bytes)
        reach = record.end + _HEADER.size  # an empty header follows the last record
        if reach <= TALLY_BYTES and self._reserve(record.start, reach):
            self._end = record.end
            return record
        if not self._is_full:
            log.error("there is no room for more metrics, so new series are left out")
        self._is_full = True
        return None

    def _enter(self, record: Record) -> None:
        if record.key:
            self._records[record.key] = record
            self._rows[record.key] = record.numbers(self._memory)
        else:
            self._free[record.number_bytes, record.key_bytes].append(record)

    def _claim(self) -> Any:
        return mmap.mmap(-1, TALLY_BYTES)

    def _reserve(self, start: int, end: int) -> bool:
        return True


def records(read: Callable[[int, int], bytes]) -> Iterator[Record]:
    """`read` gives so many bytes of a tally, from a start."""
    start = 0
    while True:
        record = Record((), start, *_HEADER.unpack(read(start, _HEADER.size)))
        if not record.number_bytes:
            return
        try:
            key = tuple(orjson.loads(read(record.end - record.key_bytes, record.key_bytes)))
        except orjson.JSONDecodeError:
            key = ()
        yield record._replace(key=key)
        start = record.end
