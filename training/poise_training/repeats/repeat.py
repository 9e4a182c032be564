"""Train every seed, and put the best one's files at the top of the folder."""

import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from poise.errors import PoiseError
from poise.machine import cpu_count
from poise_training.repeats.juries import Entrant, Jury
from poise_training.repeats.plan import Plan, folder_of, origin
from poise_training.repeats.workers import Watch, Workers
from poise_training.run import checkpoint, plots, records, watching
from poise_training.run.checkpoint import Checkpoint
from poise_training.run.export import export
from poise_training.run.history import Progress
from poise_training.run.lifecycle import Run
from poise_training.run.result import Interrupted
from poise_training.run.spread import SeedRun, Spread
from poise_training.settings import Settings

Opener = Callable[[Path, Settings, Checkpoint | None], AbstractContextManager[Run]]


class Repeat:
    def __init__(
        self, plan: Plan, opener: Opener, jury: Jury, folder: Path, one_at_a_time: bool = False
    ) -> None:
        self.plan = plan
        self.jury = jury
        self.folder = folder
        count = 1 if one_at_a_time else min(plan.count, cpu_count())
        self._workers = Workers(partial(_train, opener, plan.settings, folder), count)

    def complete(self, watchers: list[watching.Watcher], bar: bool) -> Any:
        (self.folder / records.RESULT).unlink(missing_ok=True)
        try:
            with self._watching(watchers, bar) as watch:
                self._workers.run(self.plan.seeds, watch)
            entrants = self._entrants()
            if not entrants:
                seed, failure = min(self._workers.failures.items())
                raise PoiseError(f"every seed failed; seed {seed}: {failure}") from failure
            winner = self.jury.choose(entrants) if len(entrants) > 1 else entrants[0]
        except KeyboardInterrupt:
            if not (entrants := self._entrants()):
                raise
            winner = max(entrants, key=_standing)
            raise Interrupted(self._publish(winner, entrants, interrupted=True)) from None
        return self._publish(winner, entrants, interrupted=False)

    @contextmanager
    def _watching(self, watchers: list[watching.Watcher], bar: bool) -> Iterator[Watch]:
        budget = self.plan.settings.steps
        steps = dict.fromkeys(self.plan.seeds, 0)
        with watching.steps_bar(0, budget * self.plan.count, shown=bar) as all_steps:

            def watch(seed: int, now: Progress) -> bool:
                steps[seed] = min(now.steps, budget)
                if now.evaluation is not None:
                    all_steps.set_postfix(seed=seed, greedy=now.evaluation, refresh=False)
                all_steps.update(sum(steps.values()) - all_steps.n)
                return watching.goes_on(watchers, replace(now, seed=seed))

            yield watch

    def _entrants(self) -> list[Entrant]:
        entrants = []
        for seed in self.plan.seeds:
            place = folder_of(seed, self.folder)
            if seed not in self._workers.failures and (place / records.RESULT).exists():
                figures = json.loads((place / records.RESULT).read_bytes())
                result = self.jury.result_type(**figures | {"policy": place / "policy.onnx"})
                entrants.append(Entrant(seed, checkpoint.load(place), result))
        return entrants

    def _publish(self, winner: Entrant, entrants: list[Entrant], interrupted: bool) -> Any:
        folder, path = self.folder, self.folder / "policy.onnx"
        version = export(winner.saved.policy, path).version
        checkpoint.save(folder / "checkpoint.pt", winner.saved)
        shutil.copy(folder_of(winner.seed, folder) / "config.toml", folder)

        results = {entrant.seed: entrant.result for entrant in entrants}
        runs = [self._row(seed, results.get(seed)) for seed in self.plan.seeds]
        spread = Spread.of(runs, winner.seed, interrupted)
        result = replace(winner.result, policy=path, version=version, seeds=spread)
        records.write_result(result, folder)
        places = {seed: folder_of(seed, folder) for seed in results}
        plots.plot_seeds(places, winner.seed, folder / "training.png")
        return result

    def _row(self, seed: int, result: Any) -> SeedRun:
        place = folder_of(seed, self.folder)
        if result is None:
            failure = self._workers.failures.get(seed)
            return SeedRun(seed, place, error=str(failure) if failure else None)
        score, interval = result.score()
        goal_met = getattr(result, "goal_met", None)
        return SeedRun(seed, place, result.steps, score, interval, goal_met, result.cause)


def _standing(entrant: Entrant) -> tuple[bool, float]:
    """With no time for a play-off: one that was scored, and then the best evaluation."""
    is_scored = entrant.result.score()[0] is not None
    return is_scored, entrant.saved.policy.candidate.selection_mean


def _train(
    opener: Opener, settings: Settings, folder: Path, seed: int, watcher: watching.Watcher
) -> None:
    with opener(folder_of(seed, folder), settings.but(seed=seed), origin(folder)) as run:
        run.complete([watcher], bar=False)
