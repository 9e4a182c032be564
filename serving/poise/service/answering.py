"""What every request goes through, whichever way it came in: key, errors, origin and accounts."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass

from poise.errors import RequestError
from poise.service.access import preflight
from poise.service.core import Service
from poise.service.messages import Reply, Request, error_reply
from poise.service.questions import Question

log = logging.getLogger("poise")


@dataclass(frozen=True)
class Route:
    name: str  # its label in metrics and logs
    method: str
    rules: tuple[str, ...]
    handler: Callable[[Service, Request], Reply | Question]
    quick: bool = False  # the handler never blocks, so an event loop may call it
    public: bool = False  # it needs no key
    probe: bool = False  # it is answered before requests that wait


class Exchange:
    """It has two steps, so that between them several requests can share one run of a network."""

    __slots__ = ("_request", "_route", "_service", "_started", "outcome")

    def __init__(self, service: Service, route: Route, request: Request) -> None:
        self._started = time.perf_counter()
        self._service = service
        self._route = route
        self._request = request
        request.id = service.accounts.identify(request.headers)
        try:
            self.outcome = self._handle()
        except Exception as error:
            self.outcome = self._failure(error)

    def finish(self) -> Reply:
        service = self._service
        request = self._request
        try:
            reply = self.outcome if isinstance(self.outcome, Reply) else self._settle(self.outcome)
        except Exception as error:
            reply = self._failure(error)
        if request.id:
            reply.headers += (("x-request-id", request.id),)
        if service.access.is_shared:
            reply.headers += service.access.sharing(request.headers)
        seconds = time.perf_counter() - self._started
        service.accounts.answered(self._route.name, request, reply.status, seconds)
        return reply

    def _handle(self) -> Reply | Question:
        if self._request.method == "OPTIONS":
            return preflight(self._request.headers)
        if not self._route.public:
            self._service.access.check_key(self._request.headers)
        return self._route.handler(self._service, self._request)

    def _settle(self, question: Question) -> Reply:
        made = question.decide()
        unfamiliar = self._service.accounts.decided(self._request, question, made)
        return question.word(self._request, question, made, unfamiliar)

    def _failure(self, error: Exception) -> Reply:
        if isinstance(error, RequestError):
            return error_reply(error)
        log.exception("a request failed", extra={"route": self._route.name})
        return error_reply(RequestError("the service failed; see its log", "internal"))


def answer(service: Service, route: Route, request: Request) -> Reply:
    return Exchange(service, route, request).finish()


def refusal(error: RequestError, public: bool = True) -> Route:
    """The route of a request that reaches no handler."""
    message = str(error)
    code = error.code  # the error itself would keep its traceback, and so the request, alive

    def refuse(service: Service, request: Request) -> Reply:
        raise RequestError(message, code)

    return Route("other", "GET", (), refuse, quick=True, public=public)
