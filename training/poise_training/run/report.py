"""Show a run: a progress bar and TensorBoard while it goes, files and a plot afterwards."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from poise.errors import needing_extra
from poise.files import replacing
from poise.policy.spaces import Array
from poise_training import figures
from poise_training.figures import BLUE, GREY, ORANGE
from poise_training.run.history import History, Progress
from poise_training.run.result import Written

Watcher = Callable[[Progress], object]

RESULT = "result.json"


def goes_on(watchers: list[Watcher], now: Progress) -> bool:
    """Every watcher is told, and any may say False."""
    answers = [watcher(now) for watcher in watchers]
    return not any(answer is False for answer in answers)


def steps_bar(start: int, total: int, shown: bool = True) -> "tqdm[Any]":
    return tqdm(
        initial=start,
        total=total,
        unit=" steps",
        unit_scale=True,
        mininterval=0.3,
        disable=not shown,
    )


@contextmanager
def progress_bar(start: int, total: int) -> Iterator[Watcher]:
    shown: dict[str, float] = {}
    with steps_bar(start, total) as bar:

        def show(now: Progress) -> None:
            latest = {"return": now.recent_return, "greedy": now.evaluation, "ε": now.epsilon}
            shown.update({name: value for name, value in latest.items() if value is not None})
            bar.set_postfix(shown, refresh=False)
            bar.update(min(now.steps, total) - bar.n)

        yield show


@contextmanager
def tensorboard(folder: Path, start: int) -> Iterator[Watcher]:
    with needing_extra("tensorboard", "TensorBoard"):
        from torch.utils.tensorboard import SummaryWriter

    def log(now: Progress) -> None:
        for name, value in asdict(now).items():
            if name != "steps" and value is not None:
                writer.add_scalar(name, value, now.steps)

    with SummaryWriter(folder, purge_step=start + 1) as writer:
        yield log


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


def plot(history: History, title: str, random_return: float, path: Path) -> None:
    figure = figures.new(title, height=6.5)
    (episodes, greedy), learning = figure.subplots(2, 2)

    returns, numbers = history.episodes["return"], np.arange(len(history.episodes)) + 1
    window, thin = max(1, len(returns) // 30), slice(None, None, 1 + len(returns) // 5000)
    sums = np.concatenate([[0], returns.cumsum()])
    episodes.plot(numbers[thin], returns[thin], ".", color=BLUE, alpha=0.25, markersize=3)
    episodes.plot(
        numbers[window - 1 :][thin], (sums[window:] - sums[:-window])[thin] / window, color=BLUE
    )
    episodes.set(title="Training episodes", xlabel="episode")
    episodes.set_ylabel("return", color=BLUE)
    epsilon = episodes.twinx()
    epsilon.plot(numbers[thin], history.episodes["epsilon"][thin], color=ORANGE)
    epsilon.set_ylim(0, 1.05)
    epsilon.set_ylabel("ε", color=ORANGE)

    _draw_evaluations(greedy, history, "Greedy evaluation", "random policy", random_return)
    _draw_learning(learning, history)
    figures.save(figure, path)


def plot_table(history: History, logged_return: float | None, path: Path) -> None:
    figure = figures.new("Training on a table", height=3.8)
    figure.subplots_adjust(bottom=0.14, top=0.8)
    held_out, *learning = figure.subplots(1, 3)
    _draw_evaluations(held_out, history, "A rough held-out estimate", "the log", logged_return)
    _draw_learning(learning, history)
    figures.save(figure, path)


def plot_seeds(folders: Mapping[int, Path], chosen: int, path: Path) -> None:
    figure = figures.new("Evaluations, by seed", height=5)
    axes = figure.subplots()
    for seed, folder in folders.items():
        lines = (folder / "evaluations.csv").read_text().splitlines()[1:]
        steps, returns = np.array([line.split(",") for line in lines], float).reshape(-1, 2).T
        label, width = (f"{seed}, chosen", 3) if seed == chosen else (str(seed), 1)
        axes.plot(steps, returns, ".-", label=label, linewidth=width)
    axes.set(xlabel="steps", ylabel="mean return")
    axes.legend(frameon=False)
    figures.save(figure, path)


def _write_csv(columns: tuple[str, ...], rows: Array, form: str, path: Path) -> None:
    with replacing(path) as file:
        np.savetxt(file, rows, form, delimiter=",", header=",".join(columns), comments="")


def _draw_evaluations(
    axes: Any, history: History, title: str, rival: str, mean: float | None
) -> None:
    axes.plot(history.evaluations["steps"], history.evaluations["return"], ".-", color=BLUE)
    axes.set(title=title, xlabel="steps", ylabel="mean return")
    if mean is not None:
        axes.axhline(mean, color=GREY, linestyle="--", label=rival)
        axes.legend(frameon=False)


def _draw_learning(panels: Any, history: History) -> None:
    for axes, column, name in zip(
        panels, ("loss", "mean_q"), ("Loss", "Mean Q-value"), strict=True
    ):
        axes.plot(history.learning["steps"], history.learning[column], color=BLUE)
        axes.set(title=name, xlabel="steps")
