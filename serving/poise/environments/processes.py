"""Adapters in other processes, for an environment that is slow.

The processes are loky's. Unlike those of `multiprocessing`, they never run the user's script again,
on any platform.
"""

import signal
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
import gymnasium as gym
import loky

from poise.environments.adapter import Adapter, Outcome, in_words
from poise.environments.copies import Local, Order
from poise.errors import EnvError

_SECONDS_TO_CLOSE = 2


class Processes:
    """Copy `i` lives in process `i % processes`."""

    def __init__(self, make: Callable[[int], Adapter], count: int, processes: int) -> None:
        self.count = count
        self._workers: list[tuple[Any, Connection]] = []
        try:
            parcel = cloudpickle.dumps((gym.registry, make))
        except Exception as error:
            raise EnvError(f"it cannot be sent to another process: {error}") from error
        try:
            for first in range(processes):
                self._start(parcel, range(first, count, processes))
            for worker in self._workers:
                _receive(*worker)
        except BaseException:
            self.close()
            raise

    def run(self, orders: list[Order]) -> list[Outcome]:
        shares: dict[int, list[Order]] = {}
        for order in orders:
            shares.setdefault(order[0] % len(self._workers), []).append(order)
        for number, share in shares.items():
            with suppress(OSError):  # a process that has died is named when its reply is due
                self._workers[number][1].send(share)
        replies = {number: iter(_receive(*self._workers[number])) for number in shares}
        return [next(replies[index % len(self._workers)]) for index, _, _ in orders]

    def close(self) -> None:
        for _, pipe in self._workers:
            pipe.close()
        while self._workers:
            process, _ = self._workers.pop()
            process.join(_SECONDS_TO_CLOSE)
            process.terminate()

    def _start(self, parcel: bytes, indices: range) -> None:
        context = loky.backend.get_context("loky")
        ours, theirs = context.Pipe()
        with theirs:  # not a daemon, so that the environment may start processes of its own
            process = context.Process(target=_work, args=(theirs, parcel, indices))
            process.start()
        self._workers.append((process, ours))


def _receive(process: Any, pipe: Connection) -> Any:
    try:
        reply = pipe.recv()
    except (EOFError, OSError):
        process.join(_SECONDS_TO_CLOSE)
        raise EnvError(f"its process died, with status {process.exitcode}") from None
    if isinstance(reply, EnvError):
        raise reply
    return reply


def _work(parent: Connection, parcel: bytes, indices: Sequence[int]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches every process; the parent acts
    sys.stdout = sys.stderr  # the parent's may be for JSON
    warnings.filterwarnings("ignore", ".*Overriding environment")
    with suppress(EOFError, OSError):  # the parent has gone
        try:
            registry, make = cloudpickle.loads(parcel)
            gym.registry.update(registry)  # with what the user's script registered
            with closing(Local(make, indices)) as crew:
                parent.send(None)
                while True:
                    parent.send(crew.run(parent.recv()))
        except EnvError as error:
            parent.send(error)
        except (ImportError, AttributeError, TypeError) as error:
            parent.send(EnvError(f"it cannot be run in another process: {in_words(error)}"))
