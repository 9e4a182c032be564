"""What every request goes through, whichever way it came in: key, errors, origin and accounts."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass

from poise.errors import RequestError
from poise.service.access import preflight
from poise.service.core import Service
from poise.service.messages import Reply, Request, TooSlowForLoop, error_reply

log = logging.getLogger("poise")


@dataclass(frozen=True)
class Route:
    name: str  # its label in metrics and logs
    method: str
    rules: tuple[str, ...]
    handler: Callable[[Service, Request], Reply]
    quick: bool = False  # an event loop may call it: it never blocks, or raises `TooSlowForLoop`
    public: bool = False  # it needs no key
    probe: bool = False  # it is answered before requests that wait


def answer(service: Service, route: Route, request: Request) -> Reply:
    started = time.perf_counter()
    request.id = service.accounts.identify(request.headers)
    try:
        reply = _handle(service, route, request)
    except RequestError as error:
        reply = error_reply(error)
    except TooSlowForLoop:
        raise
    except Exception:
        log.exception("a request failed", extra={"route": route.name})
        reply = error_reply(RequestError("the service failed; see its log", "internal"))

    if request.id:
        reply.headers += (("x-request-id", request.id),)
    if service.access.is_shared:
        reply.headers += service.access.sharing(request.headers)
    service.accounts.answered(route.name, request, reply.status, time.perf_counter() - started)
    return reply


def refusal(error: RequestError, public: bool = True) -> Route:
    """The route of a request that reaches no handler."""
    message = str(error)
    code = error.code  # the error itself would keep its traceback, and so the request, alive

    def refuse(service: Service, request: Request) -> Reply:
        raise RequestError(message, code)

    return Route("other", "GET", (), refuse, quick=True, public=public)


def _handle(service: Service, route: Route, request: Request) -> Reply:
    if request.method == "OPTIONS":
        return preflight(request.headers)
    if not route.public:
        service.access.check_key(request.headers)
    return route.handler(service, request)
