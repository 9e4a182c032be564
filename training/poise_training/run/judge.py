"""The one owner of when a run stops, and of which weights it exports.

The best of a noisy series is partly the luckiest, so each decision has episodes of its own.
Evaluations nominate finalists, which play off on other seeds. A goal is confirmed on new ones. The
reported score comes from episodes that decided nothing.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

from poise.environments.episodes import Played
from poise.policy.spaces import Array
from poise.stats import margin
from poise_training.agent.network import Weights
from poise_training.problem import Values
from poise_training.settings import Settings
from poise_training.state import Stateful

_FINALISTS = 3
_EVALUATING = 0.1  # steps, for each step of training
_CONFIRMING_MARGINS = 1.5  # about three standard errors, as a run tries many times


class Report(NamedTuple):
    played: Played
    extremes: Array | None  # rows that hold each feature's lowest and highest value


class Scoring(Protocol):
    def select(self, values: Values, budget: float) -> Played: ...

    def play_off(self, values: Values, horizon: int | None = None) -> Played: ...

    def confirm(self, values: Values, steps: int, goal: float) -> Played | None: ...

    def report(self, values: Values) -> Report: ...


class Candidate(NamedTuple):
    weights: Weights
    steps: int
    selection_mean: float = -math.inf


class Conclusion(NamedTuple):
    winner: Candidate
    report: Report
    goal_met: bool | None


class Judge(Stateful):
    saved = ("due", "every", "streak", "goal_met")

    def __init__(
        self, scoring: Scoring, runner: Callable[[Weights], Values], settings: Settings
    ) -> None:
        """`runner` runs weights as they would be served."""
        self.scoring = scoring
        self.runner = runner
        self.settings = settings
        self.every = settings.eval_every or max(1, settings.steps // 20)
        self.due = self.every
        self.streak = 0  # training episodes in a row over the goal
        self.goal_met = False  # the run stops, and nothing later takes that back
        self.finalists: list[Candidate] = []  # the best first
        self.incumbent: Candidate | None = None  # the weights that the run started from
        self.exported: Candidate | None = None  # by an earlier attempt, which may have got further

    def admit_incumbent(self, weights: Weights) -> None:
        played = self.scoring.select(self.runner(weights), self.every * _EVALUATING)
        self.incumbent = Candidate(weights, 0, played.mean)

    def note_episode(self, total: float) -> None:
        goal, needed = self.settings.goal, self.settings.goal_streak
        if goal is not None and needed:
            self.streak = self.streak + 1 if total > goal else 0
            self.goal_met |= self.streak >= needed

    def evaluate(self, weights: Weights, steps: int) -> float:
        values = self.runner(weights)
        played = self.scoring.select(values, self.every * _EVALUATING)
        entrants = [Candidate(weights, steps, played.mean), *self.finalists]
        self.finalists = sorted(entrants, key=lambda each: -each.selection_mean)[:_FINALISTS]

        spent, goal = played.steps, self.settings.goal
        if goal is not None and not self.settings.goal_streak and played.mean >= goal:
            confirming = self.scoring.confirm(values, steps, goal)
            if confirming:
                self.goal_met = _clearly_reaches(confirming, goal, _CONFIRMING_MARGINS)
                spent += confirming.steps
        affordable = max(self.every, 5 * played.steps, 2 * spent)  # long episodes overspend
        self.due = steps + (self.settings.eval_every or affordable)
        return played.mean

    def reopen(self) -> None:
        """The run has a new goal or a new budget."""
        self.goal_met = False
        self.streak = 0

    def best_so_far(self, latest: Candidate) -> Candidate:
        """For a run that may not get to conclude."""
        if self._is_confirmed():
            return latest
        evaluated = filter(None, [self.exported, *self.finalists, self.incumbent])
        return max([latest, *evaluated], key=lambda each: each.selection_mean)

    def conclude(self, latest: Candidate) -> Conclusion:
        winner = latest if self._is_confirmed() else self._play_off(latest)
        report = self.scoring.report(self.runner(winner.weights))
        goal, goal_met = self.settings.goal, self.goal_met
        if goal is not None and not self.settings.goal_streak:
            goal_met = goal_met or _clearly_reaches(report.played, goal)
        # It has won more than an evaluation, so a resumed run must beat them all to replace it.
        winner = winner._replace(selection_mean=self.best_so_far(latest).selection_mean)
        return Conclusion(winner, report, None if goal is None else goal_met)

    def get_state(self) -> dict[str, Any]:
        return super().get_state() | {
            "finalists": [finalist._asdict() for finalist in self.finalists],
            "incumbent": self.incumbent and self.incumbent._asdict(),
        }

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self.finalists = [Candidate(**finalist) for finalist in state["finalists"]]
        self.incumbent = state["incumbent"] and Candidate(**state["incumbent"])

    def _is_confirmed(self) -> bool:
        """Whether the latest weights themselves have been seen to meet the goal."""
        return self.goal_met and not self.settings.goal_streak

    def _play_off(self, latest: Candidate) -> Candidate:
        """The latest weights have learnt the most, so a finalist must beat them clearly."""
        rivals = [finalist for finalist in self.finalists if finalist.steps != latest.steps]
        rivals += filter(None, [self.incumbent])
        if not rivals:
            return latest
        runners = [self.runner(candidate.weights) for candidate in (latest, *rivals)]
        to_beat, *others = play_alike([partial(self.scoring.play_off, each) for each in runners])
        winner, lead = latest, 0.0
        for rival, returns in zip(rivals, others, strict=True):
            gains = returns[: len(to_beat)] - to_beat[: len(returns)]
            needed = 0 if rival is self.incumbent else margin(gains)
            if gains.mean() > max(lead, needed):
                winner, lead = rival, gains.mean()
        return winner


def play_alike(players: Sequence[Callable[[int | None], Played]]) -> list[Array]:
    """Each takes a horizon. One that never fails must not be cut sooner than another's ends."""
    scores = [play(None) for play in players]
    horizon = max(played.limit for played in scores)
    for i, played in enumerate(scores):
        if played.cut_short and played.limit < horizon:
            scores[i] = players[i](horizon)
    return [played.returns for played in scores]


def _clearly_reaches(played: Played, goal: float, margins: float = 1) -> bool:
    rounding = 1e-9 * abs(goal)
    return played.mean - margins * margin(played.returns) >= goal - rounding
