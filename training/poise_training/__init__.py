"""Train a DQN on a Gymnasium environment, and export it as a policy file."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from poise_training.api import train
    from poise_training.improving.step import improve
    from poise_training.outcomes.report import report
    from poise_training.run.history import Progress
    from poise_training.run.result import Interrupted, Result
    from poise_training.table.run import TableResult

__all__ = ["Interrupted", "Progress", "Result", "TableResult", "improve", "report", "train"]

_HOMES = {
    "Interrupted": "poise_training.run.result",
    "Progress": "poise_training.run.history",
    "Result": "poise_training.run.result",
    "TableResult": "poise_training.table.run",
    "improve": "poise_training.improving.step",
    "report": "poise_training.outcomes.report",
    "train": "poise_training.api",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `poise --help` does not wait for torch."""
    if name not in _HOMES:
        raise AttributeError(f"module 'poise_training' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
