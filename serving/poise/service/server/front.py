"""The ASGI app of a worker: the stream, and Flask for all that a connection does not answer."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

from a2wsgi import WSGIMiddleware
from werkzeug.exceptions import HTTPException

from poise.errors import RequestError
from poise.service.api.routes import ROUTES, STREAM
from poise.service.app import flask_app
from poise.service.core import Service
from poise.service.messages import Request, Route

# A larger body is answered in a thread, so that the probes are answered meanwhile.
QUICK_BYTES = 1 << 18
_THREADS = 2  # few, as each may hold a parsed body of the largest size

_QUICK = {route.name: route for route in ROUTES if route.quick}


class Front:
    def __init__(self, service: Service) -> None:
        app: Any = flask_app(service)
        self.service, self._urls = service, app.url_map.bind("")
        self._flask = WSGIMiddleware(app, workers=_THREADS)
        self._threads: ThreadPoolExecutor = self._flask.executor
        self.quick_route = lru_cache(256)(self._quick_route)

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        serve = {"http": self._flask, "websocket": self._stream, "lifespan": self._live}
        await serve[scope["type"]](scope, receive, send)  # type: ignore[operator]

    def _quick_route(self, method: bytes, url: bytes) -> tuple[Route, dict[str, str]] | None:
        name, args = self._match(method.decode(), unquote(url.partition(b"?")[0]))
        is_quick = name in _QUICK and _QUICK[name].method == method.decode()
        return (_QUICK[name], args) if is_quick else None

    def _match(self, method: str, path: str) -> tuple[str, dict[str, str]]:
        try:
            return self._urls.match(path, method)  # type: ignore[no-any-return]
        except HTTPException:
            return "", {}

    async def _live(self, scope: Any, receive: Any, send: Any) -> None:
        for step in (self.service.start, self.service.stop):
            event = await receive()
            step()
            await send({"type": f"{event['type']}.complete"})

    async def _stream(self, scope: Any, receive: Any, send: Any) -> None:
        """Each message is a body for `/act`, and gets the reply that it would get there."""
        headers = {name.decode("latin-1"): v.decode("latin-1") for name, v in scope["headers"]}
        await receive()
        try:
            args = self._admit(scope["path"], headers)
        except RequestError as error:
            reply, kind = self.service.refuse(error, {}), [(b"content-type", b"application/json")]
            await send(
                {"type": "websocket.http.response.start", "status": reply.status, "headers": kind}
            )
            await send({"type": "websocket.http.response.body", "body": reply.body})
            return
        await send({"type": "websocket.accept"})
        loop, answer = asyncio.get_running_loop(), self.service.answer
        while (event := await receive())["type"] == "websocket.receive":
            body = event.get("bytes") or (event.get("text") or "").encode()
            request = Request("POST", headers, body, args)
            if len(body) <= QUICK_BYTES:
                reply = answer(STREAM, request)
            else:
                reply = await loop.run_in_executor(self._threads, answer, STREAM, request)
            try:
                await send({"type": "websocket.send", "text": reply.body.decode()})
            except (OSError, RuntimeError):  # the connection closed meanwhile
                return

    def _admit(self, path: str, headers: dict[str, str]) -> dict[str, str]:
        self.service.check_key(headers)
        name, args = self._match("GET", path)
        if name != STREAM.name:
            raise RequestError("streams are at /stream and /policies/NAME/stream", "not_found")
        # Browsers let any page open a WebSocket, so its origin is checked here.
        origin = headers.get("origin")
        if (
            origin
            and origin.partition("://")[2] != headers.get("host")
            and not self.service.allows(origin)
        ):
            raise RequestError("this origin is not allowed; see --allow-origin", "forbidden")
        self.service.find(Request("GET", headers, b"", args))
        return args
