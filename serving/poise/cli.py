"""The `poise` command. Each subcommand imports what it needs when it runs, so help is instant."""

import json
import os
import sys
from collections import Counter
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from poise.errors import PoiseError, UsageError
from poise.service.options import ONNX_OUTPUT_HELP, Options, parameters

FAILED, WRONG_USAGE, MISSED, UNDECIDED, INTERRUPTED = 1, 2, 3, 4, 130


def _keep_stdout_clean(context: click.Context, _option: click.Parameter, as_json: bool) -> bool:
    """An environment may print."""
    context.meta["stdout"] = sys.stdout
    if as_json:
        context.with_resource(redirect_stdout(sys.stderr))
    return as_json


def _as_roles(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> Any:
    pairs = [each.partition("=") for each in given]
    roles = {role.strip(): name for role, equals, name in pairs if equals}
    if len(roles) != len(given):
        raise click.BadParameter("it takes ROLE=NAME, once for each role")
    return roles


def data_options(command: Any) -> Any:
    for option in reversed(_data_options):
        command = option(command)
    return command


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
output_option = click.option("--onnx-output", help=ONNX_OUTPUT_HELP)
window_option = click.option(
    "--reward-window",
    metavar="DURATION",
    help="How long after an episode's end a log may still get its rewards, such as 0s or 10m. "
    "Default: 7d.",
)
_data_options = (
    click.option("--data", type=PATH, multiple=True, help="Tables of past decisions. Repeatable."),
    click.option(
        "--column",
        "columns",
        multiple=True,
        metavar="ROLE=NAME",
        callback=_as_roles,
        help="The column with a role, such as reward=profit. Repeatable.",
    ),
    click.option("--ignore", multiple=True, metavar="NAME", help="Leave a column out. Repeatable."),
    window_option,
)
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

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if command:
            _refuse_repeats(click.Context(command, ctx, name), rest)
        return name, command, rest

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (PoiseError, OSError) as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(WRONG_USAGE if isinstance(error, UsageError) else FAILED)
        except KeyboardInterrupt:
            ctx.exit(INTERRUPTED)


def _refuse_repeats(context: click.Context, args: list[str]) -> None:
    """click would keep the last value, silently."""
    _, _, given = context.command.make_parser(context).parse_args([*args])
    for option, count in Counter(given).items():
        if count > 1 and isinstance(option, click.Option) and not option.multiple:
            raise UsageError(f"{option.opts[0]} is given {count} times, and takes one value")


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
    from poise.client import Client
    from poise.environments.recording import Recording
    from poise.environments.stored import setup_for
    from poise.policy.metadata import Metadata
    from poise.review.evaluation import Evaluation

    if record and record.suffix.lower() != ".gif":
        raise UsageError(f"--record writes a GIF, so name it {record.stem}.gif")
    film = Recording() if record else None
    with Client(url, api_key) as client:
        described = client.describe()
        about = Metadata.from_fields(described)
        evaluation = Evaluation(about, setup_for(about, env), range(seed, seed + episodes))
        score = evaluation.score(lambda: client.episode().act, film)
    if film and record:
        film.save(record)
    report(as_json, score.figures() | {"version": described["version"]}, score.summary())


@main.command()
@click.argument("policies", metavar="POLICY...", type=PATH, nargs=-1, required=True)
@_env_option
@click.option("--episodes", type=COUNT, default=100, help="How many to play.")
@_seed_option
@click.option("--against", metavar="RIVAL", help="A policy file, a URL, module:function or random.")
@data_options
@output_option
@_key_option
@json_option
def evaluate(
    policies: tuple[Path, ...], data: tuple[Path, ...], as_json: bool, **options: Any
) -> None:
    """Score policies, or set them against a rival, or against the decisions in a table.

    Several play the same episodes, and share one table. With --against or --data, the exit status
    is 3 if any is clearly worse, or else 4 if the evidence cannot tell.
    """
    from poise.review import standings
    from poise.stats import Verdict

    found = standings.evaluate(*policies, data=list(data) or None, **options)
    report(as_json, found.figures(), found.summary())
    verdicts = {row["verdict"] for row in found.rows()} if data or options["against"] else set()
    if Verdict.WORSE in verdicts:
        sys.exit(MISSED)
    if Verdict.UNDECIDED in verdicts:
        sys.exit(UNDECIDED)


@main.command()
@click.argument("policy", type=PATH)
@click.option("--out", type=PATH, help="Where to write it. Default: in its place.")
def seal(policy: Path, out: Path | None) -> None:
    """Give a new checksum to a policy file that you have changed on purpose."""
    from poise.policy.resealing import reseal

    click.echo(f"Sealed {out or policy}, as version {reseal(policy, out or policy).version}.")


@main.command()
@click.argument("log", type=PATH)
@click.argument("policy", type=PATH)
@click.option("--top", type=COUNT, default=10, help="How many changes to list.")
@click.option("--name", help="Whose decisions to read, if the log has several policies'.")
@output_option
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


@main.command()
@click.argument("log", type=PATH)
@click.option("--group", multiple=True, metavar="ID", help="Its whole episodes. Repeatable.")
@click.option("--episode", multiple=True, metavar="ID", help="All of its lines. Repeatable.")
@click.option("--decision", multiple=True, metavar="ID", help="That one alone. Repeatable.")
@json_option
def forget(log: Path, as_json: bool, **ids: tuple[str, ...]) -> None:
    """Erase decisions and their outcomes from a decision log.

    LOG is the folder given to `serve --decision-log`. The service may be running. If this is
    interrupted, run it again.
    """
    from poise.service.log import forget

    erased = forget.forget(log, forget.Subjects(ids["group"], ids["episode"], ids["decision"]))
    report(as_json, erased.figures(), erased.summary())
