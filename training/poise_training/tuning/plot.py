"""A picture of a search: its scores in order, and against each setting."""

import io
import json
import math

import numpy as np
from matplotlib.figure import Figure
from optuna.trial import FrozenTrial

from poise_training.figures import BLUE, GREY, ORANGE
from poise_training.tuning.space import Ranges


def plot(trials: list[FrozenTrial], title: str, searched: Ranges) -> bytes:
    """As a PNG."""
    rows = math.ceil((len(searched) + 1) / 4)
    figure = Figure((13, 2.9 * rows + 0.4), layout="constrained")
    figure.suptitle(title, fontweight="bold", parse_math=False)
    in_order, *others = figure.subplots(rows, 4, sharey=True).flat
    for axes, (name, values) in zip(others, searched.items(), strict=False):
        axes.set_xlabel(name)
        axes.margins(x=0.15)
        if isinstance(values, list):
            axes.xaxis.update_units([json.dumps(value) for value in values])
        elif values.get("log"):
            axes.set(xscale="log", xlim=(values["low"] / 1.2, values["high"] * 1.2))
            ticks = np.geomspace(values["low"], values["high"], 4)
            axes.set_xticks(ticks, [f"{tick:.3g}" for tick in ticks])
            axes.minorticks_off()
    for state, colour in (("PRUNED", GREY), ("COMPLETE", BLUE)):
        group = [t for t in trials if t.state.name == state and t.value is not None]
        numbers, scores = [t.number for t in group], [t.values[0] for t in group]
        in_order.plot(numbers, scores, ".", color=colour, label=state.lower())
        for axes, name in zip(others, searched, strict=False):
            if drawn := [t for t in group if name in t.params]:
                axes.plot(
                    [t.params[name] for t in drawn], [t.value for t in drawn], ".", color=colour
                )
    in_order.step(numbers, np.maximum.accumulate(scores), where="post", color=ORANGE, label="best")
    in_order.set(xlabel="trial", ylabel="score")
    in_order.legend(frameon=False)
    for axes in others[len(searched) :]:
        axes.set_visible(False)
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=100)
    return picture.getvalue()
