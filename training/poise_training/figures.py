"""What all plots share."""

from pathlib import Path
from typing import Any

from poise.files import replacing

BLUE, ORANGE, GREY = "#2563eb", "#ea580c", "#6b7280"


def new(title: str, height: float) -> Any:
    from matplotlib.figure import Figure  # slow to import, so a policy is written first

    figure = Figure((11, height))
    figure.subplots_adjust(0.07, 0.08, 0.94, 0.88, wspace=0.3, hspace=0.38)
    figure.suptitle(title, fontweight="bold", parse_math=False)
    return figure


def save(figure: Any, path: Path) -> None:
    with replacing(path) as file:
        figure.savefig(file, format="png", dpi=100)
