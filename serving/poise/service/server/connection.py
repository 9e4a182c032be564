"""One client's connection: uvicorn's, but a request is read whole, within limits, before all else.

A quick route is then answered on the spot, from the parser's callback. Any other request is handed
to uvicorn, as if it had just arrived in one piece. So a slow client never holds a thread.
"""

import asyncio
from collections.abc import Iterable
from typing import Any

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from poise.errors import RequestError
from poise.service.messages import Reply, Request, too_large
from poise.service.server.front import Front
from poise.service.server.stream import QUICK_BYTES

_HEAD = b"%bdate: %b\r\ncontent-type: %b\r\ncontent-length: %d\r\n%b\r\n%b"
_FRAMING = {"content-length", "transfer-encoding", "expect"}
_TICK_SECONDS, _CLOSING_TICK_SECONDS = 1.0, 0.125
_CLOSING_PATIENCE = {False: 0.25, True: 0.9}  # seconds of silence, idle and within a request


class Connection(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._front: Front = self.config.app  # type: ignore[assignment]
        self._service, self._options = self._front.service, self._front.service.options
        self._receiving = self._refused = self._closing = False
        self._waited, self._allowance = 0.0, 0  # seconds; bytes that the request may still take
        self._fields: dict[str, str] = {}
        self._outbox: list[bytes] = []
        self._timer = self.loop.call_later(_TICK_SECONDS, self._tick, _TICK_SECONDS)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def eof_received(self) -> bool:  # type: ignore[override]
        """A client that has stopped sending may still be waiting for its reply."""
        self._flush()
        if self._busy():
            self.cycle.keep_alive = False
        return self._busy()

    def data_received(self, data: bytes) -> None:
        if self._refused:
            return
        if self._closing:
            self._waited = 0
        self._allowance -= len(data)
        try:
            self.parser.feed_data(data)
        except HttpParserUpgrade as upgrade:
            self._upgrade(data[upgrade.args[0] :])
        except HttpParserError as error:
            ours = isinstance(error.__context__, RequestError) and error.__context__
            self._refuse(ours or RequestError(f"this is not valid HTTP/1.1: {error}"))
        else:
            if self._receiving and self._allowance < 0:
                self._refuse(too_large(self._room) if self._room else self._headers_too_large())

    def on_message_begin(self) -> None:
        self._receiving, self._waited, self._allowance = True, 0, self._options.max_header_bytes
        self._url, self._head_bytes, self._room, self._body = b"", 0, 0, bytearray()
        self._fields = {}

    def on_url(self, url: bytes) -> None:
        self._url += url

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self._room:  # not a chunked body's trailer
            self._head_bytes += len(name) + len(value) + 4
            self._fields[name.decode("latin-1").lower()] = value.decode("latin-1").rstrip(" \t")

    def on_headers_complete(self) -> None:
        fields = self._fields
        if self._head_bytes + len(self._url) > self._options.max_header_bytes:
            raise self._headers_too_large()
        self._room = self._service.body_limit(fields)
        self._allowance = 2 * self._room + QUICK_BYTES  # chunks have framing
        if int(fields.get("content-length", "").lstrip("0") or 0) > self._room:
            raise too_large(self._room)
        if "expect" in fields and not self._busy() and not self.parser.should_upgrade():
            self._post(b"HTTP/1.1 100 Continue\r\n\r\n")

    def on_body(self, body: bytes) -> None:
        self._body += body
        if len(self._body) > self._room:
            raise too_large(self._room)

    def on_message_complete(self) -> None:
        self._receiving, self._waited, parser = False, 0, self.parser
        if parser.should_upgrade() or self.transport.is_closing():
            return
        quick = self._front.quick_route(parser.get_method(), self._url)
        if quick is None or len(self._body) > QUICK_BYTES or self._busy():
            self._hand_over()
            return
        route, args = quick
        reply = self._service.answer(
            route, Request(route.method, self._fields, bytes(self._body), args)
        )
        stay = parser.should_keep_alive() and parser.get_http_version() == "1.1"
        self._write(reply, last := self._closing or not stay)
        self._body.clear()
        if last:
            self.transport.close()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._unset_keepalive_if_required()  # `_tick` sees to that

    def pause_writing(self) -> None:
        """A client that takes no replies is asked for no more requests."""
        super().pause_writing()
        self.flow.pause_reading()

    def resume_writing(self) -> None:
        super().resume_writing()
        self.flow.resume_reading()

    def shutdown(self) -> None:
        """A request may be on its way, so linger briefly, and tell it that it is the last."""
        self._closing, self._waited = True, 0
        if self._busy():
            self.cycle.keep_alive = False
        self._timer.cancel()
        self._tick(0)

    def _busy(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete

    def _tick(self, elapsed: float) -> None:
        unsent = self.transport.get_write_buffer_size() > 0
        self._waited = 0 if self._busy() and not unsent else self._waited + elapsed
        active, options = self._receiving or unsent, self._options
        usual = options.request_timeout if active else options.keep_alive
        patience = _CLOSING_PATIENCE[active] if self._closing else usual
        tick = _CLOSING_TICK_SECONDS if self._closing else _TICK_SECONDS
        self._timer = self.loop.call_later(tick, self._tick, tick)
        if self._waited <= patience:
            return
        if self._receiving and not (self._refused or unsent):
            self._refuse(RequestError(f"the request took over {patience} s to arrive", "timeout"))
        self.transport.abort()

    def _write(self, reply: Reply, last: bool) -> None:
        headers = (*reply.headers, ("connection", "close")) if last else reply.headers
        more = _lines(headers) if headers else b""
        date, body = self.server_state.default_headers[0][1], reply.body
        kind = reply.content_type.encode()
        self._post(_HEAD % (STATUS_LINE[reply.status], date, kind, len(body), more, body))
        if last:
            self._flush()

    def _post(self, data: bytes) -> None:
        """Replies that are made in one turn of the loop leave together, and wake a proxy once."""
        self._outbox.append(data)
        if len(self.connections) == 1:
            self._flush()
        elif len(self._outbox) == 1:
            self.loop.call_soon(self._flush)

    def _flush(self) -> None:
        if self._outbox and not self.transport.is_closing():
            self.transport.write(b"".join(self._outbox))
        self._outbox.clear()

    def _refuse(self, error: RequestError) -> None:
        """What else arrives is dropped: closing on unread bytes would destroy the reply."""
        self._refused = self._receiving = True
        self._body = bytearray()
        if self._busy():
            self.cycle.keep_alive = False
        elif not self.transport.is_closing():
            self._write(self._service.refuse(error, self._fields), last=True)
            self.transport.write_eof()

    def _headers_too_large(self) -> RequestError:
        limit = self._options.max_header_bytes
        return RequestError(
            f"the headers are over the limit of {limit:,} bytes", "headers_too_large"
        )

    def _replay_head(self, fields: dict[str, Any]) -> None:
        self._flush()
        super().on_message_begin()
        super().on_url(self._url)
        for name, value in fields.items():
            super().on_header(name.encode("latin-1"), str(value).encode("latin-1"))
        super().on_headers_complete()

    def _hand_over(self) -> None:
        fields = {name: value for name, value in self._fields.items() if name not in _FRAMING}
        self._replay_head(fields | {"content-length": len(self._body)})
        self.cycle.body, self._body = self._body, bytearray()
        self.cycle.keep_alive &= not self._closing
        super().on_message_complete()

    def _upgrade(self, rest: bytes) -> None:
        method, wanted = self.parser.get_method(), self._fields.get("upgrade", "").lower()
        if not wanted or method == b"CONNECT" or self._busy():
            self._refuse(RequestError("this connection cannot change its protocol"))
        elif wanted == "websocket" and method == b"GET":
            self._replay_head(self._fields)
            self._timer.cancel()
            self.handle_websocket_upgrade()
        else:
            # Java and `curl --http2` offer h2c. The parser has skipped the body, so start again.
            del self._fields["upgrade"]
            head = b"%b %b HTTP/1.1\r\n%b\r\n" % (method, self._url, _lines(self._fields.items()))
            self.parser = HttpRequestParser(self)
            self.data_received(head + rest)


def _lines(headers: Iterable[tuple[str, str]]) -> bytes:
    lines = ""
    for name, value in headers:
        lines += f"{name}: {value}\r\n"
    return lines.encode("latin-1")
