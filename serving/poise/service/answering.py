"""What every request goes through, whichever way it came in: key, errors, origin and accounts."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass

from poise.errors import RequestError
from poise.service.access import preflight
from poise.service.core import Service
from poise.service.log.receipt import Receipt
from poise.service.messages import Reply, Request, error_reply
from poise.service.questions import Question

log = logging.getLogger("poise")

_UNSTORED = "the disk did not take it; send it again, and it counts once"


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
    """It has three steps, so that several requests can share a run of a network, and a write."""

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

    def settle(self) -> Receipt | None:
        """Decide and log. Gives what the reply should wait for."""
        if isinstance(self.outcome, Question):
            try:
                self.outcome = self._decide(self.outcome)
            except Exception as error:
                self.outcome = self._failure(error)
        return self.outcome.receipt

    def finish(self) -> Reply:
        service = self._service
        request = self._request
        reply = self.outcome
        assert isinstance(reply, Reply)
        if reply.receipt and reply.receipt.is_needed and not reply.receipt.is_kept:
            reply = error_reply(RequestError(_UNSTORED, "unstored"))
        if request.id:
            reply.headers += (("x-request-id", request.id),)
        if service.access.is_shared:
            reply.headers += service.access.sharing(request.headers)
        seconds = time.perf_counter() - self._started
        service.accounts.answered(self._route.name, request, reply.status, seconds)
        return reply

    def _handle(self) -> Reply | Question:
        service = self._service
        request = self._request
        if request.method == "OPTIONS":
            return preflight(request.headers)
        if not self._route.public:
            service.access.check_key(request.headers)
        if "origin" in request.headers and request.method == "POST" and service.accounts.is_logging:
            service.access.check_may_log(request)
        return self._route.handler(service, request)

    def _decide(self, question: Question) -> Reply:
        answer = question.answer()
        receipt = self._service.accounts.decided(self._request, answer)
        reply = question.word(self._request, answer)
        reply.receipt = receipt
        return reply

    def _failure(self, error: Exception) -> Reply:
        if isinstance(error, RequestError):
            return error_reply(error)
        log.exception("a request failed", extra={"route": self._route.name})
        return error_reply(RequestError("the service failed; see its log", "internal"))


def answer(service: Service, route: Route, request: Request) -> Reply:
    exchange = Exchange(service, route, request)
    if receipt := exchange.settle():
        receipt.wait()
    return exchange.finish()


def refusal(error: RequestError, public: bool = True) -> Route:
    """The route of a request that reaches no handler."""
    message = str(error)
    code = error.code  # the error itself would keep its traceback, and so the request, alive

    def refuse(service: Service, request: Request) -> Reply:
        raise RequestError(message, code)

    return Route("other", "GET", (), refuse, quick=True, public=public)
