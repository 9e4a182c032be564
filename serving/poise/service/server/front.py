"""Who answers a call: the event loop itself, a thread, or Flask in a thread."""

import asyncio
import io
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from werkzeug import Response
from werkzeug.exceptions import HTTPException

from poise.service.answering import Route, answer
from poise.service.api.routes import ROUTES
from poise.service.app import flask_app
from poise.service.core import Service
from poise.service.messages import Reply, TooSlowForLoop
from poise.service.server.wire import QUICK_BYTES, Call

_QUICK = {route.name: route for route in ROUTES if route.quick}
_FRAMING = ("content-length", "transfer-encoding")
_LONGEST_CACHED_URL = 512
_REST = 0.1  # of the time that a thread's call took


class Target(NamedTuple):
    method: str
    path: str
    route: Route | None  # where the front may call it without Flask
    args: dict[str, str]


class _Lane:
    """A thread that takes one call at a time, so that only one is ever parsed in memory."""

    def __init__(self) -> None:
        self.thread = ThreadPoolExecutor(1)
        self.turn = asyncio.Lock()


class Front:
    def __init__(self, service: Service) -> None:
        self.service = service
        self._flask = flask_app(service)
        self._urls = self._flask.url_map.bind("")
        self._resolve_cached = lru_cache(2048)(self._resolve)
        self._batches = _Lane()
        self._pages = _Lane()  # so that the metrics never wait for a queue of batches

    def resolve(self, method: bytes, url: bytes) -> Target:
        is_short = len(url) <= _LONGEST_CACHED_URL
        return self._resolve_cached(method, url) if is_short else self._resolve(method, url)

    def route_name(self, method: str, path: str) -> tuple[str, dict[str, str]]:
        """With the arguments in the path."""
        try:
            return self._urls.match(path, method)  # type: ignore[return-value]
        except HTTPException:
            return "", {}

    def answer_at_once(self, call: Call) -> Reply | None:
        """None, if it would keep the loop's other clients waiting."""
        request = call.request
        if call.route is None or len(request.body) > QUICK_BYTES:
            return None
        request.on_loop = True
        try:
            return answer(self.service, call.route, request)
        except TooSlowForLoop:
            request.on_loop = False
            return None

    async def answer_in_thread(self, call: Call) -> Reply:
        loop = asyncio.get_running_loop()
        lane = self._batches if call.route else self._pages
        await lane.turn.acquire()
        started = time.monotonic()
        try:
            return await loop.run_in_executor(lane.thread, self.answer, call)
        finally:
            # Parsing holds the GIL, so without a rest the loop would get only moments of it.
            loop.call_later(_REST * (time.monotonic() - started), lane.turn.release)

    def answer(self, call: Call) -> Reply:
        if call.route:
            return answer(self.service, call.route, call.request)
        response = Response.from_app(self._flask, _environ(call), buffered=True)
        fields = response.headers
        others = tuple(pair for pair in fields if pair[0] not in ("Content-Type", "Content-Length"))
        return Reply(response.get_data(), response.status_code, fields["Content-Type"], others)

    def _resolve(self, raw_method: bytes, url: bytes) -> Target:
        method = raw_method.decode()
        target = url.decode("latin-1")
        path = unquote(
            target.partition("?")[0] if target.startswith("/") else urlsplit(target).path
        )
        name, args = self.route_name(method, path)
        route = _QUICK.get(name)
        return Target(method, path, route if route and route.method == method else None, args)


def _environ(call: Call) -> dict[str, object]:
    request = call.request
    headers = {
        "HTTP_" + name.upper().replace("-", "_"): value
        for name, value in request.headers.items()
        if name not in _FRAMING and "_" not in name  # WSGI would take that for a hyphen
    }
    return headers | {
        "REQUEST_METHOD": "GET" if request.method == "HEAD" else request.method,  # for its length
        "PATH_INFO": call.path.encode().decode("latin-1"),
        "CONTENT_LENGTH": str(len(request.body)),
        "SERVER_NAME": "poise",
        "SERVER_PORT": "80",
        "wsgi.url_scheme": "http",
        "wsgi.input": io.BytesIO(request.body),
        "wsgi.errors": sys.stderr,
    }
