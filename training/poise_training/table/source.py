"""Which table a user means, and how its columns are to be read."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from poise.errors import needing_extra
from poise.policy.metadata import Metadata
from poise_training.problem import Problem
from poise_training.table.keys import content_keys
from poise_training.table.table import Table


@dataclass(frozen=True)
class Reading:
    data: Any  # a path or a DataFrame, or a list of them
    columns: Mapping[str, str]
    ignore: Sequence[str]
    quiet: bool = False  # the user has been told of its columns

    @property
    def name(self) -> str:
        first = self.listed()[0]
        return Path(first).resolve().stem if isinstance(first, str | PathLike) else "table"

    def table(self, policy: Metadata | None, learns_texts: bool = False) -> Table:
        """In the spaces of a policy, if one is given. It says what it did with each column."""
        with needing_extra("train", "reading a table"):
            from poise_training.table.reading import read
        known = Problem.of(policy) if policy else None
        ignore = [self.ignore] if isinstance(self.ignore, str) else self.ignore
        features = policy.features if policy else None
        table, notes = read(self.listed(), self.columns, ignore, known, features, learns_texts)
        if not self.quiet:
            print(*notes, sep="\n", file=sys.stderr)
        if table.is_one_step:
            table = replace(table, keys=content_keys(table))
        history = policy.history if policy else 0
        return replace(table, problem=replace(table.problem, history=history))

    def listed(self) -> list[Any]:
        return list(self.data) if isinstance(self.data, list | tuple) else [self.data]
