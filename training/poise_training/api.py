"""`train`: gather a run's settings, then start it, start it from old weights, or resume it."""

import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar, overload

from poise.environments import global_random
from poise.environments.recipe import Env, Recipe
from poise.errors import UsageError
from poise.files import merge, read_toml
from poise_training import presets
from poise_training.problem import Problem
from poise_training.repeats.juries import Halves, PlayOff
from poise_training.repeats.plan import Plan
from poise_training.repeats.repeat import Repeat
from poise_training.run import checkpoint, folder, process
from poise_training.run.checkpoint import Checkpoint, Outset
from poise_training.run.history import Progress
from poise_training.run.lifecycle import Run
from poise_training.run.result import Baseline, Result
from poise_training.settings import FITTED, MACHINE, MEANING, NETWORK, Fitted, Settings
from poise_training.simulator.fitting import fit
from poise_training.simulator.probe import Simulator, probe
from poise_training.simulator.run import SimulatorRun, training
from poise_training.simulator.scorer import Scorer
from poise_training.table.run import TableResult, settings_for, table_run
from poise_training.table.source import Reading
from poise_training.table.table import Table

Location = str | PathLike[str]
Maker = str | Callable[..., Env]
Kind = TypeVar("Kind", bound=Settings)

_FREE_ON_RESUME = MACHINE | {"steps", "goal"}


@overload
def train(
    env: Maker | None = ..., out: Location | None = ..., *, data: None = ..., **more: Any
) -> Result: ...


@overload
def train(*, data: object, **more: Any) -> TableResult: ...


def train(
    env: Maker | None = None,
    out: Location | None = None,
    *,
    data: Any = None,
    columns: Mapping[str, str] | None = None,
    ignore: Sequence[str] = (),
    preset: str | None = None,
    config: Location | None = None,
    seeds: int | None = None,
    resume: bool = False,
    start_from: Location | None = None,
    callback: Callable[[Progress], object] | None = None,
    progress: bool = True,
    **settings: Any,
) -> Any:
    """Train on `env`, an id or a function that makes the environment, and write the run to `out`.

    Or train on `data`: a file, a folder or a DataFrame of past decisions, or a list of those.
    `columns` then gives the column for a role, and `ignore` those to leave out. The result is a
    `Result`, or for `data` a `TableResult`.

    Any setting may be a keyword, such as `seed=1` or `steps=50_000`. Training stops early, with
    its best policy exported, if `callback` returns False. With `seeds`, that many runs are made,
    from `seed` on, and the result is the best one's.
    """
    chosen = merge(read_toml(Path(config)) if config else {}, settings)
    chosen.pop("search", None)  # `poise tune` reads the same file
    if env is not None:
        if not isinstance(env, str) and not callable(env):
            raise UsageError("env must be an id, or a function that makes a new environment")
        chosen["env"] = env if isinstance(env, str) else None
    if isinstance(env, str) and env.lower().endswith((".csv", ".tsv", ".parquet", ".jsonl")):
        raise UsageError(f"{env} is no environment; to learn from a table, give it as --data {env}")
    if resume and start_from:
        raise UsageError("--resume goes on with a run and --from starts a new one; choose one")

    place = Path(out) if out else None
    earlier = checkpoint.load(Path(start_from)) if start_from else None
    reading = None if data is None else Reading(data, columns or {}, ignore)
    opening: AbstractContextManager[Run | Repeat]
    if reading:
        if resume or env is not None:
            raise UsageError("--data trains anew on a table, so it takes no ENV and no --resume")
        if seeds is None:
            opening = run_on_data(reading, place, chosen, preset, earlier)
        else:
            opening = _repeat_on_data(reading, place, chosen, preset, earlier, seeds)
    elif columns or ignore:
        raise UsageError("--column and --ignore say how to read a table, so they need --data")
    elif resume:
        chosen = merge(presets.load(preset or "none"), chosen)
        place = place or folder.latest_folder(chosen.get("env", Settings().env))
        if seeds is None and not (place / folder.PLAN).exists():
            opening = resumed_run(env, place, chosen)
        else:
            opening = _repeat(env, place, _plan_to_resume(place, chosen, seeds), resume=True)
    else:
        if earlier and earlier.run.outset.baseline is None and "env" not in chosen:
            raise UsageError(f"{start_from} was trained on a table; give an ENV, or --data")
        wanted = presets.resolve(chosen, preset, _legacy(earlier))
        if seeds is None:
            opening = new_run(env, place, wanted, earlier)
        else:
            opening = _repeat(env, place, Plan(wanted, seeds), earlier)
    with global_random.preserved(), process.sigterm_as_ctrl_c(), opening as run:
        return run.complete([callback] if callback else [], progress)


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
    _check_same_network(earlier, settings)
    simulator = probe(recipe, settings, earlier.policy.metadata)
    if not simulator.problem.has_spaces_of(Problem.of(earlier.policy.metadata)):
        raise UsageError("the checkpoint was trained on other state or action spaces than these")
    return simulator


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
        _tell_notes(simulator)
    with closing(Scorer(simulator, wanted)) as scorer:
        random = scorer.baseline()
        scorer.settings = settings = fit(wanted, simulator, random)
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
        settings = _settings_to_resume(before, chosen, place)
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


