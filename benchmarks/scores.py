"""How good the policies are, on seeds that tuned nothing. Two runs go at once, a core each."""

import compileall
import json
import statistics
import subprocess
import tempfile
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from queue import SimpleQueue

import exact
from measure import CLIENT_CORE, HERE, POISE, SERVER_CORE, compare, output, row
from poise import Policy
from serving import running
from training import CURVE, SEEDS, cpu_seconds

RELEASE = "1ab8c46"
RECORDS = ("Acrobot-v1", "MountainCar-v0", "LunarLander-v3")


def on_both_cores(job, seeds):
    cores = SimpleQueue()
    cores.put(SERVER_CORE), cores.put(CLIENT_CORE)

    def pinned(seed):
        result = job(seed, partial(output, core=(core := cores.get())))
        cores.put(core)
        return result

    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(pinned, seeds))


def trained(env, flags, score, seed, run):
    with tempfile.TemporaryDirectory() as folder:
        result = run(POISE, "train", env, *flags, f"--seed={seed}", "--out", folder, "--json")
        return result | {"score": score(env, folder, run)}


def played(env, folder, run):
    return run(POISE, "evaluate", folder, "--episodes=100", "--json")["mean_return"]


def exactly(env, folder, run):
    """Asks the service for every state's action."""
    masked = Policy.load(folder).metadata.masked

    def ask(states, masks):
        body = json.dumps({"states": states, "action_masks": masks if masked else None}).encode()
        with running(
            "Poise", folder, ("/act", body), "--max-batch=30000", "--max-json-bytes=9000000"
        ) as server:
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            return json.load(direct.open(f"{server.url}/act", body))["actions"]

    return exact.solve(env, ask)


def in_words(scores):
    return f"mean {statistics.fmean(scores):.6g}, worst {min(scores):.6g} of {len(scores)} seeds"


def report(env, flags=(), count=5, score=played, note=""):
    results = on_both_cores(partial(trained, env, flags, score), SEEDS[:count])
    scores = [result["score"] for result in results]
    row(" ".join([env, *flags]), in_words(scores), note, "", "")
    return results


def defaults():
    for env in ("FrozenLake-v1", "Taxi-v4", "CliffWalking-v1", "Blackjack-v1", "bakery:Bakery-v0"):
        bounds = f"best {exact.solve(env, 'best'):.6g}, random {exact.solve(env, 'random'):.6g}"
        report(env, count=5 if "Bakery" in env else 3, score=exactly, note=bounds)
    for env in ("Acrobot-v1", "LunarLander-v3"):
        report(env, ["--preset=none"], count=3)


def classic():
    stopped = sum(result["goal_met"] for result in report("CartPole-v1", ["--preset=classic"]))
    row("Runs that stopped by their own rule", f"{stopped} of 5", "", "", "")


def records():
    for env in RECORDS:
        report(env)
    report("LunarLander-v3", ["--steps=100000"], count=10)


def halfway():
    """The weights that a LunarLander run has after 100,000 of its 200,000 steps."""
    flags = ["LunarLander-v3", "--every=100000", "--points=1", "--goal=1000"]
    scores = on_both_cores(lambda seed, run: run(*CURVE, *flags, f"--seed={seed}")[0][2], SEEDS[:5])
    row("LunarLander-v3, halfway", in_words(scores), "", "", "")


def minatar():
    report("MinAtar/Breakout-v1", count=3)


def release():
    """A default run on the bakery, from start to exit, with version 0.1 and today in turn."""
    env, runs = "bakery:Bakery-v0", {"now": [], "0.1": []}
    with tempfile.TemporaryDirectory() as old:
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=HERE.parent)
        subprocess.run(["tar", "-xC", old], input=archive, check=True)
        compileall.compile_dir(old, quiet=1)
        paths = f"PYTHONPATH={old}/serving:{old}/training:{old}/examples"
        for seed in SEEDS[:3]:
            for version, program in (("now", [POISE]), ("0.1", ["env", paths, POISE])):
                folder = f"{old}/runs/{version}-{seed}"
                flags = [f"--seed={seed}", "--out", folder, "--json"]
                seconds, _ = cpu_seconds(output, *program, "train", env, *flags)
                runs[version].append((seconds, exactly(env, folder, output)))
    (ours, our_scores), (theirs, their_scores) = (zip(*r, strict=True) for r in runs.values())
    compare("Bakery, a default run, s", ours, {"Version 0.1": theirs})
    row("Its score", in_words(our_scores), "Version 0.1", in_words(their_scores), "")
