"""Search, confirm the leaders, and write down the winner."""

import hashlib
import json
import random
import statistics
import sys
import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import optuna
from optuna.trial import FrozenTrial

from poise.errors import PoiseError
from poise.files import merge, read_toml
from poise.machine import cpu_count
from poise_training import presets
from poise_training.run.folder import name_for
from poise_training.run.history import Progress
from poise_training.settings import MACHINE, Settings, to_toml
from poise_training.simulator.start import simulator_for
from poise_training.tuning import outputs, space, study, trial
from poise_training.tuning.plot import plot

_LEADERS, _CONFIRMING_SEEDS = 3, 3
_FIRST_TRIAL_SEED, _FIRST_CONFIRMING_SEED = 1_000_000, 2_000_000


@dataclass(frozen=True)
class Found:
    settings_file: Path
    settings: dict[str, Any]  # those that the search chose
    score: float  # on fresh seeds
    starting_score: float | None  # of the settings that it started from, on the same seeds
    trials: dict[str, int]  # how many are complete, pruned and failed

    def summary(self) -> str:
        start = "failed" if self.starting_score is None else f"score {self.starting_score:.6g}"
        return (
            f"Trials: {', '.join(f'{count} {state}' for state, count in self.trials.items())}.\n"
            f"On {_CONFIRMING_SEEDS} fresh seeds, the best settings score {self.score:.6g}, "
            f"and the starting ones {start}.\n"
            f"Train with them: poise train --config {self.settings_file}"
        )


def tune(
    trials: int,
    jobs: int | None = None,
    storage: str | None = None,
    out: Path | None = None,
    preset: str | None = None,
    config: Path | None = None,
    **settings: Any,
) -> Found:
    chosen = merge(read_toml(config) if config else {}, settings)
    asked = chosen.pop("search", {})
    base = presets.resolve(chosen, preset)
    searched = space.ranges(base, chosen, asked)
    simulator_for(None, base)  # a wrong environment is one error, and not one for each trial
    folder = out or Path("runs", f"tune-{name_for(base.env)}")
    folder.mkdir(parents=True, exist_ok=True)
    return _Search(base, searched, storage, folder, jobs or cpu_count(), config).run(trials)


