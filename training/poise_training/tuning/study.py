"""The shared record of a search. Any number of processes, on any machines, may work on one."""

import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import optuna
from optuna.exceptions import StorageInternalError, UpdateFinishedTrialError
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy import make_url
from sqlalchemy.exc import SQLAlchemyError

from poise.errors import PoiseError

_HEARTBEAT_SECONDS, _GRACE_SECONDS = 3, 15
_LOCK_SECONDS = 600  # a worker may be paused while it has the study's file locked
REPORTS = 10  # in each trial; pruning may start at the fourth


def open_study(name: str, url: str | None, folder: Path) -> optuna.Study:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
    try:
        address = make_url(url or "sqlite://")
        if url is None:
            address = address.set(database=str(folder.resolve() / "study.db"))
        elif address.drivername in ("postgres", "postgresql"):
            address = address.set(drivername="postgresql+psycopg2")
        try:
            return _open(name, address.render_as_string(hide_password=False))
        except SQLAlchemyError:
            time.sleep(2)  # workers that start together race to make the tables
            return _open(name, address.render_as_string(hide_password=False))
    except (SQLAlchemyError, ImportError, ValueError) as error:
        reason = str(getattr(error, "orig", error)).strip().splitlines()[0]
        raise PoiseError(f"cannot open the study's storage: {reason}") from None


def _open(name: str, url: str) -> optuna.Study:
    options = {"connect_args": {"timeout": _LOCK_SECONDS}} if url.startswith("sqlite") else {}
    return optuna.create_study(
        storage=optuna.storages.RDBStorage(url, engine_kwargs=options),
        study_name=name,
        direction="maximize",
        sampler=optuna.samplers.TPESampler(
            n_startup_trials=8, multivariate=True, constant_liar=True
        ),
        pruner=optuna.pruners.MedianPruner(n_startup_trials=4, n_warmup_steps=4),
        load_if_exists=True,
    )


def counted(study: optuna.Study) -> list[FrozenTrial]:
    """A trial that was interrupted, or whose worker died, is made up for."""
    since = study.trials[study.user_attrs.get("forgiven", 0) :]
    return [t for t in since if t.state != TrialState.FAIL or "error" in t.user_attrs]


def forgive(study: optuna.Study) -> None:
    """Let the next search start afresh, once the user has mended what made every trial fail."""
    study.set_user_attr("forgiven", len(study.trials))


def is_first(trial: optuna.Trial) -> bool:
    return bool(trial.number == trial.study.user_attrs.get("forgiven", 0))


class Worker:
    """Runs trials, and gives up those whose own workers have fallen silent.

    Optuna's `optimize` and its heartbeat will not do: they never give up a trial that had no first
    beat, and they crash a worker that returns to a trial that was given up.
    """

    def __init__(
        self, study: optuna.Study, trials: int, objective: Callable[[optuna.Trial], float]
    ) -> None:
        self.study = study
        self.trials = trials
        self.objective = objective
        # When each beat was first seen, by this machine's clock: those of others may differ.
        self._heard: dict[tuple[int, int | None], float] = {}

    def work(self) -> bool:
        """Run a trial, or wait a little for those of others. False once the study is complete."""
        self._give_up_silent_trials()
        so_far = counted(self.study)
        if len(so_far) < self.trials:
            self._run(self.study.ask())
        elif any(trial.state == TrialState.RUNNING for trial in so_far):
            time.sleep(0.5)
        else:
            return False
        return True

    def _run(self, trial: optuna.Trial) -> None:
        state, value = TrialState.FAIL, None
        try:
            with _beating(trial):
                if not self._is_surplus(trial):
                    state, value = TrialState.COMPLETE, self.objective(trial)
        except optuna.TrialPruned:
            state = TrialState.PRUNED
        except (PoiseError, UpdateFinishedTrialError):  # it failed, or another worker gave it up
            pass
        finally:
            self._finish(trial.number, state, value)

    def _is_surplus(self, trial: optuna.Trial) -> bool:
        """Workers that looked at the same moment may all have taken the last place."""
        return sum(other.number < trial.number for other in counted(self.study)) >= self.trials

    def _give_up_silent_trials(self) -> None:
        asked_at = time.monotonic()  # before the reading, as this worker may itself be paused
        for trial in self.study.get_trials(states=[TrialState.RUNNING]):
            beat = trial.number, trial.user_attrs.get("beat")
            if asked_at - self._heard.setdefault(beat, time.monotonic()) > _GRACE_SECONDS:
                sys.stderr.write(f"Trial {trial.number} is given up: its worker is silent.\n")
                self._finish(trial.number, TrialState.FAIL)

    def _finish(self, number: int, state: TrialState, value: float | None = None) -> None:
        """Unless another worker already has."""
        with suppress(UpdateFinishedTrialError):
            self.study.tell(number, value, state, skip_if_finished=True)


@contextmanager
def _beating(trial: optuna.Trial) -> Iterator[None]:
    """Show other workers that the trial is still under way."""
    ended = threading.Event()

    def beat() -> None:
        while not ended.wait(_HEARTBEAT_SECONDS):
            with suppress(UpdateFinishedTrialError, StorageInternalError):
                trial.set_user_attr("beat", time.monotonic_ns())

    trial.set_user_attr("beat", 0)  # so that the thread adds no key to a dict that is being read
    heart = threading.Thread(target=beat)
    heart.start()
    try:
        yield
    finally:
        ended.set()
        heart.join()
