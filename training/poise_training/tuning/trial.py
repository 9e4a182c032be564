"""Train once, in a process of its own, so that not even a crash stops the search."""

import multiprocessing
import signal
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from poise.errors import PoiseError
from poise_training.api import train
from poise_training.run.history import Progress
from poise_training.run.result import Result

_PROCESSES: Any  # Windows lacks even the type of a fork server
if "forkserver" in multiprocessing.get_all_start_methods():
    _PROCESSES = multiprocessing.get_context("forkserver")
    _PROCESSES.set_forkserver_preload([__name__, "matplotlib.figure"])  # once, not in each trial
else:
    _PROCESSES = multiprocessing.get_context("spawn")


class TrialError(PoiseError):
    """One trial failed."""


class Stopped(BaseException):
    """The search is being interrupted."""


def score(
    settings: dict[str, Any], folder: Path, stop: threading.Event, watch: Callable[[Progress], None]
) -> float:
    """The final policy's mean return. `watch` may raise, to end the trial."""
    ours, theirs = _PROCESSES.Pipe(duplex=False)
    with tempfile.TemporaryDirectory(prefix=".trial-", dir=folder) as place, ours:
        process = _PROCESSES.Process(target=_train, args=(settings, place, theirs))
        with theirs:
            process.start()
        try:
            while not stop.is_set():
                match _receive(ours):
                    case Progress() as progress:
                        watch(progress)
                    case str() as problem:
                        raise TrialError(problem)
                    case float() as value:
                        return value
            raise Stopped
        except EOFError:
            process.join()
            if stop.wait(0.2):
                raise Stopped from None
            raise TrialError(f"its process died, with status {process.exitcode}") from None
        finally:
            process.terminate()  # so that it closes its environments
            process.join(5)
            process.kill()
            process.join()  # Windows cannot delete files that are open


def _receive(child: Connection) -> object:
    try:
        return child.recv() if child.poll(0.2) else None
    except BrokenPipeError:  # how Windows tells of the end
        raise EOFError from None


def _stop(*_: object) -> None:
    raise Stopped


def _train(settings: dict[str, Any], place: str, parent: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, _stop)
    sys.stdout = sys.stderr  # an environment may print
    with suppress(Stopped, BrokenPipeError):  # the search has ended this trial, or was killed
        parent.send(_score_or_problem(settings, place, parent))


def _score_or_problem(settings: dict[str, Any], place: str, parent: Connection) -> float | str:
    try:
        result: Result = train(
            out=place, preset="none", progress=False, callback=parent.send, **settings
        )
    except Exception as error:
        return str(error) or type(error).__name__
    if result.goal_met and result.goal is not None:  # of two that meet the goal, the quicker wins
        return result.goal + max(0.0, 1 - result.steps / int(settings["steps"]))
    assert result.mean_return is not None  # only an interrupted run has none
    return result.mean_return
