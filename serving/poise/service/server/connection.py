"""One client's connection: its calls are answered one by one, and only as it takes the replies.

So a client that is slow, or never reads, holds no thread and no more than a reply or two.
"""

import asyncio
from typing import Any

from poise.errors import RequestError
from poise.service.messages import Reply
from poise.service.server.crowd import Room, Turns
from poise.service.server.front import Front
from poise.service.server.http import HttpWire
from poise.service.server.wire import Call, Ended, Wire

_OWN_BYTES = 8192  # roughly, for a connection's objects
# While the worker stops, these are the seconds of silence that it puts up with.
_LAST_IDLE_SECONDS = 0.25
_LAST_ACTIVE_SECONDS = 0.9


class Connection(asyncio.Protocol):
    def __init__(self, front: Front, turns: Turns, room: Room) -> None:
        self._front = front
        self._turns = turns
        self._room = room
        self._wire: Wire = HttpWire(front)
        self._unread = b""
        self._outbox: list[bytes] = []
        self._unsent = 0  # bytes of replies that the client has not wholly taken
        self._job: asyncio.Task[None] | None = None  # of the call that a thread is answering
        self._job_bytes = 0
        self._held = 0
        self._is_in_line = False
        self._is_paused = False
        self._has_hung_up = False
        self._is_stopping = False
        self.waited = 0.0

    # What the transport reports

    def connection_made(self, transport: Any) -> None:
        self._transport: asyncio.Transport = transport
        self._transport.set_write_buffer_limits(0)  # a reply is held until its last byte is sent
        self._settle()

    def data_received(self, data: bytes) -> None:
        if self._is_idle() or (self._is_stopping and self._wire.is_within_call):
            self.waited = 0
        self._unread += data
        self._go_on()

    def eof_received(self) -> bool:
        """A client that has stopped sending may still be waiting for its replies."""
        self._has_hung_up = True
        self._settle()
        return True

    def resume_writing(self) -> None:
        self._unsent = 0
        self.waited = 0
        asyncio.get_running_loop().call_soon(self._go_on)

    def connection_lost(self, exc: Exception | None) -> None:
        self._forget()
        self._room.leave(self)

    # What the worker asks

    def advance(self) -> None:
        """Parse and answer, until the client, a thread or the other clients must go first."""
        self._is_in_line = False
        parsed = taken = 0  # a probe waits in no line, so the first bytes are always parsed
        while not (self._job or self._unsent) and (self._wire.arrived or self._unread):
            arrived = self._wire.arrived
            if arrived and (self._turns.has_time() or (not taken and _is_probe(arrived[0]))):
                self._take(arrived.popleft())
                taken += 1
            elif not arrived and (not (parsed or taken) or self._turns.has_time()):
                self._parse()
                parsed += 1
            else:
                self._is_in_line = True
                self._turns.wait(self)
                break
        self._settle()

    def flush(self) -> None:
        self._write()
        if self._unsent or self._has_hung_up:
            self._settle()

    def tick(self, seconds: float) -> None:
        """So much time has passed."""
        if self._job or (self._is_in_line and not self._wire.is_within_call):
            return
        self.waited += seconds
        patience = self._patience()
        if self.waited > patience:
            late = RequestError(f"the request took over {patience} s to arrive", "timeout")
            self._drop(late if self._wire.is_within_call else None)
        elif self._is_idle() and self.waited - seconds < patience / 3 <= self.waited:
            self._send(self._wire.nudge())

    def stop(self) -> None:
        """A request may be on its way, so linger briefly, and tell it that it is the last."""
        self._is_stopping = True
        self.waited = 0

    def evict(self) -> None:
        error = RequestError("the service holds too much for its clients; try again", "overloaded")
        if self._unsent or not (self._job or self._wire.is_within_call):
            self._drop(None)
            return
        self._send(self._wire.farewell(error))
        self._forget()
        self._held = 0
        asyncio.get_running_loop().call_soon(self._go_on)

    # Answering

    def _parse(self) -> None:
        appetite = self._wire.appetite
        piece = self._unread[:appetite]
        self._unread = self._unread[appetite:]
        self._wire.feed(piece)

    def _take(self, item: Call | bytes | Wire) -> None:
        if isinstance(item, Call):
            reply = self._front.answer_at_once(item)
            if reply:
                self._reply(item, reply)
            else:
                self._job_bytes = item.size
                self._job = asyncio.create_task(self._answer_in_thread(item))
        elif isinstance(item, bytes):
            self._send(item)
        else:
            self._switch_to(item)

    async def _answer_in_thread(self, call: Call) -> None:
        self._reply(call, await self._front.answer_in_thread(call))
        self._job = None
        self._go_on()

    def _reply(self, call: Call, reply: Reply) -> None:
        call.is_last |= self._is_stopping
        self.waited = 0
        self._send(self._wire.encode(call, reply))
        if call.is_last:
            self._switch_to(Ended())

    def _switch_to(self, wire: Wire) -> None:
        self._wire.close()
        self._wire = wire
        if isinstance(wire, Ended) and not self._transport.is_closing():
            self._write()
            self._transport.write_eof()

    def _go_on(self) -> None:
        if self._is_in_line:
            self._settle()
        else:
            self.advance()

    # Sending

    def _send(self, data: bytes) -> None:
        self._outbox.append(data)
        if len(self._room.held) == 1:
            self._write()
        elif len(self._outbox) == 1:
            self._turns.flush_later(self)

    def _write(self) -> None:
        data = b"".join(self._outbox)
        self._outbox.clear()
        if data and not self._transport.is_closing():
            self._transport.write(data)
            if self._transport.get_write_buffer_size():
                self._unsent += len(data)

    # Limits

    def _settle(self) -> None:
        """Read on only when all that was read is parsed, and account for what is held."""
        if self._transport.is_closing():
            return
        if self._is_paused != bool(self._unread):
            self._is_paused = not self._is_paused
            (self._transport.pause_reading if self._is_paused else self._transport.resume_reading)()
        waiting = len(self._unread) + self._unsent + (self._job_bytes if self._job else 0)
        if self._has_hung_up and not (waiting or self._outbox or self._wire.arrived):
            self._transport.close()
        held = _OWN_BYTES + waiting + self._wire.size
        if held != self._held:
            self._held = held
            self._room.hold(self, held)

    def _is_idle(self) -> bool:
        return not (self._unsent or self._wire.is_within_call or isinstance(self._wire, Ended))

    def _patience(self) -> float:
        if self._is_stopping:
            return _LAST_IDLE_SECONDS if self._is_idle() else _LAST_ACTIVE_SECONDS
        options = self._front.service.options
        return options.keep_alive if self._is_idle() else options.request_timeout

    def _drop(self, error: RequestError | None) -> None:
        if not self._unsent:
            self._outbox.append(self._wire.farewell(error))
            self._write()
        self._transport.abort()
        self._forget()

    def _forget(self) -> None:
        if self._job:
            self._job.cancel()
        self._job = None
        self._unread = b""
        self._switch_to(Ended())


def _is_probe(item: Call | bytes | Wire) -> bool:
    return isinstance(item, Call) and item.route is not None and item.route.probe
