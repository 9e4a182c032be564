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
from poise_training.run import fitting
from poise_training.run.lifecycle import Run
from poise_training.world.collector import best_allowed
from poise_training.world.evaluator import Evaluator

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
    values, space = trainer.judge.exporter.runner(trainer.learner.weights()), trainer.problem.space
    if "Bakery" not in args.env:
        with closing(Evaluator(trainer.problem, None)) as evaluator:
            return evaluator.score(values, (10**6,), 100).mean
    return exact.solve(
        args.env, lambda s, m: best_allowed(values(space.encode_batch(s)), np.array(m))
    )


def watch(now):
    global started
    if now.steps >= (len(points) + 1) * args.every:
        seconds = time.perf_counter() - started
        points.append((seconds, now.steps, score(run.trainer)))
        started = time.perf_counter() - seconds
    return not points or (points[-1][2] < args.goal and len(points) != args.points)


points, started = [], time.perf_counter()
settings = presets.resolve(args.settings | {"env": args.env, "seed": args.seed, "parallel": False})
problem = api.probe(None, settings)
with tempfile.TemporaryDirectory() as folder:
    run = Run(problem, *fitting.fit(settings, problem), Path(folder))
    run.complete(started, [watch], bar=False)
print(json.dumps(points))
