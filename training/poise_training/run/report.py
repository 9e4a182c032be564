"""Show a run: a progress bar and TensorBoard while it goes, a table and a plot afterwards."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from poise.errors import needing_extra
from poise.files import replacing
from poise_training.run.history import History, Progress

Watcher = Callable[[Progress], object]

BLUE, ORANGE, GREY = "#2563eb", "#ea580c", "#6b7280"


@contextmanager
def progress_bar(start: int, total: int) -> Iterator[Watcher]:
    figures: dict[str, float] = {}
    with tqdm(initial=start, total=total, unit=" steps", unit_scale=True, mininterval=0.3) as bar:

        def show(now: Progress) -> None:
            latest = {"return": now.recent_return, "greedy": now.evaluation, "ε": now.epsilon}
            figures.update({name: value for name, value in latest.items() if value is not None})
            bar.set_postfix(figures, refresh=False)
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


def write_episodes(history: History, path: Path) -> None:
    rows = history.episodes.rows()
    with replacing(path) as file:
        np.savetxt(
            file,
            np.column_stack([np.arange(len(rows)) + 1, rows]),
            fmt="%d,%d,%.10g,%d,%.4g",
            header=",".join(["episode", *history.episodes.columns]),
            comments="",
        )


def plot(history: History, title: str, random_return: float, path: Path) -> None:
    figure = _figure(title, height=6.5)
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
    _save(figure, path)


def plot_table(history: History, logged_return: float | None, path: Path) -> None:
    figure = _figure("Training on a table", height=3.8)
    figure.subplots_adjust(bottom=0.14, top=0.8)
    held_out, *learning = figure.subplots(1, 3)
    _draw_evaluations(held_out, history, "A rough held-out estimate", "the log", logged_return)
    _draw_learning(learning, history)
    _save(figure, path)


def _figure(title: str, height: float) -> Any:
    from matplotlib.figure import Figure  # slow to import, so the policy is written first

    figure = Figure((11, height))
    figure.subplots_adjust(0.07, 0.08, 0.94, 0.88, wspace=0.3, hspace=0.38)
    figure.suptitle(title, fontweight="bold", parse_math=False)
    return figure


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


def _save(figure: Any, path: Path) -> None:
    with replacing(path) as file:
        figure.savefig(file, format="png", dpi=100)
