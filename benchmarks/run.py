"""Print a table of benchmarks: make bench [ONLY=NAME]. It needs wrk, taskset and two cores."""

import compileall
import sys

import calibration
import control
import features
import loop
import scaling
import scores
import serving
import suite
import tables
import training
from measure import HERE, row

SPEED = (
    *(serving.vectors, serving.images, serving.decision_log, serving.help_time),
    *(loop.live_serving, features.interfaces),
    *(training.cartpole, training.cartpole_seeds, training.whole_process),
    *(training.bakery, training.pong, training.replay, scaling.tenfold, scaling.stalled),
)
ON_REQUEST = (
    scores.classic,
    scores.defaults,
    scores.records,
    scores.halfway,
    scores.minatar,
    scores.release,
    *(suite.suite, suite.highway),
    *(control.continuous, control.shop, control.memory, control.pendulum, control.mobile),
    *(
        control.branches,
        tables.bakery_logs,
        tables.late_costs,
        tables.cql,
        tables.sepsis,
        tables.digits,
    ),
    *(calibration.tables, calibration.trials, calibration.every_crossing, calibration.blind),
    *(loop.bakery_loop, loop.seasonal_loop, loop.random_candidate, loop.long_log),
)
BY_NAME = {benchmark.__name__: benchmark for benchmark in SPEED + ON_REQUEST}

if not BY_NAME.keys() >= set(sys.argv[1:]):
    sys.exit(f"the benchmarks are {', '.join(BY_NAME)}")
for package in ("serving", "training"):  # as pip has done for the peers
    compileall.compile_dir(HERE.parent / package, quiet=1)
row("Work", "Poise", "Peer", "Its figure", "Ratio")
row(*["---"] * 5)
for benchmark in [BY_NAME[name] for name in sys.argv[1:]] or SPEED:
    benchmark()
