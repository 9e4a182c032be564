"""Choose among the seeds' policies, on episodes that the reported score does not come from."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from poise.environments.episodes import Played
from poise.policy import Policy
from poise_training.run import process
from poise_training.run.checkpoint import Checkpoint
from poise_training.run.judge import play_alike
from poise_training.run.result import Result
from poise_training.settings import Settings
from poise_training.simulator.probe import Simulator
from poise_training.simulator.scorer import Scorer
from poise_training.table.estimate import Estimator
from poise_training.table.facts import ONE_IN, facts_of
from poise_training.table.run import TableResult, with_finding
from poise_training.table.source import Reading
from poise_training.table.split import Split


class Entrant(NamedTuple):
    seed: int
    saved: Checkpoint
    result: Any

    @property
    def policy(self) -> Policy:
        return Policy.load(self.result.policy)


class Jury(Protocol):
    @property
    def result_type(self) -> type[Result | TableResult]: ...

    def choose(self, entrants: list[Entrant]) -> Entrant: ...


@dataclass(frozen=True)
class PlayOff:
    """All play the same new episodes. The winner's own report then has still decided nothing."""

    simulator_for: Callable[[Settings, Checkpoint], Simulator]
    unused_seed: int
    result_type = Result

    def choose(self, entrants: list[Entrant]) -> Entrant:
        returns = play_alike([partial(self._play, entrant) for entrant in entrants])
        shared = min(map(len, returns))
        means = [each[:shared].mean() for each in returns]
        return entrants[means.index(max(means))]

    def _play(self, entrant: Entrant, horizon: int | None) -> Played:
        """Each seed has a simulator of its own, as it may have found other texts in the states."""
        settings = entrant.saved.run.settings
        simulator = self.simulator_for(settings, entrant.saved)
        with closing(Scorer(simulator, settings.but(seed=self.unused_seed))) as scorer:
            return scorer.play_off(entrant.policy.run, horizon)


@dataclass(frozen=True)
class Halves:
    """A table has no new episodes, so half of the held-out ones choose, and the others report."""

    reading: Reading
    result_type = TableResult

    def choose(self, entrants: list[Entrant]) -> Entrant:
        policy, run = entrants[0].saved
        table = self.reading.table(policy.metadata)
        with process.torch_threads(table.problem, run.settings):
            reporting = Estimator(Split.of(table, 2 * ONE_IN))
            is_choosing = table.keys % np.uint64(2 * ONE_IN) == ONE_IN
            choosing = Estimator(Split.of(table).scoring(is_choosing))

            def promise(entrant: Entrant) -> tuple[bool, float]:
                if not choosing.can_score:
                    return False, 0
                gains = choosing.bootstrapped(entrant.policy.run)
                return not entrant.result.keeps_to_log, gains.mean()

            winner = max(entrants, key=promise)
            found = reporting.finding(winner.policy.run)
        data = found.figures() | facts_of(table, 2 * ONE_IN)
        policy = winner.saved.policy
        saved = winner.saved._replace(
            policy=policy._replace(metadata=replace(policy.metadata, data=data))
        )
        return Entrant(winner.seed, saved, with_finding(winner.result, found))
