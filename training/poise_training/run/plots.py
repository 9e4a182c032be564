"""A run's `training.png`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from poise_training import figures
from poise_training.figures import BLUE, GREY, ORANGE
from poise_training.run.history import History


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
    epsilon.plot(numbers[thin], history.episodes["epsilon"][thin], ".", color=ORANGE, markersize=1)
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
