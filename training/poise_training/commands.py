"""Training's subcommands of `poise`. This module itself needs no extra."""

import gc
import json
import math
import subprocess
import sys
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from poise import cli
from poise.cli import COUNT, INTERRUPTED, MISSED, PATH, data_options, json_option, report
from poise.errors import PolicyError, ServiceError, UsageError, needing_extra
from poise.files import merge
from poise.service.options import Options

_config_option = click.option("--config", type=PATH, help="A TOML file of settings.")
_preset_option = click.option("--preset", help="Settings to start from, or none. Default: ENV's.")
_set_option = click.option(
    "--set", "assignments", multiple=True, metavar="KEY=VALUE", help="Any setting. Repeatable."
)
_name_option = click.option("--name", help="The policy's name in the log, if that has several.")
_steps_option = click.option("--steps", metavar="N", help="The budget, in environment steps.")


@click.command()
@click.argument("env", required=False)
@data_options
@click.option("--out", type=PATH, help="The run's folder. Default: a new one in runs/.")
@click.option("--seed", metavar="N", help="The same seed gives the same policy.")
@click.option("--seeds", type=COUNT, metavar="N", help="Train N seeds at once, and keep the best.")
@_steps_option
@click.option("--goal", metavar="RETURN", help="Stop at this mean return.")
@_preset_option
@_config_option
@_set_option
@click.option("--resume", is_flag=True, help="Go on from the folder's checkpoint.")
@click.option("--from", "start_from", type=PATH, help="Start from this checkpoint's weights.")
@json_option
def train(assignments: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """Train a policy, and export it.

    ENV is a Gymnasium id, module:Id or module:function. The default is CartPole-v1.
    With --data in its place, it learns from tables of past decisions.
    The exit status is 3 if the goal is missed.
    """
    with _importing("train", "training"):
        from poise_training import Interrupted, api
    given["data"] = list(given["data"]) or None
    try:
        result = api.train(**_arguments(assignments, given))
        status = MISSED if getattr(result, "goal_met", None) is False else 0
    except Interrupted as interruption:
        result, status = interruption.result, INTERRUPTED
    report(as_json, asdict(result), result.summary())
    sys.exit(status)


@click.command()
@click.argument("checkpoint", type=PATH)
@click.option("--out", type=PATH, required=True, help="The policy file to write.")
def export(checkpoint: Path, out: Path) -> None:
    """Write a checkpoint's best policy as an ONNX file."""
    if out.suffix != ".onnx":
        raise UsageError(f"--out must end in .onnx, got {out}")
    with _importing("train", "exporting"):
        from poise_training.run.checkpoint import load
        from poise_training.run.export import export
    saved = load(checkpoint).policy
    if not (saved.candidate.steps or math.isfinite(saved.candidate.selection_mean)):
        raise PolicyError(f"{checkpoint} holds no trained weights yet; --resume trains on")
    out.parent.mkdir(parents=True, exist_ok=True)
    click.echo(f"Wrote {out}, version {export(saved, out).version}.")


@click.command()
@click.option("--out", type=PATH, help="The run's folder. Default: a new one in runs/.")
@click.option("--seed", type=click.IntRange(0), default=0, help="For training and for the episode.")
@click.pass_context
def demo(context: click.Context, out: Path | None, seed: int) -> None:
    """Train on CartPole, serve the policy, and play an episode."""
    with _importing("train", "training"):
        from poise_training import api
    click.secho("Training on CartPole-v1", bold=True)
    result = api.train("CartPole-v1", out, seed=seed)
    click.echo(result.summary())

    command = ["serve", str(result.policy), "--host=127.0.0.1", "--port=0", "--workers=1"]
    with subprocess.Popen(
        [sys.executable, "-m", "poise", *command], stderr=subprocess.PIPE
    ) as server:
        try:
            url = _announced_url(server)
            click.secho(f"\nServing at {url}, and playing an episode through it", bold=True)
            context.invoke(cli.play, url=url, seed=seed, api_key=Options.from_environment().api_key)
        finally:
            server.terminate()
    click.echo(f"\nTo watch it, run `poise serve {result.policy}` and open http://127.0.0.1:8000")


@click.command()
@click.argument("env", required=False)
@click.option("--trials", type=COUNT, default=40, help="Trials in the whole study.")
@click.option("--jobs", type=COUNT, help="Trials at once. Default: one for each usable CPU.")
@click.option("--storage", metavar="URL", help="A database that machines share. Default: a file.")
@click.option("--out", type=PATH, help="The search's folder. Default: runs/tune-ENV.")
@_steps_option
@_preset_option
@_config_option
@_set_option
@json_option
def tune(assignments: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """Search for settings, and write a file for `train --config`.

    Run it again to go on with a search that was interrupted.
    """
    with _importing("train,tune", "tuning"):
        from poise_training.tuning import search
    found = search.tune(**_arguments(assignments, given))
    report(as_json, asdict(found), found.summary())


@click.command("report")
@click.argument("log", type=PATH)
@cli.window_option
@_name_option
@click.option("--plot", type=PATH, metavar="FILE.png", help="Default: report.png, in LOG's folder.")
@json_option
def report_on_log(plot: Path | None, as_json: bool, **given: Any) -> None:
    """Show each version's live returns, and the verdict on the latest trial.

    LOG is the folder given to `serve --decision-log`.
    The exit status is 3 if the candidate is clearly worse.
    """
    if plot and plot.suffix.lower() != ".png":
        raise UsageError(f"--plot writes a PNG, so name it {plot.stem}.png")
    with _importing("train", "a report"):
        from poise.stats import Verdict
        from poise_training.outcomes import plot as plotting
        from poise_training.outcomes.report import report as read

        found = read(**_arguments((), given))
        log = given["log"]
        plot = plot or (log if log.is_dir() else log.parent) / "report.png"
        try:
            plotting.plot(found, plot)
        except OSError as error:  # the log may be mounted read-only
            click.echo(f"No plot, as {plot} cannot be written: {error.strerror}", err=True)
            plot = None
    summary = found.summary() + (f"\nPlot: {plot}" if plot else "")
    report(as_json, found.figures() | {"plot": plot}, summary)
    sys.exit(MISSED if found.verdict == Verdict.WORSE else 0)


@click.command()
@click.argument("policy", type=PATH)
@click.argument("log", type=PATH)
@data_options
@click.option(
    "--min-episodes",
    type=COUNT,
    metavar="N",
    help="That each side needs to promote. Default: 300.",
)
@_name_option
@cli.output_option
@_config_option
@_set_option
@json_option
def improve(assignments: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """Take one step: retrain and start a trial, wait, promote or withdraw.

    POLICY is the served file, which need not exist yet, and LOG the service's --decision-log.
    --data adds tables from before the log. It is safe to run at any time, and to kill.
    """
    given["data"] = list(given["data"]) or None
    with _importing("train", "improving"):
        from poise_training.improving import step

        taken = step.improve(**_arguments(assignments, given))
    report(as_json, taken.figures(), taken.summary())


@contextmanager
def _importing(extra: str, purpose: str) -> Iterator[None]:
    """Collecting garbage among torch's objects would take a fifth of the time, and more at exit."""
    gc.disable()
    try:
        with needing_extra(extra, purpose):
            yield
    finally:
        gc.freeze()
        gc.enable()


def _arguments(assignments: tuple[str, ...], given: dict[str, Any]) -> dict[str, Any]:
    from poise_training.settings import check_names

    arguments: dict[str, Any] = {}
    assigned: set[str] = set()
    for assignment in assignments:
        key, equals, text = map(str.strip, assignment.partition("="))
        key = key.replace("-", "_")
        if not equals:
            raise UsageError(f"--set takes KEY=VALUE, got {assignment!r}")
        check_names([key.partition(".")[0]])
        if key in assigned or given.get(key) is not None:
            raise UsageError(f"{key} is given twice, and takes one value")
        assigned.add(key)
        value = _value(text)
        for name in reversed(key.split(".")):
            value = {name: value}
        arguments = merge(arguments, value)
    numbers = {key: _value(given[key]) for key in ("seed", "steps", "goal") if given.get(key)}
    return arguments | {key: value for key, value in given.items() if value is not None} | numbers


def _value(text: str) -> Any:
    """As in TOML, but text needs no quotes, and Python's True, False and None will do."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return {"True": True, "False": False, "None": "none"}.get(text, text)


def _announced_url(server: "subprocess.Popen[bytes]") -> str:
    line = b""
    for line in server.stderr or ():
        if b'"listening"' in line:
            return str(json.loads(line)["url"])
    raise ServiceError(f"the service did not start: {line.decode().strip()}")
