"""Short runs and scores, in this process."""

from click.testing import CliRunner

from poise import Policy
from poise.cli import main
from poise.environments.recipe import Recipe
from poise.environments.stored import Setup
from poise.review.evaluation import Evaluation

QUICK = {
    "progress": False,
    "steps": 1500,
    "hidden": [32],
    "batch_size": 32,
    "update_every": 8,
    "gamma": 0.5,
    "final_episodes": 16,
}


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def replayed(result, maker):
    """The mean return of a run's policy file."""
    policy = Policy.load(result.policy)
    evaluation = Evaluation(policy.metadata, Setup(Recipe(maker), None), range(10))
    return evaluation.score(lambda: policy.episode().act).played.mean


def raising(kind, step):
    def callback(now):
        if now.steps >= step:
            raise kind

    return callback
