"""Train with Poise, and print (seconds, steps, score) every so many steps, as the peers do.

The clock runs during Poise's own evaluations, and stops for the scores printed here.
"""

import argparse
import json
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np

import exact
from poise_training import api, presets
from poise_training.simulator.scorer import Scorer

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("env")
parser.add_argument("settings", nargs="?", type=json.loads, default={})
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--goal", type=float, default=np.inf)
parser.add_argument("--every", type=int, required=True)
parser.add_argument("--points", type=int, help="stop after this many")
args = parser.parse_args()


def score(trainer):
    if args.goal == np.inf:
        return 0
    values, problem = trainer.judge.runner(trainer.learner.weights()), run.problem
    if "Bakery" not in args.env:
        other = settings.but(seed=10**6, final_episodes=100)
        with closing(Scorer(trainer.judge.scoring.simulator, other)) as scorer:
            return scorer.report(values).played.mean

    def ask(states, masks):
        return problem.actions.best(values(problem.states.encode_batch(states)), masks)[:, 0]

    return exact.solve(args.env, ask)


def watch(now):
    global started
    if now.steps >= (len(points) + 1) * args.every:
        seconds = time.perf_counter() - started
        points.append((seconds, now.steps, score(run.trainer)))
        started = time.perf_counter() - seconds
    return not points or (points[-1][2] < args.goal and len(points) != args.points)


points, started = [], time.perf_counter()
settings = presets.resolve(args.settings | {"env": args.env, "seed": args.seed, "parallel": False})
with tempfile.TemporaryDirectory() as folder, api.new_run(None, Path(folder), settings) as run:
    run.complete([watch], bar=False)
print(json.dumps(points))
