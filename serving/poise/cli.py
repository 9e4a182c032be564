"""The `poise` command. Each subcommand imports what it needs when it runs, so help is instant."""

import json
import os
import sys
from contextlib import closing, redirect_stdout
from pathlib import Path
from typing import Any

import click

from poise.errors import PoiseError, UsageError
from poise.service.options import Options, parameters

FAILED, WRONG_USAGE, MISSED, INTERRUPTED = 1, 2, 3, 130


def _keep_stdout_clean(context: click.Context, _option: click.Parameter, as_json: bool) -> bool:
    """An environment may print."""
    context.meta["stdout"] = sys.stdout
    if as_json:
        context.with_resource(redirect_stdout(sys.stderr))
    return as_json


PATH, COUNT = click.Path(path_type=Path), click.IntRange(1)
json_option = click.option(
    "--json", "as_json", is_flag=True, callback=_keep_stdout_clean, help="Print one JSON object."
)
_env_option = click.option(
    "--env", help="An id, module:Id, module:function or a run's config.toml. Default: the policy's."
)
_seed_option = click.option(
    "--seed", type=click.IntRange(0), default=0, help="The first episode's seed; the next add 1."
)
_output_option = click.option("--onnx-output", help="The output to use, of another tool's ONNX.")
_key_option = click.option(
    "--api-key", envvar="POISE_API_KEY", show_envvar=True, help="The service's key."
)


class _Commands(click.Group):
    """Training's commands join through entry points, so that serving never imports them."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        from importlib.metadata import entry_points  # slow, and `serve` can do without

        for each in entry_points(group="poise.commands"):
            self.add_command(each.load(), each.name)
        return super().list_commands(ctx)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.commands:
            self.list_commands(ctx)
        return self.commands.get(cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (PoiseError, OSError) as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(WRONG_USAGE if isinstance(error, UsageError) else FAILED)
        except KeyboardInterrupt:
            ctx.exit(INTERRUPTED)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True}
)
@click.version_option(package_name="poise")
def main() -> None:
    """From a Gymnasium environment to a served DQN policy."""


def report(as_json: bool, figures: dict[str, Any], summary: str) -> None:
    click.echo(
        json.dumps(figures, default=str) if as_json else summary,
        click.get_current_context().meta.get("stdout"),
    )


@main.command(params=parameters())
def serve(**options: Any) -> None:
    """Answer requests for actions over HTTP.

    POLICY (or POISE_POLICY) is a policy file, or a folder of them; changes are followed.
    Without one, the bundled CartPole policy is served.
    """
    if sys.platform == "win32":
        raise PoiseError(
            "`poise serve` needs Linux or macOS; on Windows, run it in the container or in WSL, "
            "or serve the Flask app: waitress-serve --listen=127.0.0.1:8000 --call poise:create_app"
        )
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy would start a thread for each core
    from poise.service.server import launch

    launch.serve(Options(**options))


@main.command()
@click.option(
    "--url",
    default="http://127.0.0.1:8000",
    envvar="POISE_URL",
    show_envvar=True,
    help="The service. ws:// uses its stream.",
)
@_env_option
@click.option("--episodes", type=COUNT, default=1, help="How many to play.")
@_seed_option
@click.option("--record", type=PATH, metavar="FILE.gif", help="Film the episodes.")
@_key_option
@json_option
def play(
    url: str,
    env: str | None,
    episodes: int,
    seed: int,
    record: Path | None,
    api_key: str | None,
    as_json: bool,
) -> None:
    """Play a test episode, asking the service for every action."""
    from poise import episodes as playing
    from poise.client import Client
    from poise.environments import Recipe
    from poise.policy.metadata import Metadata
    from poise.recording import Recording

    if record and record.suffix.lower() != ".gif":
        raise UsageError(f"--record writes a GIF, so name it {record.stem}.gif")
    with Client(url, api_key) as client:
        described = client.describe()
        about, drawing = Metadata.from_fields(described), {"render_mode": "rgb_array"}
        with closing(
            Recipe.from_metadata(about.env, env).make(**drawing if record else {})
        ) as world:
            film = Recording(world) if record else None
            seeds = range(seed, seed + episodes)
            played = playing.play(world, client.act, about, seeds, film.capture if film else None)
    if film and record:
        film.save(record)
    report(as_json, played.figures() | {"version": described["version"]}, played.summary())


@main.command()
@click.argument("policy", type=PATH)
@_env_option
@click.option("--episodes", type=COUNT, default=100, help="How many to play.")
@_seed_option
@click.option("--against", metavar="RIVAL", help="A policy file, a URL, module:function or random.")
@_output_option
@_key_option
@json_option
def evaluate(
    policy: Path,
    env: str | None,
    episodes: int,
    seed: int,
    against: str | None,
    onnx_output: str | None,
    api_key: str | None,
    as_json: bool,
) -> None:
    """Score a policy, or set it against a rival.

    The exit status is 3 if it is clearly worse than the rival.
    """
    from poise import episodes as playing
    from poise.environments import Recipe
    from poise.policy import Policy
    from poise.review.rivals import Comparison, rival

    if against == "" or (against and episodes < 2):
        raise UsageError("--against needs a rival, and at least 2 episodes")
    ours, seeds = Policy.load(policy, onnx_output), range(seed, seed + episodes)
    recipe = Recipe.from_metadata(ours.metadata.env, env)

    def score(act: playing.Act) -> playing.Played:
        with closing(recipe.make()) as world:
            return playing.play(world, act, ours.metadata, seeds)

    outcome: playing.Played | Comparison
    if against:
        with (
            closing(recipe.make()) as world,
            rival(against, world, ours.metadata, seed, api_key, onnx_output) as act,
        ):
            outcome = Comparison(theirs=score(act), ours=score(ours.act))
    else:
        outcome = score(ours.act)
    report(as_json, outcome.figures() | {"version": ours.version}, outcome.summary())
    if isinstance(outcome, Comparison) and outcome.is_lost:
        raise SystemExit(MISSED)


@main.command()
@click.argument("log", type=PATH)
@click.argument("policy", type=PATH)
@click.option("--top", type=COUNT, default=10, help="How many changes to list.")
@click.option("--name", help="Whose decisions to read, if the log has several policies'.")
@_output_option
@json_option
def diff(
    log: Path, policy: Path, top: int, name: str | None, onnx_output: str | None, as_json: bool
) -> None:
    """Show the logged decisions that a policy would change.

    LOG is the folder given to `serve --decision-log`, or one of its files.
    """
    from poise.policy import Policy
    from poise.review.diff import Diff

    found = Diff(Policy.load(policy, onnx_output), top, name).read(log)
    report(as_json, found.figures(), found.summary())
