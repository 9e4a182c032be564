"""`train`: gather a run's settings, then start it, start it from old weights, or resume it."""

import time
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

from poise.environments import Env, Recipe
from poise.errors import UsageError
from poise.files import read_toml
from poise.policy.metadata import Metadata
from poise.policy.spaces import build_space
from poise_training import presets
from poise_training.run import checkpoint, fitting, folder
from poise_training.run.history import Progress
from poise_training.run.lifecycle import Run
from poise_training.run.result import Result
from poise_training.settings import MACHINE, NETWORK, Settings
from poise_training.world.problem import Problem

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
    started = time.perf_counter()
    chosen = presets.merge(read_toml(Path(config)) if config else {}, settings)
    chosen.pop("search", None)  # `poise tune` reads the same file
    if env is not None:
        if not isinstance(env, str) and not callable(env):
            raise UsageError("env must be an id, or a function that makes a new environment")
        chosen["env"] = env if isinstance(env, str) else None
    watchers = [callback] if callback else []

    if resume and start_from:
        raise UsageError("--resume goes on with a run and --from starts a new one; choose one")
    if resume:
        chosen = presets.merge(presets.load(preset or "none"), chosen)
        place = Path(out) if out else folder.latest_folder(chosen.get("env", Settings().env))
        if not (place / "checkpoint.pt").exists():
            raise UsageError(f"there is no run to resume in {place}; check --out, or drop --resume")
        with folder.claiming(place, resume=True):
            return _resumed(place, env, chosen).complete(started, watchers, progress)

    saved = checkpoint.load(Path(start_from)) if start_from else None
    earlier = Metadata.from_json(saved["policy"]["metadata"]) if saved else None
    to_refit = dict.fromkeys(saved["run"]["outset"]["fitted"]) if saved else {}
    wanted = presets.resolve(chosen, preset, earlier.settings | to_refit if earlier else None)
    problem = probe(env, wanted)
    fitted, outset = fitting.fit(wanted, problem)
    if earlier:
        _check_same_problem(earlier, problem, fitted)
    place = Path(out) if out else folder.new_folder(fitted.env)
    with folder.claiming(place, resume=False):
        (place / "replay.bin").unlink(missing_ok=True)
        run = Run(problem, fitted, outset, place)
        if saved:
            run.trainer.start_from(saved["policy"]["weights"])
        return run.complete(started, watchers, progress)


def probe(env: Maker | None, settings: Settings) -> Problem:
    maker = env if callable(env) else settings.env
    if maker is None:
        raise UsageError("this run's environment is a Python function; pass it to train() again")
    return Problem.probe(Recipe(maker, settings.env_args, settings.wrappers), settings)


def _resumed(place: Path, env: Maker | None, chosen: dict[str, Any]) -> Run:
    saved = checkpoint.load(place)
    before = Settings.parse(saved["run"]["settings"])
    settings = Settings.parse(presets.merge(before.model_dump(), chosen))
    for name, old in before:
        if (new := getattr(settings, name)) not in (old, None) and name not in _FREE_ON_RESUME:
            raise UsageError(
                f"--resume cannot change {name} from {old!r} to {new!r}; "
                f"use --from {place / 'checkpoint.pt'} to train on with other settings"
            )
    settings = before.but(**{name: getattr(settings, name) for name in _FREE_ON_RESUME})
    if settings.replay_on_disk and not (place / "replay.bin").exists():
        raise UsageError(f"{place / 'replay.bin'} is missing; use --from to train on without it")

    problem = probe(env, settings)
    _check_same_problem(Metadata.from_json(saved["policy"]["metadata"]), problem, settings)
    run = Run(problem, settings, saved["run"]["outset"], place)
    run.restore(saved)
    if (settings.steps, settings.goal) != (before.steps, before.goal):
        run.trainer.judge.confirmed = False
    return run


def _check_same_problem(earlier: Metadata, problem: Problem, settings: Settings) -> None:
    before = build_space(earlier.state_space)
    if (before.layout, earlier.action_space) != (problem.space.layout, problem.actions):
        raise UsageError("the checkpoint was trained on other state or action spaces than these")
    for name in sorted(NETWORK):
        if earlier.settings[name] != getattr(settings, name):
            raise UsageError(f"the checkpoint's weights need {name} = {earlier.settings[name]}")
