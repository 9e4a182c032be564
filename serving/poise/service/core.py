"""What every request goes through, whichever way it came in: key, origin, errors and accounts."""

import hmac
import itertools
import logging
import secrets
import threading
import time
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import orjson

from poise.errors import RequestError, did_you_mean
from poise.policy import Decisions, Policy
from poise.policy.spaces import shown
from poise.service.messages import (
    TENSOR_HEADER,
    Reply,
    Request,
    Route,
    error_reply,
    read_json,
    too_large,
)
from poise.service.monitoring.decision_log import DecisionLog
from poise.service.monitoring.familiarity import Familiarity
from poise.service.monitoring.metrics import Metrics
from poise.service.options import Options
from poise.service.registry import Registry

log = logging.getLogger("poise")

_LOOK_EVERY_SECONDS = 0.2
_FROM_THE_PAGE = "poise-page"  # the request id of its made-up states
_PREFLIGHT = (
    ("access-control-allow-methods", "GET, POST"),
    ("access-control-allow-headers", f"authorization, content-type, x-request-id, {TENSOR_HEADER}"),
    ("access-control-max-age", "600"),
)


class Served:
    """One version of a policy, under its name."""

    def __init__(self, name: str, policy: Policy) -> None:
        self.name, self.policy, self.familiarity = name, policy, Familiarity(policy)
        self.public = policy.metadata.public()

    @cached_property
    def example(self) -> str:
        body = {"state": self.policy.space.example()}
        if self.policy.metadata.masked:
            body["action_mask"] = [True] * len(self.policy.metadata.actions)
        return orjson.dumps(body).decode()


