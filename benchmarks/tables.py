"""Learning from tables. Each score is a true one, from what wrote the log."""

import contextlib
import io
import statistics
import tempfile
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

import exact
import logs
from measure import HERE, compare, output, peer, row
from poise import Policy
from poise_training import train
from training import SEEDS

KINDS = (
    *(partial(logs.offers, effect=effect) for effect in (1, 0.3, 0)),
    partial(logs.offers, rows=300),
    partial(logs.offers, random_share=0),
    partial(logs.offers, effect=0, base=-4),
    partial(logs.offers, effect=0.3, with_probabilities=False),
    partial(logs.maze, random_share=0.6),
    partial(logs.maze, effect=0, with_probabilities=True),
    partial(logs.bakery, episodes=150),
)


def learnt(log, **settings):
    """The run's result, and its policy's true return."""
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()):
        result = train(data=log.table, out=folder, progress=False, **settings)
        policy = Policy.load(folder)

    def ask(states, masks):
        made = policy.decide(policy.space.encode_batch(states), masks and np.array(masks))
        return policy.actions_of(made)

    return result, log.truth(ask)


def learnt_by(name, log):
    """A peer's seconds, and its policy's true return."""
    seconds = []

    def ask(states, masks):
        asked = pd.DataFrame(states).assign(**{"action_mask": masks} if masks else {})
        with tempfile.TemporaryDirectory() as folder:
            paths = Path(folder, "log.parquet"), Path(folder, "states.parquet")
            for frame, path in zip((log.table, asked), paths, strict=True):
                duckdb.from_df(frame).write_parquet(str(path))
            spent, actions = output(
                peer("tables"), HERE / "peers/table_peers.py", name, *paths, core=[]
            )
        seconds.append(spent)
        return actions

    score = log.truth(ask)
    return seconds[0], score


def in_words(scores):
    return f"mean {statistics.fmean(scores):.3f}, worst {min(scores):.3f} of {len(scores)}"


def shares(returns):
    """Of the way from random to optimal, in the bakery."""
    best, random = exact.bakery("best"), exact.bakery("random")
    return [(each - random) / (best - random) for each in returns]


def bakery_logs(kinds=((1000, 0.1), (100, 0.1), (30, 0.1), (1000, 0))):
    row("The baker's rule", in_words(shares([exact.bakery(logs.bakers_rule)])), "", "", "")
    for kind in kinds:
        results, truths = zip(
            *(learnt(logs.bakery(seed, *kind)) for seed in SEEDS[:5]), strict=True
        )
        verdicts = f"{sum(r.verdict == 'clearly better' for r in results)} clearly better"
        seconds = f"{statistics.median(r.learning_seconds for r in results):.1f} s"
        row(f"Bakery {kind}", in_words(shares(truths)), verdicts, seconds, "")


def cql(count=5):
    for name in ("cql", "cql-tuned"):
        runs = [learnt_by(name, logs.bakery(seed)) for seed in SEEDS[:count]]
        seconds, truths = zip(*runs, strict=True)
        row(
            f"d3rlpy's {name}",
            "",
            in_words(shares(truths)),
            f"{statistics.median(seconds):.0f} s",
            "",
        )
    ours = [learnt(logs.bakery(seed))[0].learning_seconds for seed in SEEDS[:count]]
    compare("Bakery log, s", ours, {"d3rlpy, tuned": seconds})


def sepsis():
    results, truths = zip(*(learnt(logs.sepsis(seed)) for seed in SEEDS[:5]), strict=True)
    row("ICU-Sepsis", in_words(truths), ", ".join(result.verdict for result in results), "", "")


def digits():
    for rows, random_share in ((1200, 1), (20_000, 0.2)):
        made = [logs.digits(seed, rows, random_share) for seed in SEEDS[:5]]
        ours, theirs = [learnt(log)[1] for log in made], [learnt_by("vw", log)[1] for log in made]
        row(f"Digits, {rows:,} rows", in_words(ours), "Vowpal Wabbit", in_words(theirs), "")


def honesty(seeds=range(1000, 1200)):
    """Short runs, as it is the estimate that is on trial."""
    better = wrong = intervals = held = 0
    for seed in seeds:
        log = KINDS[seed % len(KINDS)](seed)
        result, truth = learnt(log, steps=400)
        gain = truth - log.logged
        better += result.verdict == "clearly better"
        wrong += result.verdict == "clearly better" and gain <= 0
        if result.difference_interval:
            low, high = result.difference_interval
            intervals += 1
            held += low - 1e-9 <= gain <= high + 1e-9
    verdicts = f"{wrong} of {better} 'clearly better' are wrong"
    row(f"{len(seeds)} logs", verdicts, f"{held} of {intervals} intervals hold the truth", "", "")
