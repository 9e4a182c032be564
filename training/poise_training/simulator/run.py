"""A run on a simulator: the loop is handed its experience and its scores."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, replace
from pathlib import Path

from poise.stats import mean_of
from poise_training.agent.learner import Learner
from poise_training.agent.network import seeded_network
from poise_training.replay import replay_for
from poise_training.run import plots, process, records
from poise_training.run.export import Exporter
from poise_training.run.judge import Conclusion, Judge
from poise_training.run.lifecycle import Run
from poise_training.run.loop import Trainer
from poise_training.run.result import Baseline, Result, Written
from poise_training.settings import Fitted
from poise_training.simulator.collector import Collector
from poise_training.simulator.diagnosis import Diagnosis
from poise_training.simulator.scorer import Scorer


@contextmanager
def training(scorer: Scorer, settings: Fitted, replay_file: Path) -> Iterator[Trainer]:
    simulator = scorer.simulator
    problem = simulator.problem
    device = process.device_for(problem, settings)
    replay = replay_for(problem, settings, replay_file)
    learner = Learner(seeded_network(problem, settings), settings, device)
    judge = Judge(scorer, Exporter(problem, settings).runner, settings)
    with ExitStack() as stack:
        stack.enter_context(process.torch_threads(problem, settings))
        if scorer.has_lone_copy:
            copies = scorer.copies(1)
        else:
            copies = stack.enter_context(closing(simulator.copies(settings.envs)))
        collector = Collector(copies, problem, replay, settings, scorer.has_lone_copy)
        yield Trainer(collector, replay, learner, judge, settings)


class SimulatorRun(Run):
    _conclusion: Conclusion | None = None

    def conclude(self) -> None:
        conclusion = self.trainer.judge.conclude(self.trainer.latest())
        played, extremes = conclusion.report
        evaluation = {
            "mean_return": played.mean,
            "interval": mean_of(played.returns).interval,
            "episodes": len(played.returns),
            "episode_length": played.steps / len(played.returns),
            "cut_short": played.cut_short,
            "random_return": self._baseline.mean,
            "steps": conclusion.winner.steps,
        }
        self.keep(conclusion.winner, extremes, evaluation=evaluation)
        self._conclusion = conclusion

    def draw(self) -> None:
        history, title = self.trainer.history, self.settings.env or "Training"
        records.write_episodes(history, self.folder / "episodes.csv")
        plots.plot(history, title, self._baseline.mean, self.folder / "training.png")

    def result(self, written: Written) -> Result:
        goal, baseline = self.settings.goal, self._baseline
        goal_met = None if goal is None else self.trainer.judge.goal_met
        result = Result(
            **asdict(written), random_return=baseline.mean, goal=goal, goal_met=goal_met
        )
        if self._conclusion is None:
            return result
        played = self._conclusion.report.played
        beats_random = baseline.is_beaten_by(played)
        still_rising = None
        if beats_random and not self._conclusion.goal_met:
            still_rising = self.trainer.history.still_rising(played.mean - baseline.mean)
        result = replace(
            result,
            goal_met=self._conclusion.goal_met,
            mean_return=played.mean,
            interval=mean_of(played.returns).interval,
            episodes=len(played.returns),
            cut_short=played.cut_short,
            beats_random=beats_random,
            still_rising=still_rising,
        )
        diagnosis = Diagnosis(result, played, baseline, self.trainer.history, self.settings)
        return result.explained(diagnosis.likeliest())

    @property
    def _baseline(self) -> Baseline:
        assert self.outset.baseline
        return self.outset.baseline
