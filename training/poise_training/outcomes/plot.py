"""A report as a picture."""

from pathlib import Path
from typing import Any

import numpy as np

from poise_training import figures
from poise_training.figures import BLUE, GREY
from poise_training.outcomes.report import Report, Version
from poise_training.outcomes.standing import Standing, name_of

_MOST_VERSIONS = 12


def plot(report: Report, path: Path) -> None:
    figure = figures.new(f"Live returns of {report.policy}", height=4.2)
    figure.subplots_adjust(left=0.12, bottom=0.14, top=0.8)
    by_version, trial = figure.subplots(1, 2)
    _draw_versions(by_version, report.versions[-_MOST_VERSIONS:])
    _draw_trial(trial, report.standing)
    figures.save(figure, path)


def _draw_versions(axes: Any, versions: list[Version]) -> None:
    for row, each in enumerate(versions):
        returns = each.returns
        if returns.interval:
            axes.hlines(row, *returns.interval, color=BLUE)
        if returns.mean is not None:
            axes.plot(returns.mean, row, "o", color=BLUE if returns.interval else GREY)
    names = [name_of(each.version) for each in versions]
    axes.set_yticks(range(len(names)), names, parse_math=False)
    axes.set(title="Each version, the latest lowest", xlabel="mean return, with its 95% interval")
    axes.set_ylim(len(names), -1)


def _draw_trial(axes: Any, standing: Standing | None) -> None:
    if standing is None or standing.gain.interval is None:
        axes.set_axis_off()
        words = "The trial has no interval yet" if standing else "There has been no trial"
        axes.text(0.5, 0.5, words, color=GREY, ha="center")
        return
    looks = [(look.count, look.mean, *look.interval) for look in standing.looks() if look.interval]
    episodes, means, lows, highs = np.array(looks, float).T
    axes.axhline(0, color=GREY, linestyle="--")
    axes.fill_between(episodes, lows, highs, color=BLUE, alpha=0.2, linewidth=0)
    axes.plot(episodes, means, "-o", color=BLUE, markevery=[-1])
    reach = 4 * (highs[-1] - lows[-1]) + abs(means[-1])  # the first looks can be vast
    axes.set_ylim(max(min(0, *lows), -reach), min(max(0, *highs), reach))
    axes.set(title=f"The candidate is {standing.verdict}", xlabel="episodes", ylabel="its gain")
