"""A connection to the service: by HTTP, or on its stream."""

import re
import socket
from typing import Any
from urllib.parse import SplitResult, quote, urlsplit

from httptools import HttpResponseParser

from poise.errors import UsageError

DEFAULT_URL = "http://127.0.0.1:8000"
_PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443}


def parse_url(url: str) -> SplitResult:
    try:
        address = urlsplit(url.strip() if "://" in url else f"http://{url.strip()}")
        if address.scheme not in _PORTS or not address.hostname or address.port == 0:
            raise ValueError
    except ValueError:
        raise UsageError(f"a service's URL looks like {DEFAULT_URL}, got {url!r}") from None
    if address.username is not None:
        raise UsageError("give the API key apart from the URL")
    path = re.sub(r"(?<!/policies)/(act|stream)$", "", address.path.rstrip("/"))
    return address._replace(path=quote(path, "/%"), query="", fragment="")


class Http:
    """A socket and a parser in C. `http.client` takes several times as long as the service does."""

    def __init__(self, address: SplitResult, headers: dict[str, str], timeout: float) -> None:
        self.reusable = True
        port = address.port or _PORTS[address.scheme]
        self.socket = socket.create_connection((address.hostname, port), timeout)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if _PORTS[address.scheme] == 443:
            import ssl

            context = ssl.create_default_context()
            self.socket = context.wrap_socket(self.socket, server_hostname=address.hostname)
        fields = headers | {"Host": address.netloc, "Content-Type": "application/json"}
        self._fields = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        self._parser = HttpResponseParser(self)

    def exchange(self, path: str, body: bytes | None) -> tuple[int, bytes]:
        method, body = ("GET", b"") if body is None else ("POST", body)
        head = f"{method} {path} HTTP/1.1\r\n{self._fields}Content-Length: {len(body)}\r\n\r\n"
        self._reply = b""
        self._complete = False
        self.socket.sendall(head.encode() + body)
        while not self._complete:
            self._parser.feed_data(self.receive())
        return self._parser.get_status_code(), self._reply

    def receive(self) -> bytes:
        if data := self.socket.recv(65536):
            return data
        raise ConnectionError("it closed the connection")

    def close(self) -> None:
        self.socket.close()

    def on_body(self, body: bytes) -> None:
        self._reply += body

    def on_message_complete(self) -> None:
        self._complete = True
        self.reusable = self._parser.should_keep_alive()


class Stream(Http):
    def __init__(self, address: SplitResult, headers: dict[str, str], timeout: float) -> None:
        from websockets.client import ClientProtocol
        from websockets.uri import parse_uri

        super().__init__(address, headers, timeout)
        self._protocol = ClientProtocol(parse_uri(f"{address.geturl()}/stream"), max_size=None)
        request = self._protocol.connect()
        request.headers.update(headers)
        self._protocol.send_request(request)
        self._events: list[Any] = []
        self._handshake = self._next_event()

    def exchange(self, path: str, body: bytes | None) -> tuple[int, bytes]:
        if self._protocol.handshake_exc:
            self.reusable = False
            return self._handshake.status_code, self._handshake.body
        reply = b""
        self._check_open()
        self._protocol.send_text(body or b"")
        while True:
            frame = self._next_event()
            if frame.opcode.name in ("TEXT", "CONT"):
                reply += frame.data
                if frame.fin:
                    return 200, reply

    def _next_event(self) -> Any:
        while not self._events:
            self._check_open()
            self.socket.sendall(b"".join(self._protocol.data_to_send()))
            self._protocol.receive_data(self.receive())
            self._events += self._protocol.events_received()
        return self._events.pop(0)

    def _check_open(self) -> None:
        if reason := self._protocol.close_rcvd or self._protocol.parser_exc:
            raise ConnectionError(f"it closed the stream: {reason}")
