"""The service's options. Each is a flag of `poise serve`, and a `POISE_*` variable."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import click

from poise.errors import UsageError, did_you_mean

MIB = 1 << 20
ONNX_OUTPUT_HELP = "The output to use, of another tool's ONNX: NAME, action=NAME or q_values=NAME."
_COUNT, _PATH = click.IntRange(1), click.Path(path_type=Path)


def share(value: Any) -> float:
    """click names the type after this, and shows its error."""
    with suppress(TypeError, ValueError):
        if 0 <= float(value) <= 1:
            return float(value)
    raise click.BadParameter(f"a share is from 0 to 1, such as 0.1 for a tenth; got {value!r}")


def _option(default: Any, help: str, type: Any = _COUNT, **more: Any) -> Any:
    return field(default=default, metadata={"help": help, "type": type, **more})


@dataclass(frozen=True)
class Options:
    policy: Path | None = None
    host: str = _option("127.0.0.1", "The address to listen on.", str)
    port: int = _option(8000, "The port. PORT sets it too.", click.IntRange(0, 65535))
    workers: int | None = _option(None, "Processes. By default, one for each usable CPU.")
    api_key: str | None = _option(None, "Require this bearer token. Prefer the variable.", str)
    allow_origin: tuple[str, ...] = _option(
        (), "Let pages from this origin, or *, call the service.", str, multiple=True
    )
    onnx_output: str | None = _option(None, ONNX_OUTPUT_HELP, str)
    access_log: bool = _option(False, "Log every request.", bool, is_flag=True)
    decision_log: Path | None = _option(None, "Log every decision to this folder.", _PATH)
    decision_log_bytes: int = _option(1024 * MIB, "The most that the decision log keeps.")
    explore: float = _option(0.0, "The share of decisions that are random.", share)
    candidate_share: float = _option(0.1, "The share of episodes that a candidate gets.", share)
    max_json_bytes: int = _option(4 * MIB, "The largest JSON body.")
    max_tensor_bytes: int = _option(16 * MIB, "The largest body with binary tensors.")
    max_header_bytes: int = _option(32768, "The largest request line and headers.")
    max_batch: int = _option(10_000, "The most states, or outcomes, in a request.")
    max_q_values: int = _option(1_000_000, "The most Q-values in a reply: states times actions.")
    request_timeout: int = _option(30, "Seconds for a client to send a request or take a reply.")
    keep_alive: int = _option(75, "Seconds for which an idle connection stays open.")

    @classmethod
    def from_environment(cls, **chosen: Any) -> "Options":
        command = click.Command(None, params=parameters())
        known = {str(parameter.name): parameter for parameter in command.params}
        try:
            values = (context := command.make_context("poise", [])).params
            for name, value in chosen.items():
                if name not in known:
                    raise UsageError(f"there is no option {name!r}{did_you_mean(name, known)}")
                listed = [value] if known[name].multiple and isinstance(value, str) else value
                values[name] = known[name].type_cast_value(context, listed)
        except click.ClickException as error:
            raise UsageError(error.format_message()) from None
        return cls(**values)

    def __post_init__(self) -> None:
        if self.policy is None and os.environ.get("POISE_POLICY") == "":
            raise UsageError("POISE_POLICY is empty; name a policy, or unset it")

    @property
    def key(self) -> bytes | None:
        """A secret that failed to arrive must not leave the service open."""
        key = os.environ.get("POISE_API_KEY") if self.api_key is None else self.api_key
        if key is not None and not key.strip():
            raise UsageError("the API key is empty; set POISE_API_KEY to a secret, or unset it")
        return None if key is None else key.strip().encode()

    @property
    def origins(self) -> set[str]:
        listed = " ".join(self.allow_origin).replace(",", " ").lower().split()
        if wrong := [
            origin for origin in listed if not re.fullmatch(r"\*|[\w+.-]+://[^/]+/?", origin)
        ]:
            raise UsageError(f"an origin looks like https://example.com, got {wrong[0]!r}")
        return {origin.rstrip("/") for origin in listed}


class _Port(click.Option):
    def resolve_envvar_value(self, ctx: click.Context) -> str | None:
        """Kubernetes sets POISE_PORT to a URL, if there is a Service named poise."""
        value = super().resolve_envvar_value(ctx)
        return os.environ.get("PORT") if value and value.startswith("tcp://") else value


def _if_present() -> str | None:
    """The image has a usual place for a policy, but need not have one there."""
    place = os.environ.get("POISE_POLICY_IF_PRESENT")
    return place if place and os.path.lexists(place) else None


def parameters() -> list[click.Parameter]:
    made: list[click.Parameter] = [
        click.Argument(["policy"], False, type=_PATH, default=_if_present, envvar="POISE_POLICY")
    ]
    for each in fields(Options)[1:]:
        flag, variable = "--" + each.name.replace("_", "-"), f"POISE_{each.name.upper()}"
        kind, names = (
            (_Port, [variable, "PORT"]) if each.name == "port" else (click.Option, variable)
        )
        shown: dict[str, Any] = {"show_default": True, "show_envvar": True}
        made.append(kind([flag], default=each.default, envvar=names, **shown, **each.metadata))
    return made
