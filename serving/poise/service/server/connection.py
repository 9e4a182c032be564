"""One client's connection: its calls are answered one by one, and only as it takes the replies.

So a client that is slow, or never reads, holds no thread and no more than one reply.
"""

import asyncio
from socket import SO_ERROR, SOL_SOCKET
from typing import Any

from poise.errors import RequestError
from poise.service.messages import Reply
from poise.service.server.crowd import Room, Turns
from poise.service.server.desk import Desk
from poise.service.server.front import Front
from poise.service.server.http import HttpWire
from poise.service.server.wire import Call, Ended, Wire

_OWN_BYTES = 8192  # roughly, for a connection's objects
# While the worker stops, these are the seconds of silence that it puts up with.
_LAST_IDLE_SECONDS = 0.25
_LAST_ACTIVE_SECONDS = 0.9


class Connection(asyncio.Protocol):
    def __init__(self, front: Front, desk: Desk, turns: Turns, room: Room) -> None:
        self._options = front.service.options
        self._desk = desk
        self._turns = turns
        self._room = room
        self._wire: Wire = HttpWire(front)
        self._unread = b""
        self.call: Call | None = None  # the one being answered
        self._unsent = 0  # the size of what the client has not wholly taken
        self.waited = 0.0  # seconds, for the client
        self._is_in_line = False
        self._is_paused = False
        self._has_hung_up = False
        self._is_stopping = False

    # What the transport reports

    def connection_made(self, transport: Any) -> None:
        self._transport: asyncio.Transport = transport
        self._transport.set_write_buffer_limits(0)  # a reply is held until its last byte is sent
        self._settle()

    def data_received(self, data: bytes) -> None:
        if self.waited and (self._is_idle() or (self._is_stopping and self._wire.is_within_call)):
            self.waited = 0
        self._unread += data
        self._advance()

    def eof_received(self) -> bool:
        """A client that has stopped sending may still be waiting for its replies."""
        self._has_hung_up = True
        self._settle()
        return True

    def resume_writing(self) -> None:
        self._unsent = 0
        self.waited = 0
        asyncio.get_running_loop().call_soon(self._advance)

    def connection_lost(self, exc: Exception | None) -> None:
        self._end()
        self._room.leave(self)

    # What the worker tells it

    def take(self, reply: Reply) -> None:
        """The reply to its call."""
        call = self.call
        if call is None:
            return
        self.call = None
        self.waited = 0
        call.is_last |= self._is_stopping
        self._send(self._wire.encode(call, reply))
        if call.is_last:
            self._end()
        self._advance()

    def take_turn(self) -> None:
        self._is_in_line = False
        self._advance()

    def tick(self, seconds: float) -> None:
        """So much time has passed."""
        if self.call:
            if self._is_paused and self._was_reset():  # while it reads nothing, it is not told
                self.drop(None)
            return
        self.waited += seconds
        patience = self._patience()
        if self.waited > patience:
            late = RequestError(f"the request took over {patience} s to arrive", "timeout")
            self.drop(late if self._wire.is_within_call else None)
        elif self._is_idle() and self.waited - seconds < patience / 3 <= self.waited:
            self._send(self._wire.nudge())

    def stop(self) -> None:
        """A request may be on its way, so linger briefly, and tell it that it is the last."""
        if not self._is_stopping:
            self._is_stopping = True
            self.waited = 0

    def evict(self) -> None:
        """One that is still sending is left to finish, or it would never read why."""
        if self._unsent or not (self.call or self._wire.is_within_call):
            self.drop(None)
            return
        full = RequestError("the service has too much to do; try again", "overloaded")
        self._send(self._wire.farewell(full))
        self._end()
        asyncio.get_running_loop().call_soon(self._advance)

    def drop(self, error: RequestError | None) -> None:
        if not self._unsent:
            self._send(self._wire.farewell(error))
        self._transport.abort()
        self._end()

    # Its own work

    def _advance(self) -> None:
        """Parse until there is a call, or until the client or the other clients must go first."""
        may_be_probe = self._wire.may_carry_probes and not self._wire.is_within_call
        while not (self.call or self._unsent or self._is_in_line):
            if self._wire.arrived:
                self._handle(self._wire.arrived.popleft())
            elif not self._unread:
                break
            elif not (may_be_probe or self._turns.has_time()):
                self._is_in_line = True
                self._turns.wait(self)
            else:
                self._parse()
                may_be_probe = False
        self._settle()

    def _parse(self) -> None:
        appetite = self._wire.appetite
        piece = self._unread[:appetite]
        self._unread = self._unread[appetite:]
        self._wire.feed(piece)

    def _handle(self, item: Call | bytes | Wire) -> None:
        if isinstance(item, Call):
            self.call = item
            self._desk.submit(self, item)
        elif isinstance(item, bytes):
            self._send(item)
        elif isinstance(item, Ended):
            self._end()
        else:
            self._switch_to(item)

    def _send(self, data: bytes) -> None:
        if data and not self._transport.is_closing():
            self._transport.write(data)
            if self._transport.get_write_buffer_size():
                self._unsent += len(data)

    def _end(self) -> None:
        """Answer nothing more. The client closes, once it has read what was sent."""
        self.call = None
        self._unread = b""
        self._switch_to(Ended())
        if not self._transport.is_closing():
            self._transport.write_eof()

    def _switch_to(self, wire: Wire) -> None:
        self._wire.close()
        self._wire = wire

    def _settle(self) -> None:
        """Read on only when all that was read is parsed, and account for what is held."""
        transport = self._transport
        if transport.is_closing():
            return
        if self._is_paused != bool(self._unread):
            self._is_paused = not self._is_paused
            (transport.pause_reading if self._is_paused else transport.resume_reading)()
        owed = len(self._unread) + self._unsent + (self.call.size if self.call else 0)
        if self._has_hung_up and not (owed or self._wire.arrived):
            transport.close()
        self._room.hold(self, _OWN_BYTES + owed + self._wire.size)

    def _was_reset(self) -> bool:
        return bool(self._transport.get_extra_info("socket").getsockopt(SOL_SOCKET, SO_ERROR))

    def _is_idle(self) -> bool:
        is_active = self._unsent or self._unread or self._wire.is_within_call
        return not (is_active or isinstance(self._wire, Ended))

    def _patience(self) -> float:
        if self._is_stopping:
            return _LAST_IDLE_SECONDS if self._is_idle() else _LAST_ACTIVE_SECONDS
        return self._options.keep_alive if self._is_idle() else self._options.request_timeout
