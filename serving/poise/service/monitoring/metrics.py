"""What is counted. Each row's key is its kind, then a policy's name or a route's, then details."""

import time
from array import array
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from itertools import repeat

import numpy as np

from poise.policy import Decisions
from poise.policy.spaces import Array
from poise.service.monitoring.tally import Key, Tally
from poise.service.policies.registry import Registry
from poise.service.policies.served import Served

SECONDS = (5e-5, 1e-4, 2.5e-4, 5e-4, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5)
BLOCK = 32  # actions or features to a row
PRESENT = ("serving", "stale", "recent")  # kinds that say how things stand, and count nothing
_OF_NO_POLICY = ("requests", "dropped")


class Metrics:
    def __init__(self, tally: Tally) -> None:
        self.tally = tally
        self._row = tally.row
        self._shown: set[Key] = set()

    def open(self) -> None:
        self.tally.open()
        self.tally.drop(lambda key: key[0] in PRESENT)  # a dead worker's
        self._shown = set()

    def count_request(self, route: str, status: int, seconds: float) -> None:
        row = self._row(("requests", route, status), len(SECONDS) + 2)  # buckets, then the sum
        row[bisect_left(SECONDS, seconds)] += 1
        row[-1] += seconds

    def count_actions(self, served: Served, made: Decisions) -> None:
        """An action of several parts counts once in each branch, so that the series stay few."""
        name = served.name
        actions = served.policy.actions
        if served.policy.form.is_discrete:
            for action, count in _counted(made.actions):
                self._count_at("actions", name, action, count)
        elif actions and made.choices is not None:
            row = self._row(("choices", name, actions.width), actions.width)  # levels may change
            for column, count in _counted(made.choices + actions.offsets):
                row[column] += count
        else:
            self._row(("unlisted", name), 1)[0] += len(made.actions)

    def count_unfamiliar(self, name: str, counts: dict[int, int]) -> None:
        for column, count in counts.items():
            self._count_at("unfamiliar", name, column, count)

    def count_made_up(self, name: str, decisions: int) -> None:
        self._row(("made_up", name), 1)[0] += decisions

    def count_side(self, name: str, side: str, decisions: int) -> None:
        self._row(("sides", name, side), 1)[0] += decisions

    def count_rewards(self, by_policy: Mapping[str, int]) -> None:
        for name, count in by_policy.items():
            self._row(("rewards", name), 1)[0] += count

    def count_dropped(self, lines: int) -> None:
        self._row(("dropped", ""), 1)[0] += lines

    def show_policies(self, registry: Registry, refused_now: list[str]) -> None:
        facts: set[Key] = {("stale", name) for name in registry.refused}
        facts |= {("serving", each.name, each.policy.version) for each in registry.answering()}
        if facts != self._shown:
            self._show(facts)
        for name in refused_now:
            self._row(("failures", name), 1)[0] += 1
        self.show_recent(registry)

    def show_recent(self, registry: Registry) -> None:
        for name, served in registry.served.items():
            if moments := served.familiarity.news():
                numbers = array("d", [time.time(), *moments])
                self._row(("recent", name, len(numbers)), len(numbers))[:] = numbers

    def _show(self, facts: set[Key]) -> None:
        names = {key[1] for key in facts}
        ended = self._shown - facts
        self.tally.drop(
            lambda key: key in ended or not (key[0] in _OF_NO_POLICY or key[1] in names)
        )
        for key in facts - self._shown:
            self._row(key, 1)[0] = 1
        self._shown = facts

    def _count_at(self, kind: str, name: str, index: int, count: int) -> None:
        self._row((kind, name, index // BLOCK), BLOCK)[index % BLOCK] += count


def _counted(batch: Array) -> Iterable[tuple[int, int]]:
    """Each number in it, and how often it occurs. None occurs twice in a row of the batch."""
    if batch.size == 1:
        return ((batch.item(), 1),)
    if len(batch) == 1:
        return zip(batch.ravel().tolist(), repeat(1))
    values, counts = np.unique(batch, return_counts=True)
    return zip(values.tolist(), counts.tolist(), strict=True)