class _Search:
    def __init__(
        self,
        base: Settings,
        searched: space.Ranges,
        storage: str | None,
        folder: Path,
        jobs: int,
        config: Path | None,
    ) -> None:
        self.base, self.searched, self.folder, self.jobs = base, searched, folder, jobs
        self.config = config
        # Only searches of the very same problem and ranges share trials.
        identity = json.dumps([base.model_dump(exclude=MACHINE), searched], sort_keys=True)
        self.name = f"{base.env}-{hashlib.sha256(identity.encode()).hexdigest()[:8]}"
        self.study = study.open_study(self.name, storage, folder)
        self.stop = threading.Event()

    def run(self, count: int) -> Found:
        if done := len(study.counted(self.study)):
            sys.stderr.write(f"The study {self.name} already has {done} trials.\n")
        self._in_parallel([partial(self._search, count)] * self.jobs)
        trials = study.counted(self.study)
        complete = sorted(
            (t for t in trials if t.state.name == "COMPLETE"), key=lambda t: -t.values[0]
        )
        if not complete:
            study.forgive(self.study)
            raise PoiseError(f"every trial failed; the last: {trials[-1].user_attrs.get('error')}")

        leaders: list[dict[str, Any]] = [
            {},
            *filter(None, (t.user_attrs["drawn"] for t in complete[:_LEADERS])),
        ]
        seeds = range(_FIRST_CONFIRMING_SEED, _FIRST_CONFIRMING_SEED + _CONFIRMING_SEEDS)
        runs = [partial(self._confirm, drawn, seed) for drawn in leaders for seed in seeds]
        self._in_parallel(random.sample(runs, len(runs)))  # so that machines take different ones
        scores = [_mean([self._confirm(drawn, seed) for seed in seeds]) for drawn in leaders]
        if not (sound := [(s, -i) for i, s in enumerate(scores) if s is not None]):
            raise PoiseError("every leader failed on a fresh seed; see the messages above")
        best, place = max(sound)
        return self._write(leaders[-place], best, scores[0], trials)

    def _search(self, count: int) -> None:
        worker = study.Worker(self.study, count, self._try)
        while not self.stop.is_set() and worker.work():
            pass

    def _try(self, attempt: optuna.Trial) -> float:
        """The first trial is of the starting settings."""
        drawn = space.draw(attempt, self.searched, self.base) if not study.is_first(attempt) else {}
        attempt.set_user_attr("drawn", drawn)
        label, reported, latest = f"Trial {attempt.number}", 0, None

        def watch(now: Progress) -> None:
            nonlocal reported, latest
            latest = latest if now.evaluation is None else now.evaluation
            if (
                latest is not None
                and (due := study.REPORTS * now.steps // self.base.steps) > reported
            ):
                attempt.report(latest, reported := due)
                if due < study.REPORTS - 1 and attempt.should_prune():
                    _say(f"{label}: pruned at step {now.steps:,}", drawn)
                    raise optuna.TrialPruned

        try:
            value = self._score(drawn, _FIRST_TRIAL_SEED + attempt.number, watch)
        except trial.TrialError as error:
            attempt.set_user_attr("error", str(error))
            _say(f"{label} failed: {error}", drawn)
            raise
        _say(f"{label}: {value:.6g}", drawn)
        return value

    def _confirm(self, drawn: dict[str, Any], seed: int) -> float | None:
        key = hashlib.sha256(json.dumps([drawn, seed], sort_keys=True).encode()).hexdigest()
        if key not in self.study.user_attrs:
            try:
                value = self._score(drawn, seed, lambda _now: None)
                _say(f"On a fresh seed: {value:.6g}", drawn)
            except trial.TrialError as error:
                value = None
                _say(f"Failed on a fresh seed: {error}", drawn)
            with suppress(
                optuna.exceptions.StorageInternalError
            ):  # another machine got there first
                self.study.set_user_attr(key, value)
        return self.study.user_attrs[key]  # type: ignore[no-any-return]

    def _score(self, drawn: dict[str, Any], seed: int, watch: Callable[[Progress], None]) -> float:
        sharing = {"threads": 1, "parallel": False} if self.jobs > 1 else {}
        settings = self.base.model_dump() | sharing | drawn | {"seed": self.base.seed + seed}
        return trial.score(settings, self.folder, self.stop, watch)

    def _in_parallel(self, tasks: list[Any]) -> None:
        with ThreadPoolExecutor(self.jobs) as pool:
            try:
                list(pool.map(lambda task: task(), tasks))
            except BaseException:
                self.stop.set()
                raise

    def _write(
        self, drawn: dict[str, Any], score: float, start: float | None, trials: list[FrozenTrial]
    ) -> Found:
        winner = self.base.model_dump(exclude={"seed", *MACHINE}) | drawn
        problem = {key: winner[key] for key in ("env", "env_args", "wrappers") if winner[key]}
        implied = presets.resolve(problem).model_dump()
        changed = {key: value for key, value in winner.items() if value != implied[key]}
        files = {
            self.folder / "settings.toml": to_toml(problem | changed).encode(),
            self.folder / "search.png": plot(trials, str(self.base.env), self.searched),
        }
        path, _ = outputs.write(self.study, files, self.config)
        states = Counter(t.state.name.lower().replace("fail", "failed") for t in trials)
        return Found(path, drawn, score, start, dict(states))


def _mean(scores: list[float | None]) -> float | None:
    return None if None in scores else statistics.fmean(s for s in scores if s is not None)


def _say(news: str, drawn: dict[str, Any]) -> None:
    values = " ".join(f"{name}={json.dumps(value)}" for name, value in drawn.items())
    sys.stderr.write(f"{news}  [{values or 'the starting settings'}]\n")
