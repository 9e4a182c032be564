"""What a worker's clients share: the event loop's time, and a bounded memory."""

import asyncio
import time
from collections import deque
from typing import Protocol

_TURN_SECONDS = 0.002
_ROOM_LEFT = 0.9  # of the most, after clients were dropped to make room


class Client(Protocol):
    waited: float  # seconds for which the worker has waited for it

    def take_turn(self) -> None: ...
    def evict(self) -> None: ...


class Turns:
    """In each turn of the loop, bytes are parsed for a short while. The rest wait in line."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._ends: float | None = None
        self._line: deque[Client] = deque()

    def has_time(self) -> bool:
        now = time.perf_counter()
        return now < (self._ends or self._begin(now))

    def wait(self, client: Client) -> None:
        """Its `take_turn` is called in a later turn. Call it only after `has_time` said no."""
        self._line.append(client)

    def _begin(self, now: float) -> float:
        self._ends = now + _TURN_SECONDS
        self._loop.call_soon(self._end)
        return self._ends

    def _end(self) -> None:
        self._ends = None
        while self._line and self.has_time():
            self._line.popleft().take_turn()


class Room:
    """When clients hold too much memory, those that have held the most for longest are dropped."""

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._total = 0
        self.held: dict[Client, int] = {}

    def hold(self, client: Client, count: int) -> None:
        self._total += count - self.held.get(client, 0)
        self.held[client] = count
        if self._total > self._most_bytes:
            self._make_room()

    def leave(self, client: Client) -> None:
        self._total -= self.held.pop(client, 0)

    def _make_room(self) -> None:
        ranked = sorted(self.held, key=lambda client: self.held[client] * (1 + client.waited))
        while self._total > _ROOM_LEFT * self._most_bytes:
            client = ranked.pop()
            self.leave(client)
            client.evict()
