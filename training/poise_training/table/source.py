"""Which table a user means, and how its columns are to be read."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from poise.errors import needing_extra
from poise.policy.metadata import Metadata
from poise_training.durations import USUAL_WINDOW, Duration, seconds_in
from poise_training.table.table import Table


@dataclass(frozen=True)
class Reading:
    data: Any  # a path or a DataFrame, or a list of them
    columns: Mapping[str, str]
    ignore: Sequence[str]
    reward_window: Duration = USUAL_WINDOW  # for a decision log
    quiet: bool = False  # the user has been told of its columns

    def __post_init__(self) -> None:
        seconds_in(self.reward_window, "--reward-window")

    @property
    def name(self) -> str:
        first = self.listed()[0]
        return Path(first).resolve().stem if isinstance(first, str | PathLike) else "table"

    def table(self, policy: Metadata | None, learns_texts: bool = False) -> Table:
        """In the spaces of a policy, if one is given. It says what it did with each column."""
        with needing_extra("train", "reading a table"):
            from poise_training.table.reading import read
        ignore = [self.ignore] if isinstance(self.ignore, str) else self.ignore
        sources = self.listed()
        table, notes = read(sources, self.columns, ignore, policy, learns_texts, self.reward_window)
        if not self.quiet:
            print(*notes, sep="\n", file=sys.stderr)
        history = policy.history if policy else 0
        return replace(table, problem=replace(table.problem, history=history))

    def listed(self) -> list[Any]:
        return list(self.data) if isinstance(self.data, list | tuple) else [self.data]
