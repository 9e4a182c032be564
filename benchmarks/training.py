"""Poise's training beside its peers. Each run has one core, and seeds that tuned nothing."""

import json
import math
import sys
import tempfile
import time

from exact import solve
from measure import HERE, POISE, compare, output, peer, row

TUNED_FOR_THE_BAKERY = {
    **{"steps": 40_000, "envs": 32, "hidden": [64, 64], "gamma": 0.9, "n_step": 1, "double": False},
    **{"learning_rate": 8e-3, "target_every": 10, "epsilon_fraction": 0.11, "averaging": 0.2},
    **{"eval_every": 15_000, "eval_episodes": 8, "final_episodes": 8},
}
SEEDS = range(1000, 1020)
SB3 = (peer("training"), HERE / "peers/sb3_train.py")
CURVE = (sys.executable, HERE / "curve.py")


def train(*arguments):
    with tempfile.TemporaryDirectory() as folder:
        return output(POISE, "train", *arguments, "--out", folder, "--json")


def seconds_to(goal, curve):
    """A run that never gets there is charged only the time that it took."""
    return next((seconds for seconds, _, score in curve if score >= goal), curve[-1][0])


def cartpole():
    ours = [train(f"--seed={seed}")["learning_seconds"] for seed in SEEDS[:10]]
    for name, library in (("Stable-Baselines3", "stable_baselines3"), ("SBX", "sbx")):
        flags = ["CartPole-v1", f"--library={library}", "--goal=499", "--every=1000"]
        curves = [output(*SB3, *flags, f"--seed={seed}") for seed in SEEDS[:10]]
        for goal in (499, 475):
            solved = sum(max(score for *_, score in curve) >= goal for curve in curves)
            theirs = {
                f"{name} to {goal} ({solved} of 10 did)": [seconds_to(goal, c) for c in curves]
            }
            compare("CartPole, learning s", ours, theirs)


def whole_process():
    ours, theirs = [], []
    for seed in SEEDS[:3]:
        started = time.perf_counter()
        train(f"--seed={seed}")
        ours.append(time.perf_counter() - started)
        with tempfile.TemporaryDirectory() as folder:
            output(*SB3, "CartPole-v1", f"--seed={seed}", f"--export={folder}/q.onnx")
        theirs.append(time.perf_counter() - started - ours[-1])
    compare("CartPole, start to ONNX file, s", ours, {"Stable-Baselines3": theirs})


def bakery():
    best, random = (solve("bakery:Bakery-v0", way) for way in ("best", "random"))
    goal = random + 0.95 * (best - random)
    flags = [f"--goal={goal}", "--every=2000"]

    def times(program, *settings):
        command = [*program, "bakery:Bakery-v0", *map(json.dumps, settings), *flags]
        ends = [output(*command, f"--seed={seed}")[-1] for seed in SEEDS[:5]]
        # A peer that never gets there is charged the time that it took; Poise, for ever.
        return [s if score >= goal or program is SB3 else math.inf for s, _, score in ends]

    theirs = {"Stable-Baselines3, scaled and tuned": times(SB3)}
    compare("Bakery to 95%, defaults, s", times(CURVE), theirs)
    compare("Bakery to 95%, tuned, s", times(CURVE, TUNED_FOR_THE_BAKERY), theirs)


def pong():
    """The Nature network, batches of 32, an update every 4 steps, and no extras."""
    plain = {"double": False, "dueling": False, "layer_norm": False, "n_step": 1, "update_every": 4}
    brief = {"steps": 3000, "warmup": 1000, "replay_size": 10_000, "replay_on_disk": False}
    rates = {CURVE: [], SB3: []}
    for seed in SEEDS[:3]:
        for program, found in rates.items():
            settings = [json.dumps(plain | brief | {"eval_every": 10**9})] * (program is CURVE)
            first, *_, last = output(
                *program, "ALE/Pong-v5", *settings, f"--seed={seed}", "--every=1500"
            )
            found.append((last[1] - first[1]) / (last[0] - first[0]))
    compare("Pong, steps/s", rates[CURVE], {"Stable-Baselines3": rates[SB3]}, True)


def replay():
    ours = output(sys.executable, HERE / "replay.py", "poise")["Poise"]
    theirs = output(peer("training"), HERE / "replay.py", "peers")
    for work, times in ours.items():
        compare(
            f"Replay, {work}, µs",
            times,
            {n: found[work] for n, found in theirs.items() if work in found},
        )


def cartpole_seeds():
    scores = []
    for seed in SEEDS:
        with tempfile.TemporaryDirectory() as folder:
            output(POISE, "train", f"--seed={seed}", "--out", folder, "--json")
            scores.append(output(POISE, "evaluate", folder, "--json")["mean_return"])
    row("CartPole, worst mean return of 20 seeds", min(scores), "", "", "")
