"""Start a run on several seeds, or resume one."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from poise.errors import UsageError
from poise_training.repeats.juries import Halves, PlayOff
from poise_training.repeats.plan import Plan
from poise_training.repeats.repeat import Repeat
from poise_training.run import folder
from poise_training.run.checkpoint import Checkpoint
from poise_training.run.inheritance import FREE_ON_RESUME, settings_to_resume
from poise_training.run.lifecycle import Run
from poise_training.settings import Settings
from poise_training.simulator.start import Maker, new_run, resumed_run, simulator_for, tell_notes
from poise_training.table.source import Reading
from poise_training.table.start import run_on_data, table_and_settings


@contextmanager
def repeat_on_simulator(
    env: Maker | None,
    place: Path | None,
    plan: Plan,
    earlier: Checkpoint | None = None,
    resume: bool = False,
) -> Iterator[Repeat]:
    simulator = simulator_for(env, plan.settings, earlier)  # a mistake is one error, not N
    tell_notes(simulator)
    jury = PlayOff(partial(simulator_for, env), unused_seed=plan.seeds.stop)
    place = place or folder.new_folder(plan.settings.env)
    repeat = Repeat(plan, partial(_open_seed, env), jury, place, simulator.is_exclusive)
    with folder.claiming(place, resume):
        plan.save(place, earlier)
        yield repeat


@contextmanager
def repeat_on_data(
    reading: Reading,
    place: Path | None,
    chosen: dict[str, Any],
    preset: str | None,
    earlier: Checkpoint | None,
    seeds: int,
) -> Iterator[Repeat]:
    plan = Plan(table_and_settings(reading, chosen, preset, earlier)[1], seeds)
    place = place or folder.new_folder(reading.name)
    reading = replace(reading, quiet=True)
    repeat = Repeat(plan, partial(_open_seed_on_data, reading), Halves(reading), place)
    with folder.claiming(place, resume=False):
        plan.save(place, earlier)
        yield repeat


def plan_to_resume(place: Path, chosen: dict[str, Any], seeds: int | None) -> Plan:
    if not (place / folder.PLAN).exists():
        raise UsageError(f"there is no run of --seeds to resume in {place}; drop one of the two")
    before = Plan.load(place)
    if seeds is not None and seeds < before.count:
        raise UsageError(f"{place} has {before.count} seeds, and --resume can only add to them")
    return Plan(settings_to_resume(before.settings, chosen, place), seeds or before.count)


def _open_seed(
    env: Maker | None, place: Path, settings: Settings, earlier: Checkpoint | None
) -> AbstractContextManager[Run]:
    if (place / "checkpoint.pt").exists():
        return resumed_run(env, place, settings.model_dump(include=FREE_ON_RESUME))
    return new_run(env, place, settings, earlier, quiet=True)


def _open_seed_on_data(
    reading: Reading, place: Path, settings: Settings, earlier: Checkpoint | None
) -> AbstractContextManager[Run]:
    return run_on_data(reading, place, settings.model_dump(), "none", earlier)
