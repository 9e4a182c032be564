"""Poise's training beside its peers. Each run has one core, and seeds that tuned nothing."""

import json
import math
import os
import sys
import tempfile

from exact import solve
from measure import HERE, POISE, compare, output, peer, row

# Poise's preset for CartPole, in Stable-Baselines3's terms.
LIKE_THE_PRESET = {
    **{"copies": 64, "steps": 200_000, "policy_kwargs": {"net_arch": [64, 64]}, "n_steps": 12},
    **{"learning_rate": 6e-3, "batch_size": 128, "buffer_size": 8000, "train_freq": 1},
    **{"gradient_steps": 1, "target_update_interval": 192},
    **{"exploration_fraction": 0.035, "exploration_final_eps": 0.08},
}
HASTY_PQN = {"learning_rate": 3e-3, "num_steps": 32, "exploration_fraction": 0.02, "num_epochs": 2}
SEEDS = range(1000, 1020)
SB3 = (peer("training"), HERE / "peers/sb3_train.py")
PQN = (peer("pqn"), HERE / "peers/pqn_train.py")
CURVE = (sys.executable, HERE / "curve.py")


def train(*arguments):
    with tempfile.TemporaryDirectory() as folder:
        return output(POISE, "train", *arguments, "--out", folder, "--json")


def seconds_to(goal, curve):
    """A run that never gets there is charged only the time that it took."""
    return next((seconds for seconds, _, score in curve if score >= goal), curve[-1][0])


def cartpole():
    """Each is timed until 100 episodes, which it did not learn from, first average 499."""
    seeds, event = SEEDS[:5], ["--goal=499", "--every=2000"]

    def curves(program, settings, *flags):
        command = [*program, "CartPole-v1", json.dumps(settings), *event]
        return [output(*command, *flags, f"--seed={seed}") for seed in seeds]

    rivals = {
        "Stable-Baselines3, as the preset": curves(SB3, LIKE_THE_PRESET),
        "SBX, as the preset": curves(SB3, LIKE_THE_PRESET, "--library=sbx"),
        "PQN, with its own settings": output(*PQN, "{}", *seeds, *event),
        "PQN, hastier": output(*PQN, json.dumps(HASTY_PQN), *seeds, *event),
    }
    theirs = {
        f"{name} ({sum(c[-1][2] >= 499 for c in found)} did)": [seconds_to(499, c) for c in found]
        for name, found in rivals.items()
    }
    compare("CartPole, s to 499", [seconds_to(499, curve) for curve in curves(CURVE, {})], theirs)


def cpu_seconds(job, *arguments):
    """Of the processes that it starts. Gives its result too."""
    before = sum(os.times()[2:4])
    result = job(*arguments)
    return sum(os.times()[2:4]) - before, result


def whole_process():
    """Both stop at the goal, so both pay for finding out that it is met."""
    ours, theirs = [], []
    for seed in SEEDS[:3]:
        ours.append(cpu_seconds(train, f"--seed={seed}")[0])
        with tempfile.TemporaryDirectory() as folder:
            flags = ["--goal=499", "--every=4000", f"--seed={seed}", f"--export={folder}/q.onnx"]
            command = [*SB3, "CartPole-v1", json.dumps(LIKE_THE_PRESET), *flags]
            theirs.append(cpu_seconds(output, *command)[0])
    compare("CartPole, start to ONNX file, s", ours, {"Stable-Baselines3": theirs})


def bakery():
    best, random = (solve("bakery:Bakery-v0", way) for way in ("best", "random"))
    goal = random + 0.95 * (best - random)

    def times(program):
        command = [*program, "bakery:Bakery-v0", f"--goal={goal}", "--every=2000"]
        ends = [output(*command, f"--seed={seed}")[-1] for seed in SEEDS[:3]]
        # A peer that never gets there is charged the time that it took; Poise, for ever.
        return [s if score >= goal or program is SB3 else math.inf for s, _, score in ends]

    theirs = {"Stable-Baselines3, scaled and tuned": times(SB3)}
    compare("Bakery to 95%, defaults, s", times(CURVE), theirs)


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
