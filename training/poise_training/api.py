"""`train`: gather a run's settings, then start it, start it from old weights, or resume it."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from poise.environments import global_random
from poise.environments.recipe import Env, Recipe
from poise.errors import UsageError
from poise.files import merge, read_toml
from poise_training import presets
from poise_training.problem import Problem
from poise_training.run import checkpoint, folder, process
from poise_training.run.checkpoint import Checkpoint, Outset
from poise_training.run.history import Progress
from poise_training.run.lifecycle import Run
from poise_training.run.result import Baseline, Result
from poise_training.settings import FITTED, MACHINE, NETWORK, Fitted, Settings
from poise_training.simulator.assembly import training
from poise_training.simulator.fitting import fit
from poise_training.simulator.probe import Simulator, probe
from poise_training.simulator.scorer import Scorer

Location = str | PathLike[str]
Maker = str | Callable[..., Env]

_FREE_ON_RESUME = MACHINE | {"steps", "goal"}


def train(
    env: Maker | None = None,
    out: Location | None = None,
    *,
    preset: str | None = None,
    config: Location | None = None,
    resume: bool = False,
    start_from: Location | None = None,
    callback: Callable[[Progress], object] | None = None,
    progress: bool = True,
    **settings: Any,
) -> Result:
    """Train on `env`, an id or a function that makes the environment, and write the run to `out`.

    Any setting may be a keyword, such as `seed=1` or `steps=50_000`. Training stops early, with
    its best policy exported, if `callback` returns False.
    """
    chosen = merge(read_toml(Path(config)) if config else {}, settings)
    chosen.pop("search", None)  # `poise tune` reads the same file
    if env is not None:
        if not isinstance(env, str) and not callable(env):
            raise UsageError("env must be an id, or a function that makes a new environment")
        chosen["env"] = env if isinstance(env, str) else None
    if resume and start_from:
        raise UsageError("--resume goes on with a run and --from starts a new one; choose one")

    place = Path(out) if out else None
    if resume:
        opening = resumed_run(env, place, merge(presets.load(preset or "none"), chosen))
    else:
        earlier = checkpoint.load(Path(start_from)) if start_from else None
        opening = new_run(env, place, presets.resolve(chosen, preset, _legacy(earlier)), earlier)
    with global_random.preserved(), process.sigterm_as_ctrl_c(), opening as run:
        return run.complete([callback] if callback else [], progress)


def simulator_for(
    env: Maker | None, settings: Settings, earlier: Checkpoint | None = None
) -> Simulator:
    maker = env if callable(env) else settings.env
    if maker is None:
        raise UsageError("this run's environment is a Python function; pass it to train() again")
    recipe = Recipe(maker, settings.env_args, settings.wrappers)
    if earlier is None:
        return probe(recipe, settings)
    for name in sorted(NETWORK):
        if (needed := getattr(earlier.run.settings, name)) != getattr(settings, name):
            raise UsageError(f"the checkpoint's weights need {name} = {needed}")
    simulator = probe(recipe, settings, earlier.policy.metadata.state_space)
    if not simulator.problem.has_spaces_of(Problem.of(earlier.policy.metadata)):
        raise UsageError("the checkpoint was trained on other state or action spaces than these")
    return simulator


@contextmanager
def new_run(
    env: Maker | None, place: Path | None, wanted: Settings, earlier: Checkpoint | None = None
) -> Iterator[Run]:
    started = time.perf_counter()
    simulator = simulator_for(env, wanted, earlier)
    for note in simulator.notes:
        print(note, file=sys.stderr)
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
                yield Run(trainer, simulator.problem, outset, place, started)


@contextmanager
def resumed_run(env: Maker | None, place: Path | None, chosen: dict[str, Any]) -> Iterator[Run]:
    started = time.perf_counter()
    place = place or folder.latest_folder(chosen.get("env", Settings().env))
    if not (place / "checkpoint.pt").exists():
        raise UsageError(f"there is no run to resume in {place}; check --out, or drop --resume")
    with folder.claiming(place, resume=True):
        saved = checkpoint.load(place)
        before = saved.run.settings
        settings = _settings_to_resume(before, chosen, place)
        simulator = simulator_for(env, settings, saved)
        _check_replay_fits(saved, simulator.problem, place)
        with (
            closing(Scorer(simulator, settings)) as scorer,
            training(scorer, settings, place / "replay.bin") as trainer,
        ):
            run = Run(trainer, simulator.problem, saved.run.outset, place, started)
            run.restore(saved)
            if (settings.steps, settings.goal) != (before.steps, before.goal):
                trainer.judge.reopen()
            yield run


def _legacy(earlier: Checkpoint | None) -> dict[str, Any] | None:
    """The settings that a run passes on to one that starts from it."""
    if earlier is None:
        return None
    run = earlier.run
    return run.settings.model_dump(exclude=MACHINE) | dict.fromkeys(run.outset.fitted)


def _settings_to_resume(before: Fitted, chosen: dict[str, Any], place: Path) -> Fitted:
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
