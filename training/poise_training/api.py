"""`train`: gather a run's settings, and start the kind of run that they ask for."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from os import PathLike
from pathlib import Path
from typing import Any, overload

from poise.environments import global_random
from poise.errors import UsageError
from poise.files import merge, read_toml
from poise_training import presets
from poise_training.durations import USUAL_WINDOW, Duration
from poise_training.repeats.plan import Plan
from poise_training.repeats.repeat import Repeat
from poise_training.repeats.start import plan_to_resume, repeat_on_data, repeat_on_simulator
from poise_training.run import checkpoint, folder, process
from poise_training.run.history import Progress
from poise_training.run.inheritance import inherited
from poise_training.run.lifecycle import Run
from poise_training.run.result import Result
from poise_training.settings import Settings
from poise_training.simulator.start import Maker, new_run, resumed_run
from poise_training.table.run import TableResult
from poise_training.table.source import Reading
from poise_training.table.start import run_on_data

Location = str | PathLike[str]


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
    reward_window: Duration | None = None,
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
    `columns` then gives the column for a role, and `ignore` those to leave out. In a decision log,
    rewards may come until `reward_window` after an episode's end. The result is a `Result`, or for
    `data` a `TableResult`.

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
    window = USUAL_WINDOW if reward_window is None else reward_window
    reading = None if data is None else Reading(data, columns or {}, ignore, window)
    opening: AbstractContextManager[Run | Repeat]
    if reading:
        if resume or env is not None:
            raise UsageError("--data trains anew on a table, so it takes no ENV and no --resume")
        if seeds is None:
            opening = run_on_data(reading, place, chosen, preset, earlier)
        else:
            opening = repeat_on_data(reading, place, chosen, preset, earlier, seeds)
    elif columns or ignore or reward_window is not None:
        raise UsageError("--column, --ignore and --reward-window are for a table, so need --data")
    elif resume:
        chosen = merge(presets.load(preset or "none"), chosen)
        place = place or folder.latest_folder(chosen.get("env", Settings().env))
        if seeds is None and not (place / folder.PLAN).exists():
            opening = resumed_run(env, place, chosen)
        else:
            plan = plan_to_resume(place, chosen, seeds)
            opening = repeat_on_simulator(env, place, plan, resume=True)
    else:
        if earlier and earlier.run.outset.baseline is None and "env" not in chosen:
            raise UsageError(f"{start_from} was trained on a table; give an ENV, or --data")
        wanted = presets.resolve(chosen, preset, inherited(earlier))
        if seeds is None:
            opening = new_run(env, place, wanted, earlier)
        else:
            opening = repeat_on_simulator(env, place, Plan(wanted, seeds), earlier)
    with global_random.preserved(), process.sigterm_as_ctrl_c(), opening as run:
        return run.complete([callback] if callback else [], progress)
