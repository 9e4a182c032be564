"""The WebSocket. Each message is a body for `/act`, and gets the reply that it would get there."""

import asyncio
from concurrent.futures import Executor
from typing import Any

from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

from poise.errors import RequestError
from poise.service.api.routes import STREAM
from poise.service.core import Service
from poise.service.messages import Request

# A larger body is answered in a thread, so that the probes are answered meanwhile.
QUICK_BYTES = 1 << 18

_WHILE_IDLE = "poise.answer"  # in the scope, whenever no message is being answered


class StreamConnection(WebSocketsSansIOProtocol):
    """Answers a small message on the spot. uvicorn would queue it, and stop and start reading."""

    def send_receive_event_to_app(self) -> None:
        answer: Any = self.scope.get(_WHILE_IDLE)
        is_clear = answer and self.queue.empty() and self.writable.is_set() and not self.close_sent
        if is_clear and len(body := b"".join(self.frames)) <= QUICK_BYTES:
            self.frames = []
            if self.conn.state.name == "OPEN":  # a close may have come right behind it
                self.conn.send_text(answer(body))
                self.transport.write(b"".join(self.conn.data_to_send()))
        else:
            super().send_receive_event_to_app()


async def serve(
    service: Service,
    threads: Executor,
    args: dict[str, str] | None,
    scope: Any,
    receive: Any,
    send: Any,
) -> None:
    """`args` are those of the path, or None if it is no stream's."""
    headers = {name.decode("latin-1"): v.decode("latin-1") for name, v in scope["headers"]}
    await receive()
    try:
        known = _admit(service, headers, args)
    except RequestError as error:
        refusal, kind = service.refuse(error, {}), [(b"content-type", b"application/json")]
        await send(
            {"type": "websocket.http.response.start", "status": refusal.status, "headers": kind}
        )
        await send({"type": "websocket.http.response.body", "body": refusal.body})
        return
    await send({"type": "websocket.accept"})

    def answer(body: bytes) -> bytes:
        return service.answer(STREAM, Request("POST", headers, body, known)).body

    scope[_WHILE_IDLE] = answer
    while (event := await receive())["type"] == "websocket.receive":
        del scope[_WHILE_IDLE]
        body = event.get("bytes") or (event.get("text") or "").encode()
        reply = await asyncio.get_running_loop().run_in_executor(threads, answer, body)
        try:
            await send({"type": "websocket.send", "text": reply.decode()})
        except (OSError, RuntimeError):  # the connection closed meanwhile
            return
        scope[_WHILE_IDLE] = answer


def _admit(
    service: Service, headers: dict[str, str], args: dict[str, str] | None
) -> dict[str, str]:
    service.check_key(headers)
    if args is None:
        raise RequestError("streams are at /stream and /policies/NAME/stream", "not_found")
    # Browsers let any page open a WebSocket, so its origin is checked here.
    origin = headers.get("origin", "")
    is_foreign = origin and origin.partition("://")[2] != headers.get("host")
    if is_foreign and not service.allows(origin):
        raise RequestError("this origin is not allowed; see --allow-origin", "forbidden")
    service.find(Request("GET", headers, b"", args))
    return args
