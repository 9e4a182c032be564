"""The checkpoint file: the best policy so far, and all that the run needs to go on."""

import os
import pickle
from pathlib import Path
from typing import Any, NamedTuple

import torch

from poise.errors import PolicyError
from poise.files import replacing
from poise.policy.metadata import Metadata
from poise_training.run import migration
from poise_training.run.export import Exportable
from poise_training.run.judge import Candidate
from poise_training.run.result import Baseline
from poise_training.settings import Fitted

FORMAT = 2


class Outset(NamedTuple):
    """What was found before the run began."""

    baseline: Baseline | None  # a table has no random play
    fitted: list[str]  # the settings that were left open


class Snapshot(NamedTuple):
    """A run between two rounds."""

    settings: Fitted
    outset: Outset
    seconds: float
    trainer: dict[str, Any]


class Checkpoint(NamedTuple):
    policy: Exportable
    run: Snapshot


def save(path: Path, checkpoint: Checkpoint) -> None:
    policy, run = checkpoint
    content = {
        "format": FORMAT,
        "policy": {
            **policy.candidate._asdict(),
            "metadata": policy.metadata.to_json(),
            "states": torch.from_numpy(policy.states),
        },
        "run": {
            "settings": run.settings.model_dump(),
            "baseline": run.outset.baseline and run.outset.baseline._asdict(),
            "fitted": run.outset.fitted,
            "seconds": run.seconds,
            "trainer": run.trainer,
        },
    }
    with replacing(path) as file:
        try:
            torch.save(content, file)
        except RuntimeError as error:  # how torch reports a write that failed
            raise error.__context__ or error from None


def load(path: Path) -> Checkpoint:
    """From a checkpoint, or from a run's folder."""
    content = _read(path / "checkpoint.pt" if path.is_dir() else path)
    if content["format"] == 1:
        content = migration.from_format_1(content)
    policy, run = content["policy"], content["run"]
    candidate = Candidate(policy["weights"], policy["steps"], policy["selection_mean"])
    outset = Outset(run["baseline"] and Baseline(**run["baseline"]), run["fitted"])
    return Checkpoint(
        Exportable(candidate, Metadata.from_json(policy["metadata"]), policy["states"].numpy()),
        Snapshot(Fitted.parse(run["settings"]), outset, run["seconds"], run["trainer"]),
    )


def _read(path: Path) -> dict[str, Any]:
    problem = "it is cut short, or not a Poise checkpoint"
    try:
        with path.open("rb"):  # names a missing file better than torch does
            # Windows cannot replace a file that is mapped.
            content = torch.load(path, "cpu", weights_only=True, mmap=os.name == "posix")
        if isinstance(content, dict) and {"format", "policy", "run"} <= content.keys():
            if content["format"] <= FORMAT:
                return content
            problem = f"it has format {content['format']}; upgrade Poise to read that"
    except (FileNotFoundError, PermissionError) as error:
        problem = str(error.strerror)
    except (OSError, RuntimeError, pickle.UnpicklingError):
        pass
    raise PolicyError(f"cannot load the checkpoint {path}: {problem}")