@contextmanager
def run_on_data(
    reading: Reading,
    place: Path | None,
    chosen: dict[str, Any],
    preset: str | None,
    earlier: Checkpoint | None,
) -> Iterator[Run]:
    started = time.perf_counter()
    table, settings = _table_and_settings(reading, chosen, preset, earlier)
    place = place or folder.new_folder(reading.name)
    with (
        folder.claiming(place, resume=False),
        table_run(table, settings, place, earlier, started) as run,
    ):
        yield run


@contextmanager
def _repeat(
    env: Maker | None,
    place: Path | None,
    plan: Plan,
    earlier: Checkpoint | None = None,
    resume: bool = False,
) -> Iterator[Repeat]:
    simulator = simulator_for(env, plan.settings, earlier)  # a mistake is one error, not N
    _tell_notes(simulator)
    jury = PlayOff(partial(simulator_for, env), unused_seed=plan.seeds.stop)
    place = place or folder.new_folder(plan.settings.env)
    repeat = Repeat(plan, partial(_open_seed, env), jury, place, simulator.is_exclusive)
    with folder.claiming(place, resume):
        plan.save(place, earlier)
        yield repeat


@contextmanager
def _repeat_on_data(
    reading: Reading,
    place: Path | None,
    chosen: dict[str, Any],
    preset: str | None,
    earlier: Checkpoint | None,
    seeds: int,
) -> Iterator[Repeat]:
    plan = Plan(_table_and_settings(reading, chosen, preset, earlier)[1], seeds)
    place = place or folder.new_folder(reading.name)
    reading = replace(reading, quiet=True)
    repeat = Repeat(plan, partial(_open_seed_on_data, reading), Halves(reading), place)
    with folder.claiming(place, resume=False):
        plan.save(place, earlier)
        yield repeat


def _open_seed(
    env: Maker | None, place: Path, settings: Settings, earlier: Checkpoint | None
) -> AbstractContextManager[Run]:
    if (place / "checkpoint.pt").exists():
        return resumed_run(env, place, settings.model_dump(include=_FREE_ON_RESUME))
    return new_run(env, place, settings, earlier, quiet=True)


def _open_seed_on_data(
    reading: Reading, place: Path, settings: Settings, earlier: Checkpoint | None
) -> AbstractContextManager[Run]:
    return run_on_data(reading, place, settings.model_dump(), "none", earlier)


def _plan_to_resume(place: Path, chosen: dict[str, Any], seeds: int | None) -> Plan:
    if not (place / folder.PLAN).exists():
        raise UsageError(f"there is no run of --seeds to resume in {place}; drop one of the two")
    before = Plan.load(place)
    if seeds is not None and seeds < before.count:
        raise UsageError(f"{place} has {before.count} seeds, and --resume can only add to them")
    return Plan(_settings_to_resume(before.settings, chosen, place), seeds or before.count)


def _table_and_settings(
    reading: Reading, chosen: dict[str, Any], preset: str | None, earlier: Checkpoint | None
) -> tuple[Table, Fitted]:
    table = reading.table(earlier.policy.metadata if earlier else None)
    settings = settings_for(table, chosen, preset, _legacy(earlier))
    if earlier:
        _check_same_network(earlier, settings)
    return table, settings


def _tell_notes(simulator: Simulator) -> None:
    for note in simulator.notes:
        print(note, file=sys.stderr)


def _check_same_network(earlier: Checkpoint, settings: Settings) -> None:
    for name in sorted(NETWORK):
        if (needed := getattr(earlier.run.settings, name)) != getattr(settings, name):
            raise UsageError(f"the checkpoint's weights need {name} = {needed}")


def _legacy(earlier: Checkpoint | None) -> dict[str, Any] | None:
    """The settings that a run passes on to one that starts from it."""
    if earlier is None:
        return None
    run = earlier.run
    if run.outset.baseline is None:  # a table's suit nothing else
        return run.settings.model_dump(include=NETWORK | MEANING)
    return run.settings.model_dump(exclude=MACHINE) | dict.fromkeys(run.outset.fitted)


def _settings_to_resume(before: Kind, chosen: dict[str, Any], place: Path) -> Kind:
    asked = Settings.parse(merge(before.model_dump(), chosen))
    for name, old in before:
        if (new := getattr(asked, name)) not in (old, None) and name not in _FREE_ON_RESUME:
            raise UsageError(
                f"--resume cannot change {name} from {old!r} to {new!r}; "
                f"use --from {place / 'checkpoint.pt'} to train on with other settings"
            )
    return before.but(**{name: getattr(asked, name) for name in _FREE_ON_RESUME})


def _check_replay_fits(saved: Checkpoint, problem: Problem, place: Path) -> None:
    instead = f"use --from {place / 'checkpoint.pt'} to train on with a new replay"
    if saved.run.settings.replay_on_disk and not (place / "replay.bin").exists():
        raise UsageError(f"{place / 'replay.bin'} is missing; {instead}")
    if problem.masked != saved.policy.metadata.masked:
        change = "now gives action masks" if problem.masked else "no longer gives action masks"
        raise UsageError(f"the environment {change}, so its run cannot be resumed; {instead}")
