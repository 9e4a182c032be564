"""Actions with several parts, and memory. Each score is of 100 episodes through the service."""

import json
import math
import statistics
import sys
import tempfile

import exact
from measure import HERE, POISE, compare, family, load, output, peer, row
from poise import Policy
from scores import exactly, in_words, on_both_cores, report, trained
from serving import running
from training import CURVE, SEEDS

SB3 = (peer("training"), HERE / "peers/sb3_control.py")
MOBILE = "mobile_env:mobile-medium-central-v0"


def example(folder):
    policy = Policy.load(folder)
    body = {"state": policy.space.example()} | ({"memory": None} if policy.window else {})
    return "/act", json.dumps(body).encode()


def served(env, folder, run):
    with running("Poise", folder, example(folder)) as server:
        flags = ["--url", server.url, "--env", env, "--episodes=100", "--json"]
        return run(POISE, "play", *flags)["mean_return"]


def continuous():
    for env in ("LunarLanderContinuous-v3", "BipedalWalker-v3"):
        report(env, count=3, score=served)


def shop():
    best, random = (exact.solve("shop:Shop-v0", way) for way in ("best", "random"))
    report("shop:Shop-v0", count=3, score=exactly, note=f"best {best:.6g}, random {random:.6g}")


def memory():
    report("tasks:blind_cartpole", ["--set=history=2", "--goal=500"], 3, served)
    report(
        "popgym:popgym-RepeatPreviousEasy-v0",
        ["--set=history=4", "--set=gamma=0.5", "--steps=30000"],
        3,
        served,
    )


def pendulum():
    """Each side is timed until it first scores what SAC's runs end with, on the same episodes."""

    def curves(*command):
        return on_both_cores(lambda seed, run: run(*command, f"--seed={seed}"), SEEDS[:3])

    def seconds(curve):
        return next((spent for spent, _, score in curve if score >= goal), math.inf)

    theirs = curves(*SB3, "SAC", "Pendulum-v1", "--steps=10000", "--every=1000")
    goal = statistics.fmean(curve[-1][2] for curve in theirs)
    ours = curves(*CURVE, "Pendulum-v1", f"--goal={goal}", "--every=1000", "--first-episode=0")
    rivals = {"SAC": [min(seconds(curve), curve[-1][0]) for curve in theirs]}
    compare(f"Pendulum, s to {goal:.4g}", [*map(seconds, ours)], rivals)
    report("Pendulum-v1", count=3, score=served)


def mobile(steps=6000):
    """PPO gets as long as Poise's whole run took, with its evaluations."""

    def race(seed, run):
        flags = [f"--steps={steps}", "--set=parallel=false"]
        ours = trained(MOBILE, flags, served, seed, run)
        seconds = f"--seconds={ours['learning_seconds']}"
        theirs = run(*SB3, "PPO", MOBILE, seconds, f"--seed={seed}")[-1][2]
        return ours["score"], theirs, ours["learning_seconds"]

    ours, theirs, seconds = zip(*on_both_cores(race, SEEDS[:3]), strict=True)
    row(
        f"mobile-env in {statistics.fmean(seconds):.0f} s",
        in_words(ours),
        "PPO",
        in_words(theirs),
        "",
    )


def branches():
    for count in (3, 30):
        with tempfile.TemporaryDirectory() as folder:
            flags = ["tasks:Dials", f"--set=env_args.branches={count}", "--steps=20000"]
            peak = [sys.executable, HERE / "peak.py", POISE]
            result = output(*peak, "train", *flags, "--out", folder, "--json")
            path, body = example(folder)
            with running("Poise", folder, (path, body)) as server:
                cpu = load(server.url + path, server.pid, body).cpu_microseconds
                worker = family(server.pid)[-1].memory_info().rss / 1e6
        training = f"training {result['learning_seconds']:.1f} s, {result['megabytes']:.0f} MB"
        row(f"{count} branches", f"{training}; /act {cpu:.0f} µs, {worker:.0f} MB", "", "", "")
