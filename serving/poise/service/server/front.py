"""The ASGI app of a worker: the stream, and Flask for all that a connection does not answer."""

from functools import lru_cache
from typing import Any
from urllib.parse import unquote

from a2wsgi import WSGIMiddleware
from werkzeug.exceptions import HTTPException

from poise.service.api.routes import ROUTES, STREAM
from poise.service.app import flask_app
from poise.service.core import Service
from poise.service.messages import Route
from poise.service.server import stream

_THREADS = 2  # few, as each may hold a parsed body of the largest size

_QUICK = {route.name: route for route in ROUTES if route.quick}


class Front:
    def __init__(self, service: Service) -> None:
        app: Any = flask_app(service)
        self.service, self._urls = service, app.url_map.bind("")
        self._flask = WSGIMiddleware(app, workers=_THREADS)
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
        name, args = self._match("GET", scope["path"])
        known = args if name == STREAM.name else None
        await stream.serve(self.service, self._flask.executor, known, scope, receive, send)