class Service:
    def __init__(self, options: Options, registry: Registry) -> None:
        self.options, self.registry, self.metrics = options, registry, Metrics()
        self.key, self._origins = options.key, options.origins
        self.served: dict[str, Served] = {}
        self._decision_log = options.decision_log and DecisionLog(
            options.decision_log, options.decision_log_bytes, self.metrics.dropped.inc
        )
        self._threads: list[threading.Thread] = []
        self._stopping, self._starting = threading.Event(), threading.Lock()
        self._refresh()

    def start(self) -> None:
        """Start the background work, unless it is running. Threads do not survive a fork."""
        with self._starting:
            if any(thread.is_alive() for thread in self._threads):
                return
            self._ids = map(f"{secrets.token_hex(6)}-{{}}".format, itertools.count(1))
            jobs = [self._refresh, *([self._decision_log.flush] if self._decision_log else [])]
            self._threads = [
                threading.Thread(None, self._repeat, args=[j], daemon=True) for j in jobs
            ]
            for thread in self._threads:
                thread.start()

    def stop(self) -> None:
        self._stopping.set()
        for thread in self._threads:
            thread.join(1)

    def answer(self, route: Route, request: Request) -> Reply:
        started, headers = time.perf_counter(), request.headers
        if (given := headers.get("x-request-id")) is not None or self._decision_log:
            request.id = given if given and _is_usable_id(given) else next(self._ids)
        try:
            if request.method == "OPTIONS":
                reply = Reply(b"", 204, headers=_PREFLIGHT)
            else:
                if self.key and not route.public:
                    self.check_key(headers)
                reply = route.handler(self, request)
        except RequestError as error:
            reply = error_reply(error)
        except Exception:
            log.exception("a request failed", extra={"route": route.name})
            reply = error_reply(RequestError("the service failed; see its log", "internal"))

        if request.id:
            reply.headers += (("x-request-id", request.id),)
        if self._origins:
            reply.headers += self._sharing(headers.get("origin", ""))
        seconds = time.perf_counter() - started
        self.metrics.request_timer(route.name, reply.status)(seconds)
        if self.options.access_log:
            about = {"route": route.name, "status": reply.status, "seconds": round(seconds, 6)}
            log.info("answered", extra=about | request.args | {"request_id": request.id})
        return reply

    def refuse(self, error: RequestError, headers: dict[str, str], public: bool = True) -> Reply:
        """For a request that reached no handler."""

        def fail(service: Service, request: Request) -> Reply:
            raise error

        return self.answer(
            Route("other", "GET", (), fail, public=public), Request("GET", headers, b"", {})
        )

    def check_key(self, headers: dict[str, str]) -> None:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        right = hmac.compare_digest(token.strip().encode("latin-1"), self.key or b"")
        if self.key and not (right and scheme.lower() == "bearer"):
            raise RequestError(
                "the API key is missing or wrong; send it as 'Authorization: Bearer KEY'",
                "unauthorized",
            )

    def allows(self, origin: str) -> bool:
        return "*" in self._origins or origin.lower() in self._origins

    def body_limit(self, headers: dict[str, str]) -> int:
        options = self.options
        return options.max_tensor_bytes if TENSOR_HEADER in headers else options.max_json_bytes

    def find(self, request: Request) -> Served:
        name, everything = request.args.get("policy", self.registry.default), self.served
        if (served := everything.get(name)) is None:
            problem = "name a policy, as in /policies/NAME/act"
            if request.args:
                problem = f"there is no policy {shown(name)}{did_you_mean(name[:80], everything)}"
            raise RequestError(f"{problem}; the policies are {', '.join(everything)}", "not_found")
        if request.args.get("version", version := served.policy.version) != version:
            raise RequestError(f"only version {version} of {name} is served", "not_found")
        return served

    def read_json(self, served: Served, request: Request, length: int | None = None) -> Any:
        """The body, or its first `length` bytes."""
        if len(body := request.body[:length]) > self.options.max_json_bytes:
            raise too_large(self.options.max_json_bytes)
        if request.headers.get("content-encoding", "identity") != "identity":
            raise RequestError("send the body without compression", "unsupported_encoding")
        # A body of tiny lists takes many times its size to parse, so count them first.
        if len(body) > 1 << 17:
            for_each_state = _containers(served.example.encode()) + 1
            self.check_batch((_containers(body) - 100) // for_each_state)
        return read_json(body)

    def check_batch(self, size: int) -> None:
        if size > (limit := self.options.max_batch):
            raise RequestError(f"the batch is over the limit of {limit:,} states", "too_large")

    def record(
        self, served: Served, request: Request, made: Decisions, states: Sequence[Any] | None
    ) -> list[str]:
        """Account for decisions, and give the features that were unfamiliar in them."""
        unfamiliar = served.familiarity.check(made.states)
        if request.id == _FROM_THE_PAGE:
            return [*unfamiliar]
        if self._decision_log:
            self._decision_log.add(request.id, served.name, served.policy, made, states)
        self.metrics.count_actions(served.name, made.actions)
        served.familiarity.remember(made.states)
        for feature, count in unfamiliar.items():
            self.metrics.unfamiliar.labels(served.name, feature).inc(count)
        return [*unfamiliar]

    def publish_features(self) -> None:
        for served in self.served.values():
            if recent := served.familiarity.news():
                self.metrics.show_features(served.name, "recent", *recent)

    def _sharing(self, origin: str) -> tuple[tuple[str, str], ...]:
        if not origin or not self.allows(origin):
            return (("vary", "origin"),)
        return (
            ("vary", "origin"),
            ("access-control-allow-origin", "*" if "*" in self._origins else origin),
            ("access-control-expose-headers", f"x-request-id, {TENSOR_HEADER}"),
        )

    def _refresh(self) -> None:
        refused, before = self.registry.refresh(), self.served
        self.served = {
            name: before[name] if name in before and before[name].policy is p else Served(name, p)
            for name, p in sorted(self.registry.policies.items())
        }
        self.metrics.show_policies(self.registry.policies, self.registry.refused, refused)
        self.publish_features()

    def _repeat(self, job: Any) -> None:
        stopping = False
        while not stopping:
            stopping = self._stopping.wait(_LOOK_EVERY_SECONDS)
            try:
                job()
            except Exception:
                log.exception("background work failed, and will be tried again")


def _is_usable_id(given: str) -> bool:
    return len(given) <= 200 and given.isascii() and given.isprintable()


def _containers(json: bytes) -> int:
    """`[` and `{` differ in one bit, and NumPy counts far quicker than `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(json, np.uint8) | 0x20 == ord("{")))
