"""The shared record of a search. Any number of processes, on any machines, may work on one."""

import time
import warnings
from collections.abc import Callable
from pathlib import Path

import optuna
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy import make_url
from sqlalchemy.exc import SQLAlchemyError

from poise.errors import PoiseError

_HEARTBEAT_SECONDS, _GRACE_SECONDS = 3, 15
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
    storage = optuna.storages.RDBStorage(
        url, heartbeat_interval=_HEARTBEAT_SECONDS, grace_period=_GRACE_SECONDS
    )
    return optuna.create_study(
        storage=storage,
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


def work(study: optuna.Study, trials: int, objective: Callable[[optuna.Trial], float]) -> bool:
    """Run a trial, or wait a little for those of others. False once the study is complete."""

    def unless_surplus(trial: optuna.Trial) -> float:
        """Workers that looked at the same moment may all have taken the last place."""
        if sum(other.number < trial.number for other in counted(study)) >= trials:
            raise PoiseError("the study is full")
        return objective(trial)

    optuna.storages.fail_stale_trials(study)
    so_far = counted(study)
    if len(so_far) < trials:
        study.optimize(unless_surplus, n_trials=1, catch=PoiseError)
    elif any(trial.state == TrialState.RUNNING for trial in so_far):
        time.sleep(0.5)
    else:
        return False
    return True
