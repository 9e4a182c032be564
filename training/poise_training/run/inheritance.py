"""What a run takes over from a checkpoint, by `--from` or by `--resume`."""

from pathlib import Path
from typing import Any, TypeVar

from poise.errors import UsageError
from poise.files import merge
from poise_training.run.checkpoint import Checkpoint
from poise_training.settings import MACHINE, MEANING, NETWORK, Settings

Kind = TypeVar("Kind", bound=Settings)

FREE_ON_RESUME = MACHINE | {"steps", "goal"}


def inherited(earlier: Checkpoint | None) -> dict[str, Any] | None:
    """The settings that a run passes on to one that starts from it."""
    if earlier is None:
        return None
    run = earlier.run
    if run.outset.baseline is None:  # a table's suit nothing else
        return run.settings.model_dump(include=NETWORK | MEANING)
    return run.settings.model_dump(exclude=MACHINE) | dict.fromkeys(run.outset.fitted)


def check_same_network(earlier: Checkpoint, settings: Settings) -> None:
    for name in sorted(NETWORK):
        if (needed := getattr(earlier.run.settings, name)) != getattr(settings, name):
            raise UsageError(f"the checkpoint's weights need {name} = {needed}")


def settings_to_resume(before: Kind, chosen: dict[str, Any], place: Path) -> Kind:
    asked = Settings.parse(merge(before.model_dump(), chosen))
    for name, old in before:
        if (new := getattr(asked, name)) not in (old, None) and name not in FREE_ON_RESUME:
            raise UsageError(
                f"--resume cannot change {name} from {old!r} to {new!r}; "
                f"use --from {place / 'checkpoint.pt'} to train on with other settings"
            )
    return before.but(**{name: getattr(asked, name) for name in FREE_ON_RESUME})
