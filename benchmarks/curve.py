"""Train with Poise, and print (seconds, steps, score) every so many steps, as the peers do.

The clock is the CPU's. It runs during Poise's own evaluations, and stops for the scores here.
With `--moments`, the last two scores are of the last weights, and of the exported ones.
"""

import argparse
import json
import math
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np

import exact
from poise.environments import global_random
from poise.environments.episodes import Limit, Player
from poise.environments.recipe import Recipe
from poise_training import presets
from poise_training.run import checkpoint
from poise_training.simulator.start import new_run
from tasks import FIRST_EPISODE

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("env")
parser.add_argument("settings", nargs="?", type=json.loads, default={})
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--goal", type=float, default=np.inf)
parser.add_argument("--preset")
parser.add_argument("--every", type=int, default=math.inf)
parser.add_argument("--moments", type=float, nargs="+", default=[], help="seconds to score at")
parser.add_argument("--episodes", type=int, default=100)
parser.add_argument(
    "--first-episode", type=int, default=FIRST_EPISODE, help="the seed of the scores' first"
)
parser.add_argument("--points", type=int, help="stop after this many")
args = parser.parse_args()


def score(trainer, weights):
    if args.goal == np.inf and not args.moments:
        return 0
    values, problem = trainer.judge.runner(weights), run.problem
    if "Bakery" not in args.env:
        simulator = trainer.judge.scoring.simulator
        with closing(simulator.copies(args.episodes)) as copies:
            player = Player(
                copies, lambda step: problem.actions.best(values(step.states), step.masks)
            )
            seeds = range(args.first_episode, args.first_episode + args.episodes)
            return player.play(seeds, Limit.of(None, simulator.time_limit)).mean

    def ask(states, masks):
        return problem.actions.best(values(problem.states.encode_batch(states)), masks)[:, 0]

    return exact.solve(args.env, ask)


def note(steps, weights):
    global started
    seconds = time.process_time() - started
    with global_random.preserved():
        points.append((seconds, steps, score(run.trainer, weights)))
    started = time.process_time() - seconds


def watch(now):
    passed = sum(moment <= time.process_time() - started for moment in args.moments)
    is_last = args.moments and now.steps >= settings.steps
    if passed > len(points) or is_last or now.steps >= (len(points) + 1) * args.every:
        note(now.steps, run.trainer.learner.weights())
    return not points or (points[-1][2] < args.goal and len(points) != args.points)


chosen = args.settings | {"env": args.env, "seed": args.seed, "parallel": False}
settings = presets.resolve(chosen, args.preset)
Recipe(args.env, settings.env_args).make()  # as for the peers, imports are off the clock
points, started = [], time.process_time()
with tempfile.TemporaryDirectory() as folder, new_run(None, Path(folder), settings) as run:
    run.complete([watch], bar=False)
    if args.moments:
        exported = checkpoint.load(Path(folder)).policy.candidate
        note(exported.steps, exported.weights)
print(json.dumps(points))
