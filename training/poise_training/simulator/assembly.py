"""Hand the loop a simulator's experience and scores."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from poise_training.agent.learner import Learner
from poise_training.agent.network import seeded_network
from poise_training.replay import replay_for
from poise_training.run import process
from poise_training.run.export import Exporter
from poise_training.run.judge import Judge
from poise_training.run.loop import Trainer
from poise_training.settings import Fitted
from poise_training.simulator.collector import Collector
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
