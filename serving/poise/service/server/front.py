"""Which route a request is for, and Flask for all that are not quick."""

import io
import sys
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from werkzeug import Response
from werkzeug.exceptions import HTTPException

from poise.service.answering import Route, answer
from poise.service.api.routes import ROUTES
from poise.service.app import flask_app
from poise.service.core import Service
from poise.service.messages import Reply
from poise.service.server.wire import Call

_QUICK = {route.name: route for route in ROUTES if route.quick}
_FRAMING = ("content-length", "transfer-encoding")
_LONGEST_CACHED_URL = 512


class Target(NamedTuple):
    method: str
    path: str
    route: Route | None  # where the front may call it without Flask
    args: dict[str, str]


class Front:
    def __init__(self, service: Service) -> None:
        self.service = service
        self._flask = flask_app(service)
        self._urls = self._flask.url_map.bind("")
        self._resolve_cached = lru_cache(2048)(self._resolve)

    def resolve(self, method: bytes, url: bytes) -> Target:
        is_short = len(url) <= _LONGEST_CACHED_URL
        return self._resolve_cached(method, url) if is_short else self._resolve(method, url)

    def route_name(self, method: str, path: str) -> tuple[str, dict[str, str]]:
        """With the arguments in the path."""
        try:
            return self._urls.match(path, method)  # type: ignore[return-value]
        except HTTPException:
            return "", {}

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
