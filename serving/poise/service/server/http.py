"""HTTP/1.1: each request is read whole, within the limits, before anything answers it."""

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser

from poise.errors import RequestError
from poise.service.limits import too_large
from poise.service.messages import Body, Fields, Reply, Request, tokens
from poise.service.server.front import Front
from poise.service.server.replies import header_lines, http_reply
from poise.service.server.stream import open_stream
from poise.service.server.wire import FIELD_BYTES, QUICK_BYTES, SIP_BYTES, Call, Wire

_CONTINUE = b"HTTP/1.1 100 Continue\r\n\r\n"


class HttpWire(Wire):
    """The methods named `on_…` are the parser's callbacks."""

    def __init__(self, front: Front) -> None:
        super().__init__()
        self._front = front
        self._service = front.service
        self._most_head_bytes = front.service.options.max_header_bytes
        self._parser = HttpRequestParser(self)
        self.on_message_begin()
        self.is_within_call = False
        self.may_carry_probes = True

    @property
    def partial_size(self) -> int:
        if not self.is_within_call:
            return 0
        return self._received + FIELD_BYTES * len(self._fields)

    def feed(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
            if self.is_within_call:
                self._account_for(len(data))
        except HttpParserUpgrade as upgrade:
            self._upgrade(rest=data[upgrade.args[0] :])
        except HttpParserError as error:
            if isinstance(error.__context__, RequestError):  # from a callback
                self._refuse(error.__context__)
            else:
                self._refuse(RequestError(f"this is not valid HTTP/1.1: {error}"))
        except RequestError as error:
            self._refuse(error)

    def encode(self, call: Call, reply: Reply) -> bytes:
        return http_reply(reply, call.request.method, call.is_last)

    def farewell(self, error: RequestError | None) -> bytes:
        if error is None:
            return b""
        call = Call.refused(error, self._fields)
        return self.encode(call, self._front.answer(call))

    def on_message_begin(self) -> None:
        self.is_within_call = True
        self._url = b""
        self._fields: Fields = {}
        self._body: Body = b""
        self._head_bytes = 0
        self._received = 0
        self._body_limit = 0  # until the headers are complete
        self._length = 0

    def on_url(self, url: bytes) -> None:
        self._url += url

    def on_header(self, raw_name: bytes, raw_value: bytes) -> None:
        if self._body_limit:  # a chunked body's trailer
            return
        self._head_bytes += len(raw_name) + len(raw_value) + 4
        name = raw_name.decode("latin-1").lower()
        value = raw_value.decode("latin-1").rstrip(" \t")
        if name in self._fields:
            if name == "host":
                raise RequestError("a request may have only one Host header")
            value = f"{self._fields[name]}, {value}"  # RFC 9110, section 5.3
        self._fields[name] = value

    def on_headers_complete(self) -> None:
        fields = self._fields
        self._head_bytes += len(self._url)
        if self._head_bytes > self._most_head_bytes:
            raise self._headers_too_large()
        self._body_limit = self._service.limits.body_bytes(fields)
        self._length = int(fields.get("content-length", "").lstrip("0") or 0)
        if self._length > self._body_limit:
            raise too_large(self._body_limit)
        if "transfer-encoding" in fields and tokens(fields["transfer-encoding"]) != {"chunked"}:
            raise RequestError("send the body without compression", "unsupported_encoding")
        if "expect" in fields and self._expects_to_continue():
            self.arrived.append(_CONTINUE)

    def on_body(self, piece: bytes) -> None:
        if not self._body:
            self._body = piece
        elif type(self._body) is bytes:
            self._body = bytearray(self._body) + piece
        else:
            self._body += piece
        if len(self._body) > self._body_limit:
            raise too_large(self._body_limit)

    def on_message_complete(self) -> None:
        parser = self._parser
        self.is_within_call = False
        self.appetite = SIP_BYTES
        if parser.should_upgrade():
            return
        method, path, route, args = self._front.resolve(parser.get_method(), self._url)
        request = Request(method, self._fields, self._body, args)
        head_bytes = self._head_bytes + FIELD_BYTES * len(self._fields)
        is_last = not parser.should_keep_alive() or parser.get_http_version() != "1.1"
        self.arrived.append(Call(route, request, path, head_bytes, is_last))
        self._url = self._body = b""
        self._fields = {}

    def close(self) -> None:
        super().close()
        self.on_message_begin()
        del self._parser  # it refers back to this wire

    def _account_for(self, count: int) -> None:
        """Bytes of a request that is not yet whole. The parser holds some that it has not shown."""
        self._received += count
        if not self._body_limit:
            if self._received > self._most_head_bytes + SIP_BYTES:
                raise self._headers_too_large()
        elif self._received > 2 * self._body_limit + QUICK_BYTES:  # chunks have framing
            raise too_large(self._body_limit)
        elif self._received > QUICK_BYTES:  # only a caller with the key may take more memory
            self._service.access.check_key(self._fields)
        self.appetite = max(SIP_BYTES, self._length - len(self._body))

    def _expects_to_continue(self) -> bool:
        is_understood = self._parser.get_http_version() == "1.1"
        is_asked = "100-continue" in tokens(self._fields["expect"])
        return is_understood and is_asked and not self._parser.should_upgrade()

    def _upgrade(self, rest: bytes) -> None:
        method = self._parser.get_method()
        wanted = self._fields.get("upgrade", "").lower()
        if not wanted or method == b"CONNECT":
            self._refuse(RequestError("this connection cannot change its protocol"))
        elif wanted == "websocket" and method == b"GET":
            try:
                self.arrived.append(open_stream(self._front, self._url, self._fields, rest))
            except RequestError as error:
                self._refuse(error)
        else:
            # Java and `curl --http2` offer h2c. The parser has skipped the body, so start again.
            del self._fields["upgrade"]
            lines = header_lines(self._fields.items())
            self._parser = HttpRequestParser(self)
            self.feed(b"%b %b HTTP/1.1\r\n%b\r\n%b" % (method, self._url, lines, rest))

    def _refuse(self, error: RequestError) -> None:
        self.arrived.append(Call.refused(error, self._fields))

    def _headers_too_large(self) -> RequestError:
        problem = f"the headers are over the limit of {self._most_head_bytes:,} bytes"
        return RequestError(problem, "headers_too_large")
