"""Evaluate the network as it learns, and pick the weights that are exported.

Evaluations on one fixed set of seeds nominate a few finalists. The best of a noisy series is partly
the luckiest, so the finalists play off on other seeds, and the winner is scored on a third set.
"""

import math
from typing import Any, NamedTuple

from poise.confidence import margin
from poise_training.agent.learner import Learner
from poise_training.run.export import Exporter
from poise_training.settings import Settings
from poise_training.state import Stateful
from poise_training.world.collector import Values
from poise_training.world.envs import Purpose
from poise_training.world.evaluator import Evaluator, Score

_FINALISTS = 3
_MOST_EPISODES = 1000


class Choice(NamedTuple):
    weights: dict[str, Any]
    steps: int
    score: Score | None  # on seeds that played no part in choosing it


class Judge(Stateful):
    saved = ("finalists", "due", "every", "confirmed")

    def __init__(
        self, evaluator: Evaluator, exporter: Exporter, learner: Learner, settings: Settings
    ) -> None:
        self.evaluator, self.exporter, self.learner = evaluator, exporter, learner
        self.settings = settings
        self.finalists: list[dict[str, Any]] = []  # the best first
        self.due = self.every = settings.eval_every or max(1, settings.steps // 20)
        self.confirmed = False
        self._confirmation: Score | None = None

    def evaluate(self, steps: int) -> float:
        settings, weights = self.settings, self.learner.weights()
        goal = None if settings.goal_streak else settings.goal
        values = self.exporter.runner(weights)
        score = self.evaluator.score(
            values,
            (settings.seed, Purpose.SELECTION),
            settings.eval_episodes or _MOST_EPISODES,
            math.inf if settings.eval_episodes else self.every / 4,
            goal,
        )
        entrant = {"mean": score.mean, "steps": steps, "weights": weights}
        self.finalists = sorted([entrant, *self.finalists], key=lambda f: -f["mean"])[:_FINALISTS]

        spent = score.steps
        if goal is not None and score.mean >= goal:
            self._confirmation = self._report(values, steps, goal)
            self.confirmed = self._confirmation.mean >= goal
            spent += self._confirmation.steps
        self.due = steps + (settings.eval_every or max(self.every, spent))
        return score.mean

    def best_mean(self) -> float:
        return self.finalists[0]["mean"] if self.finalists else -math.inf

    def best_so_far(self, steps: int) -> Choice:
        if self.confirmed or not self.finalists:
            return Choice(self.learner.weights(), steps, None)
        return Choice(self.finalists[0]["weights"], self.finalists[0]["steps"], None)

    def conclude(self, steps: int) -> Choice:
        if self.confirmed and self._confirmation:
            return Choice(self.learner.weights(), steps, self._confirmation)
        self.evaluator.close()  # so that a resumed run concludes alike
        choice = Choice(self.learner.weights(), steps, None)
        if not self.confirmed:
            choice = self._play_off(choice)
        return choice._replace(
            score=self._report(self.exporter.runner(choice.weights), choice.steps)
        )

    def _play_off(self, last: Choice) -> Choice:
        """The last weights have learnt the most, so they stay unless they are clearly beaten."""
        rivals = [Choice(f["weights"], f["steps"], None) for f in self.finalists]
        rivals = [rival for rival in rivals if rival.steps != last.steps]
        if not rivals:
            return last
        seeds, budget = (self.settings.seed, Purpose.PLAYOFF), self.settings.steps / 5

        def play(choice: Choice) -> Any:
            values = self.exporter.runner(choice.weights)
            episodes = 2 * (self.settings.final_episodes or 100)
            return self.evaluator.score(values, seeds, episodes, budget).returns

        winner, widest, to_beat = last, 0.0, play(last)
        for rival in rivals:
            returns = play(rival)
            gains = returns[: len(to_beat)] - to_beat[: len(returns)]
            if gains.mean() > max(widest, margin(gains)):
                winner, widest = rival, gains.mean()
        return winner

    def _report(self, values: Values, steps: int, goal: float | None = None) -> Score:
        seeds = (self.settings.seed, Purpose.REPORT, steps)
        return self.evaluator.score(values, seeds, self.settings.final_episodes or 100, goal=goal)
