"""Train with Poise, and print (seconds, steps, score) every so many steps, as the peers do.

The clock is the CPU's. It runs during Poise's own evaluations, and stops for the scores here.
"""

import argparse
import json
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np

import exact
from poise.environments.episodes import Limit, Player
from poise_training import presets
from poise_training.simulator.start import new_run

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("env")
parser.add_argument("settings", nargs="?", type=json.loads, default={})
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--goal", type=float, default=np.inf)
parser.add_argument("--every", type=int, required=True)
parser.add_argument(
    "--first-episode", type=int, default=10**6, help="the seed of the scores' first"
)
parser.add_argument("--points", type=int, help="stop after this many")
args = parser.parse_args()


def score(trainer):
    if args.goal == np.inf:
        return 0
    values, problem = trainer.judge.runner(trainer.learner.weights()), run.problem
    if "Bakery" not in args.env:
        simulator = trainer.judge.scoring.simulator
        with closing(simulator.copies(100)) as copies:
            player = Player(
                copies, lambda step: problem.actions.best(values(step.states), step.masks)
            )
            seeds = range(args.first_episode, args.first_episode + 100)
            return player.play(seeds, Limit.of(None, simulator.time_limit)).mean

    def ask(states, masks):
        return problem.actions.best(values(problem.states.encode_batch(states)), masks)[:, 0]

    return exact.solve(args.env, ask)


def watch(now):
    global started
    if now.steps >= (len(points) + 1) * args.every:
        seconds = time.process_time() - started
        points.append((seconds, now.steps, score(run.trainer)))
        started = time.process_time() - seconds
    return not points or (points[-1][2] < args.goal and len(points) != args.points)


points, started = [], time.process_time()
settings = presets.resolve(args.settings | {"env": args.env, "seed": args.seed, "parallel": False})
with tempfile.TemporaryDirectory() as folder, new_run(None, Path(folder), settings) as run:
    run.complete([watch], bar=False)
print(json.dumps(points))
