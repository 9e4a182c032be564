"""A run's result and curves, as files in its folder."""

import json
from dataclasses import asdict
from pathlib import Path

import numpy as np

from poise.files import replacing
from poise.policy.spaces import Array
from poise_training.run.history import History
from poise_training.run.result import Written

RESULT = "result.json"


def write_result(result: Written, folder: Path) -> None:
    with replacing(folder / RESULT) as file:
        file.write(json.dumps(asdict(result), default=str, indent=2).encode())


def write_curves(history: History, folder: Path) -> None:
    for name, curve in (("evaluations", history.evaluations), ("learning", history.learning)):
        _write_csv(curve.columns, curve.rows(), "%.12g", folder / f"{name}.csv")


def write_episodes(history: History, path: Path) -> None:
    rows = history.episodes.rows()
    numbered = np.column_stack([np.arange(len(rows)) + 1, rows])
    _write_csv(("episode", *history.episodes.columns), numbered, "%d,%d,%.10g,%d,%.4g", path)


def _write_csv(columns: tuple[str, ...], rows: Array, form: str, path: Path) -> None:
    with replacing(path) as file:
        np.savetxt(file, rows, form, delimiter=",", header=",".join(columns), comments="")
