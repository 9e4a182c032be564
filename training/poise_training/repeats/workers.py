"""Train each seed, side by side in processes of their own or one after another in this one.

The processes are loky's, which never run the user's script again. A worker takes None, or the end
of its pipe, as Ctrl-C, so none outlives the command. Nothing slow is imported at the top: a worker
must be ready for signals first.
"""

import _thread
import signal
import sys
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection, wait
from queue import SimpleQueue
from typing import Any, NamedTuple

import cloudpickle  # type: ignore[import-untyped]
import loky
import psutil

from poise.errors import EnvError, PoiseError
from poise.machine import cpu_count

Task = Callable[[int, Callable[[Any], bool]], object]  # takes a seed, and what to tell its progress
Watch = Callable[[int, Any], bool]  # is told a seed and its progress, and says whether it goes on
Failures = dict[int, Exception]


class _Ended(NamedTuple):
    failure: Exception | None


class Workers:
    def __init__(self, task: Task, count: int) -> None:
        self.failures: Failures = {}
        self._task = task
        self._count = count
        self._parcel = _pack(task) if count > 1 else b""
        self._processes: dict[Connection, Any] = {}
        self._busy: dict[Connection, int] = {}

    def run(self, seeds: Iterable[int], watch: Watch) -> None:
        """A seed that fails does not stop the others."""
        if self._count == 1:
            for seed in seeds:
                self._note(seed, _attempt(self._task, seed, partial(watch, seed)))
            return
        waiting = deque(seeds)
        try:
            while waiting or self._busy:
                while waiting and len(self._busy) < self._count:
                    self._assign(waiting.popleft())
                for pipe in wait(self._busy):
                    assert isinstance(pipe, Connection)
                    self._attend(pipe, watch)
        finally:
            self._dismiss()

    def _assign(self, seed: int) -> None:
        idle = self._processes.keys() - self._busy.keys()
        pipe = idle.pop() if idle else self._start()
        self._busy[pipe] = seed
        _send(pipe, seed)

    def _start(self) -> Connection:
        context = loky.backend.get_context("loky")
        ours, theirs = context.Pipe()
        share = {"LOKY_MAX_CPU_COUNT": str(max(1, cpu_count() // self._count))}  # for `cpu_count`
        with theirs:
            process = context.Process(target=_work, args=(theirs, self._parcel), env=share)
            process.start()
        self._processes[ours] = process
        return ours  # type: ignore[no-any-return]

    def _attend(self, pipe: Connection, watch: Watch) -> None:
        try:
            news = pipe.recv()
        except (EOFError, OSError):
            pipe.close()
            process = self._processes.pop(pipe)
            process.join()
            news = _Ended(PoiseError(f"its process died, with status {process.exitcode}"))
        if isinstance(news, _Ended):
            self._note(self._busy.pop(pipe), news)
        else:
            _send(pipe, watch(self._busy[pipe], news))

    def _note(self, seed: int, ended: _Ended) -> None:
        if ended.failure:
            self.failures[seed] = ended.failure

    def _dismiss(self) -> None:
        """Each writes its best policy first, unless Ctrl-C comes again."""
        for pipe in self._processes:
            _send(pipe, None)
        try:
            for process in self._processes.values():
                process.join()
        finally:
            for pipe, process in self._processes.items():
                if process.is_alive():
                    psutil.Process(process.pid).kill()  # loky's have no `kill`
                pipe.close()


def _pack(task: Task) -> bytes:
    import gymnasium as gym

    try:
        return cloudpickle.dumps((gym.registry, task))  # type: ignore[no-any-return]
    except Exception as error:
        raise EnvError(
            f"the environment cannot be sent to another process: {error}; "
            "name it as module:function"
        ) from error


def _unpack_and_do(parcel: bytes, seed: int, tell: Callable[[Any], bool]) -> None:
    import gymnasium as gym

    try:
        registry, task = cloudpickle.loads(parcel)
    except (ImportError, AttributeError) as error:
        raise EnvError(f"the environment cannot be run in another process: {error}") from error
    gym.registry.update(registry)  # with what the user's script registered
    task(seed, tell)


def _send(pipe: Connection, message: object) -> None:
    with suppress(OSError):  # that the other end has gone shows when it is next read
        pipe.send(message)


def _attempt(task: Task, seed: int, tell: Callable[[Any], bool]) -> _Ended:
    try:
        task(seed, tell)
    except (PoiseError, OSError) as error:
        return _Ended(error)
    return _Ended(None)


def _work(parent: Connection, parcel: bytes) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches every process; the parent acts
    signal.signal(signal.SIGTERM, _interrupt_once)
    sys.stdout = sys.stderr  # the parent's may be for JSON
    warnings.filterwarnings("ignore", ".*Overriding environment")
    heard: SimpleQueue[Any] = SimpleQueue()

    def listen() -> None:
        with suppress(EOFError, OSError):
            for message in iter(parent.recv, None):
                heard.put(message)
        _thread.interrupt_main(signal.SIGTERM)
        heard.put(None)  # in case the main thread is waiting

    def tell(progress: object) -> bool:
        _send(parent, progress)
        return bool(heard.get())

    with suppress(KeyboardInterrupt):
        threading.Thread(target=listen, daemon=True).start()
        for seed in iter(heard.get, None):
            _send(parent, _attempt(partial(_unpack_and_do, parcel), seed, tell))
        signal.raise_signal(signal.SIGTERM)  # or the listener's may land outside this block


def _interrupt_once(*_: object) -> None:
    """SIGTERM may reach a whole group, and the parent's word must not then cut the export short."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise KeyboardInterrupt
