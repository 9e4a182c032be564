"""Accept connections: one at a time, which shares them among workers, unless they pile up."""

import asyncio
import select
import socket
import time
from collections.abc import Callable

BACKLOG = 2048
_LONGEST_WAIT_SECONDS = 0.02
_RETRY_SECONDS = 0.1


class Door:
    """libuv would take one in each turn, and a probe would wait a turn for each one before it."""

    def __init__(self, listener: socket.socket, welcome: Callable[[], asyncio.Protocol]) -> None:
        self._listener = listener
        self._welcome = welcome
        self._loop = asyncio.get_running_loop()
        self._waiting_since: float | None = None
        self.entering: set[asyncio.Task[None]] = set()
        listener.setblocking(False)
        self._open()

    def close(self) -> None:
        self._loop.remove_reader(self._listener)
        self._listener.close()

    def _open(self) -> None:
        if self._listener.fileno() >= 0:
            self._loop.add_reader(self._listener, self._accept)

    def _accept(self) -> None:
        now = time.monotonic()
        since = self._waiting_since or now
        self._waiting_since = None
        try:
            for _ in range(BACKLOG if now - since > _LONGEST_WAIT_SECONDS else 1):
                task = self._loop.create_task(self._admit(self._listener.accept()[0]))
                self.entering.add(task)
                task.add_done_callback(self.entering.discard)
        except (BlockingIOError, ConnectionError):
            return
        except OSError:  # no file descriptor is left, until a client leaves
            self._loop.remove_reader(self._listener)
            self._loop.call_later(_RETRY_SECONDS, self._open)
            return
        if select.select([self._listener], [], [], 0)[0]:
            self._waiting_since = since

    async def _admit(self, client: socket.socket) -> None:
        try:
            await self._loop.connect_accepted_socket(self._welcome, client)
        except OSError:
            client.close()
