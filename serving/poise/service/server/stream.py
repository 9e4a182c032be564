"""The WebSocket. Each message is a body for `/act`, and gets the reply that it would get there."""

from websockets.datastructures import Headers
from websockets.frames import CloseCode, Frame, Opcode
from websockets.http11 import Request as Handshake
from websockets.protocol import State
from websockets.server import ServerProtocol

from poise.errors import RequestError
from poise.service.api.routes import STREAM
from poise.service.messages import Fields, Reply, Request
from poise.service.server.front import Front
from poise.service.server.wire import FIELD_BYTES, Call, Ended, Wire

_DATA = (Opcode.TEXT, Opcode.BINARY, Opcode.CONT)
_SIP_BYTES = 2048


def open_stream(front: Front, url: bytes, fields: Fields, rest: bytes) -> "StreamWire":
    service = front.service
    path = front.resolve(b"GET", url).path
    name, args = front.route_name("GET", path)
    service.access.check_key(fields)
    if name != STREAM.name:
        raise RequestError("streams are at /stream and /policies/NAME/stream", "not_found")
    service.access.check_origin(fields)
    service.registry.find(args)
    response = ServerProtocol().accept(Handshake(path, Headers(fields)))
    if response.status_code != 101:
        raise RequestError(bytes(response.body).decode().partition("\n")[0])
    wire = StreamWire(fields, args, service.options.max_json_bytes)
    wire.arrived.append(response.serialize())
    wire.feed(rest)
    return wire


class StreamWire(Wire):
    """`websockets` parses. Replies are framed apart from it, so that none follows its close."""

    def __init__(self, fields: Fields, args: dict[str, str], most_bytes: int) -> None:
        super().__init__()
        self.appetite = _SIP_BYTES
        self._fields = fields
        self._args = args
        self._protocol = ServerProtocol(state=State.OPEN, max_size=most_bytes)
        self._message = bytearray()
        self._head_bytes = sum(
            len(name) + len(value) + FIELD_BYTES for name, value in fields.items()
        )

    @property
    def partial_size(self) -> int:
        return self._head_bytes + len(self._message) + len(self._protocol.reader.buffer)

    def feed(self, data: bytes) -> None:
        protocol = self._protocol
        protocol.receive_data(data)
        for frame in protocol.events_received():
            if isinstance(frame, Frame) and frame.opcode in _DATA:
                self._take(frame)
        if said := b"".join(protocol.data_to_send()):  # pongs, or its side of a close
            self.arrived.append(said)
        if protocol.state is not State.OPEN:
            self.arrived.append(Ended())
        self.is_within_call = bool(self._message or protocol.reader.buffer)

    def encode(self, call: Call, reply: Reply) -> bytes:
        message = Frame(Opcode.TEXT, reply.body).serialize(mask=False)
        return message + self.farewell(None) if call.is_last else message

    def farewell(self, error: RequestError | None) -> bytes:
        code = CloseCode.SERVICE_RESTART if error is None else CloseCode.TRY_AGAIN_LATER
        reason = error.code.encode() if error else b""
        return Frame(Opcode.CLOSE, code.to_bytes(2) + reason).serialize(mask=False)

    def nudge(self) -> bytes:
        return Frame(Opcode.PING, b"").serialize(mask=False)

    def close(self) -> None:
        super().close()
        self._message = bytearray()
        self._protocol.parser.close()  # it refers back to the protocol
        self._protocol.reader.discard()

    def _take(self, frame: Frame) -> None:
        self._message += frame.data
        frame.data = b""  # the parser keeps the frame until the next one comes
        if frame.fin:
            request = Request("POST", self._fields, self._message, self._args, is_message=True)
            self.arrived.append(Call(STREAM, request))
            self._message = bytearray()
