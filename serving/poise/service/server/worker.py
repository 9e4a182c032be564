"""A gunicorn worker that is an event loop: it accepts connections, and stops without loss."""

import asyncio
import ctypes
import mmap
import os
import platform
import signal
import sys
import time
from typing import Any

import uvloop
from gunicorn.workers.base import Worker

from poise.service.core import Service
from poise.service.server.connection import Connection
from poise.service.server.crowd import Room, Turns
from poise.service.server.desk import Desk
from poise.service.server.door import Door
from poise.service.server.front import Front

STOPPING = (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT, signal.SIGHUP)

_IGNORED = (signal.SIGUSR1, signal.SIGUSR2, signal.SIGWINCH)
_TICK_SECONDS = 0.5
_LAST_TICK_SECONDS = 0.0625
_LAST_QUEUE_SECONDS = 3  # a long call that has not begun by then is refused
_LARGEST_BODIES_HELD = 10
_SPARE_BYTES = 4 << 20
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3


class LoopWorker(Worker):  # type: ignore[misc]
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._hung_up = mmap.mmap(-1, 1)  # made before the fork, so the master sees it too
        self._is_hurried = False

    @property
    def was_hung_up(self) -> bool:
        return bool(self._hung_up[0])

    def init_signals(self) -> None:
        """Those that stop it stay blocked, as the master left them, until the loop takes them."""
        super().init_signals()
        signal.set_wakeup_fd(-1)
        for number in _IGNORED:
            signal.signal(number, signal.SIG_IGN)

    def run(self) -> None:
        sys.setswitchinterval(0.0005)  # the loop asks for the GIL again after each system call
        _return_large_blocks()
        uvloop.run(self._run(self.wsgi))

    async def _run(self, service: Service) -> None:
        self._stopping = asyncio.Event()
        for number in STOPPING:
            asyncio.get_running_loop().add_signal_handler(number, self._signalled, number)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOPPING)
        service.start()
        try:
            await self._serve(service)
        finally:
            service.stop()
            signal.pthread_sigmask(signal.SIG_BLOCK, STOPPING)

    async def _serve(self, service: Service) -> None:
        options = service.options
        largest_body = max(options.max_json_bytes, options.max_tensor_bytes)
        room = Room(_LARGEST_BODIES_HELD * largest_body + _SPARE_BYTES)
        front = Front(service)
        desk = Desk(front)
        turns = Turns()
        (listener,) = self.sockets
        door = Door(listener.sock, lambda: Connection(front, desk, turns, room))
        while os.getppid() == self.ppid and not await self._is_stopped_within(_TICK_SECONDS):
            self._tick(room, _TICK_SECONDS)
        door.close()
        await asyncio.gather(*door.entering)
        await self._see_out(room, desk, options.request_timeout)

    async def _see_out(self, room: Room, desk: Desk, seconds: float) -> None:
        started = time.monotonic()
        while room.held and time.monotonic() - started < seconds and not self._is_hurried:
            for connection in _connections(room):
                connection.stop()
            if time.monotonic() - started > _LAST_QUEUE_SECONDS:
                desk.turn_away_waiting()
            await asyncio.sleep(_LAST_TICK_SECONDS)
            self._tick(room, _LAST_TICK_SECONDS)
        for connection in _connections(room):
            connection.drop(None)

    def _tick(self, room: Room, seconds: float) -> None:
        self.notify()
        for connection in _connections(room):
            connection.tick(seconds)

    async def _is_stopped_within(self, seconds: float) -> bool:
        try:
            return await asyncio.wait_for(self._stopping.wait(), seconds)
        except TimeoutError:
            return False

    def _signalled(self, number: int) -> None:
        """After a second Ctrl-C, the master sends SIGQUIT, and waits for only two seconds."""
        self._hung_up[0] |= number == signal.SIGHUP
        self._is_hurried |= number == signal.SIGQUIT and self._stopping.is_set()
        self._stopping.set()


def _return_large_blocks() -> None:
    """Left to itself, glibc keeps freed blocks of up to 32 MB, in each thread's own heap."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 1 << 20)
        mallopt(_M_TRIM_THRESHOLD, 8 << 20)


def _connections(room: Room) -> list[Connection]:
    return [client for client in room.held if isinstance(client, Connection)]
