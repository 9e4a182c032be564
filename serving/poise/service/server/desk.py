"""When and where calls are answered: on the event loop, a short while at a time, or in a thread."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Protocol

from poise.service.answering import Exchange
from poise.service.log.receipt import Receipt
from poise.service.messages import Reply
from poise.service.questions import Question, decide_together
from poise.service.server.front import Front
from poise.service.server.wire import QUICK_BYTES, Call

_TURN_SECONDS = 0.003  # for beginning calls, in one turn of the loop
_MOST_SECONDS_ON_LOOP = 0.03  # for one call
_REST = 0.1  # of the time that a thread's call took


class Caller(Protocol):
    call: Call | None  # None, once it wants no reply

    def take(self, reply: Reply) -> None: ...
    def evict(self) -> None: ...


Begun = list[tuple[Caller, Exchange]]


class Desk:
    """The calls of one turn are answered together, and their replies wake a proxy once."""

    def __init__(self, front: Front) -> None:
        self._front = front
        self._loop = asyncio.get_running_loop()
        self._probes: deque[Caller] = deque()
        self._line: deque[Caller] = deque()
        self._is_due = False
        self._batches = _Lane(front)
        self._pages = _Lane(front)  # so that the metrics never wait for a queue of batches

    def submit(self, caller: Caller, call: Call) -> None:
        if call.route is None:
            self._pages.submit(caller)
        elif len(call.request.body) > QUICK_BYTES:
            self._batches.submit(caller)
        else:
            (self._probes if call.route.probe else self._line).append(caller)
            self._schedule()

    def turn_away_waiting(self) -> None:
        """Those that wait for a thread."""
        for line in (self._batches.line, self._pages.line):
            while line:
                caller = line.popleft()
                if caller.call:
                    caller.evict()

    def _schedule(self) -> None:
        if not self._is_due:
            self._is_due = True
            self._loop.call_soon(self._serve)

    def _serve(self) -> None:
        self._is_due = False
        begun = self._begin(self._probes, float("inf")) + self._begin(self._line, _TURN_SECONDS)
        if self._line:
            self._schedule()
        decide_together([each.outcome for _, each in begun if type(each.outcome) is Question])
        by_receipt: dict[Receipt | None, Begun] = {}
        for caller, exchange in begun:
            by_receipt.setdefault(exchange.settle(), []).append((caller, exchange))
        for receipt, group in by_receipt.items():
            if receipt:
                self._deliver_after(receipt, group)
            else:
                _deliver(group)

    def _deliver_after(self, receipt: Receipt, group: Begun) -> None:
        timer = self._loop.call_later(receipt.patience, _deliver, group)

        def settled() -> None:
            timer.cancel()
            _deliver(group)

        receipt.when_settled(partial(self._call_from_thread, settled))

    def _call_from_thread(self, callback: Callable[[], None]) -> None:
        with suppress(RuntimeError):  # the loop has ended
            self._loop.call_soon_threadsafe(callback)

    def _begin(self, line: deque[Caller], seconds: float) -> Begun:
        """As many as can be finished in about that time."""
        service = self._front.service
        begun = []
        ends = time.perf_counter() + seconds
        while line and time.perf_counter() < ends:
            caller = line.popleft()
            if caller.call is None or caller.call.route is None:
                continue
            exchange = Exchange(service, caller.call.route, caller.call.request)
            if isinstance(exchange.outcome, Question):
                needed = exchange.outcome.seconds
                if needed > _MOST_SECONDS_ON_LOOP or service.accounts.would_wait(
                    caller.call.request
                ):
                    self._batches.submit(caller)  # to begin again: parsed, it takes much memory
                    continue
                ends -= needed
            begun.append((caller, exchange))
        return begun


def _deliver(group: Begun) -> None:
    """Only once, whichever calls it first: the log's writer, or the timer."""
    replies = [(caller, exchange.finish()) for caller, exchange in group]
    group.clear()
    for caller, reply in replies:
        caller.take(reply)


class _Lane:
    """A thread that takes one call at a time, so that only one is ever parsed in memory."""

    def __init__(self, front: Front) -> None:
        self._front = front
        self._loop = asyncio.get_running_loop()
        self._thread = ThreadPoolExecutor(1)
        self.line: deque[Caller] = deque()
        self._is_busy = False

    def submit(self, caller: Caller) -> None:
        self.line.append(caller)
        if not self._is_busy:
            self._begin_next()

    def _begin_next(self) -> None:
        self._is_busy = False
        while self.line and not self._is_busy:
            caller = self.line.popleft()
            if caller.call:
                self._is_busy = True
                work = self._loop.run_in_executor(self._thread, self._front.answer, caller.call)
                work.add_done_callback(partial(self._finish, caller, time.monotonic()))

    def _finish(self, caller: Caller, started: float, work: asyncio.Future[Reply]) -> None:
        # Parsing holds the GIL, so without a rest the loop would get only moments of it.
        self._loop.call_later(_REST * (time.monotonic() - started), self._begin_next)
        caller.take(work.result())
