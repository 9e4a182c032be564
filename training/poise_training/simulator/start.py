"""Start a run on a simulator, or resume one."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from poise.environments.recipe import Env, Recipe
from poise.errors import UsageError
from poise_training.problem import Problem
from poise_training.run import checkpoint, folder
from poise_training.run.checkpoint import Checkpoint, Outset
from poise_training.run.inheritance import (
    check_same_network,
    settings_to_resume,
)
from poise_training.run.lifecycle import Run
from poise_training.run.result import Baseline
from poise_training.settings import FITTED, Settings
from poise_training.simulator.fitting import fit
from poise_training.simulator.probe import Simulator, probe
from poise_training.simulator.run import SimulatorRun, training
from poise_training.simulator.scorer import Scorer

Maker = str | Callable[..., Env]


def simulator_for(
    env: Maker | None, settings: Settings, earlier: Checkpoint | None = None
) -> Simulator:
    maker = env if callable(env) else settings.env
    if maker is None:
        raise UsageError(
            "these settings name no env; give --data, or pass train() the function again"
        )
    recipe = Recipe(maker, settings.env_args, settings.wrappers)
    if earlier is None:
        return probe(recipe, settings)
    check_same_network(earlier, settings)
    simulator = probe(recipe, settings, earlier.policy.metadata)
    if not simulator.problem.has_spaces_of(Problem.of(earlier.policy.metadata)):
        raise UsageError("the checkpoint was trained on other state or action spaces than these")
    return simulator


def tell_notes(simulator: Simulator) -> None:
    for note in simulator.notes:
        print(note, file=sys.stderr)


@contextmanager
def new_run(
    env: Maker | None,
    place: Path | None,
    wanted: Settings,
    earlier: Checkpoint | None = None,
    quiet: bool = False,
) -> Iterator[Run]:
    started = time.perf_counter()
    simulator = simulator_for(env, wanted, earlier)
    if not quiet:
        tell_notes(simulator)
    with closing(Scorer(simulator, wanted)) as scorer:
        random = scorer.baseline()
        scorer.settings = settings = fit(wanted, simulator, random, retrains=earlier is not None)
        left_open = [name for name in FITTED if getattr(wanted, name) is None]
        outset = Outset(Baseline.of(random), left_open)
        place = place or folder.new_folder(settings.env)
        with folder.claiming(place, resume=False):
            (place / "replay.bin").unlink(missing_ok=True)
            with training(scorer, settings, place / "replay.bin") as trainer:
                if earlier:
                    weights = earlier.policy.candidate.weights
                    trainer.start_from(weights, earlier.run.settings.reward_scale)
                yield SimulatorRun(trainer, simulator.problem, outset, place, started)


@contextmanager
def resumed_run(env: Maker | None, place: Path, chosen: dict[str, Any]) -> Iterator[Run]:
    started = time.perf_counter()
    if not (place / "checkpoint.pt").exists():
        raise UsageError(f"there is no run to resume in {place}; check --out, or drop --resume")
    with folder.claiming(place, resume=True):
        saved = checkpoint.load(place)
        if saved.run.outset.baseline is None:
            raise UsageError(f"{place} was trained on a table; use --data, with --from {place}")
        before = saved.run.settings
        settings = settings_to_resume(before, chosen, place)
        simulator = simulator_for(env, settings, saved)
        _check_replay_fits(saved, simulator.problem, place)
        with (
            closing(Scorer(simulator, settings)) as scorer,
            training(scorer, settings, place / "replay.bin") as trainer,
        ):
            run = SimulatorRun(trainer, simulator.problem, saved.run.outset, place, started)
            run.restore(saved)
            if (settings.steps, settings.goal) != (before.steps, before.goal):
                trainer.judge.reopen()
            yield run


def _check_replay_fits(saved: Checkpoint, problem: Problem, place: Path) -> None:
    instead = f"use --from {place / 'checkpoint.pt'} to train on with a new replay"
    if saved.run.settings.replay_on_disk and not (place / "replay.bin").exists():
        raise UsageError(f"{place / 'replay.bin'} is missing; {instead}")
    if problem.masked != saved.policy.metadata.masked:
        change = "now gives action masks" if problem.masked else "no longer gives action masks"
        raise UsageError(f"the environment {change}, so its run cannot be resumed; {instead}")
