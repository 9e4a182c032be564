"""The Flask app: the whole HTTP service, for any WSGI server."""

import atexit
import os
from collections.abc import Callable
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import flask
from werkzeug.exceptions import HTTPException, MethodNotAllowed, NotFound, RequestEntityTooLarge

from poise.errors import RequestError
from poise.policy.spaces import shown
from poise.service.answering import Route, answer, refusal
from poise.service.api.routes import ROUTES, STREAM
from poise.service.core import Service
from poise.service.limits import too_large
from poise.service.messages import Fields, Reply, Request
from poise.service.monitoring import logs
from poise.service.monitoring.tally import Tally
from poise.service.options import Options
from poise.service.policies.registry import Registry


def create_app(path: str | PathLike[str] | None = None, **options: Any) -> flask.Flask:
    """Serve a file or a folder. What is not given here comes from the `POISE_*` variables."""
    logs.write_json("poise")
    chosen = Options.from_environment(**options, **{"policy": Path(path)} if path else {})
    service = Service(chosen, Registry(chosen.policy, chosen.onnx_output), _tally())
    atexit.register(service.stop)
    service.start()
    return flask_app(service)


def flask_app(service: Service) -> flask.Flask:
    app = flask.Flask("poise", static_folder=None)
    app.url_map.strict_slashes = app.url_map.merge_slashes = False
    app.before_request(service.start)
    for route in (*ROUTES, STREAM):
        view: Callable[..., flask.Response] = partial(_view, service, route)
        for rule in route.rules:
            app.add_url_rule(rule, route.name, view, False, methods=[route.method, "OPTIONS"])
    app.register_error_handler(HTTPException, partial(_refuse, service))
    return app


def _tally() -> Tally:
    folder = os.environ.get("PROMETHEUS_MULTIPROC_DIR")
    if not folder:
        return Tally()
    from poise.service.monitoring.shared_tally import SharedTally  # Windows has no fcntl

    return SharedTally.in_folder(Path(folder))


def _view(service: Service, route: Route, **args: str) -> flask.Response:
    if route is STREAM:
        flask.abort(400, "the stream is a WebSocket, and only `poise serve` offers it")
    headers = _headers()
    limit = service.limits.body_bytes(headers)
    # Werkzeug cuts a chunked body at its limit, silently, so let it read one byte more.
    flask.request.max_content_length = limit + (flask.request.content_length is None)
    body = flask.request.get_data(cache=False)
    if len(body) > limit:
        flask.abort(413)
    return _response(answer(service, route, Request(flask.request.method, headers, body, args)))


def _refuse(service: Service, failure: HTTPException) -> flask.Response:
    path = shown(flask.request.path)
    headers = _headers()
    allowed = ""
    match failure:
        case NotFound():
            error = RequestError(f"there is no {path}; /openapi.json lists the paths", "not_found")
        case MethodNotAllowed():
            allowed = ", ".join(sorted(failure.valid_methods or ()))
            error = RequestError(f"{path} takes only {allowed}", "method_not_allowed")
        case RequestEntityTooLarge():
            error = too_large(service.limits.body_bytes(headers))
        case _:
            error = RequestError(str(failure.description))

    reply = answer(service, refusal(error, public=False), Request("GET", headers, b"", {}))
    reply.headers += (("allow", allowed),) if allowed else ()
    return _response(reply)


def _headers() -> Fields:
    return {name.lower(): value for name, value in flask.request.headers}


def _response(reply: Reply) -> flask.Response:
    return flask.Response(reply.body, reply.status, reply.headers, content_type=reply.content_type)
