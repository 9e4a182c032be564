"""Show a run while it goes: a progress bar, and TensorBoard."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tqdm import tqdm

from poise.errors import needing_extra
from poise_training.run.history import Progress

Watcher = Callable[[Progress], object]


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
