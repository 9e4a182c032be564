"""Learning from tables. Each score is a true one, from what wrote the log."""

import contextlib
import io
import statistics
import tempfile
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


def late_costs():
    """The bakery whose flour is billed on the last day, and a machine that wears."""
    truths = [learnt(logs.bakery(seed, billed_late=True))[1] for seed in SEEDS[:5]]
    row("Bakery, billed late", in_words(shares(truths)), "", "", "")
    for random_share in (1, 0.2):
        made = [logs.wear(seed, random_share=random_share) for seed in SEEDS[:5]]
        results, truths = zip(*map(learnt, made), strict=True)
        scores = [1 - truth / log.logged for truth, log in zip(truths, made, strict=True)]
        verdicts = f"{sum(r.verdict == 'clearly better' for r in results)} clearly better"
        row(f"Wear, {random_share:.0%} at random", in_words(scores), verdicts, "", "")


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
