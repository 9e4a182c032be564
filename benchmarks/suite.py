"""The defaults on other people's environments, beside Stable-Baselines3 in the same time."""

import json
import math
import statistics

import gymnasium as gym

from measure import HERE, output, peer, row, spread
from tasks import FIRST_EPISODE, HELD_OUT, TUNED_ON
from training import CURVE, seconds_to

SB3 = (peer("training"), HERE / "peers/sb3_suite.py")
SEEDS = (4000, 4001, 4002)
SLOWER = 4  # an action of highway-env


def our_curve(task, seed):
    settings = json.dumps({"steps": task.steps, "env_args": task.args or {}})
    flags = ["--preset=none", f"--seed={seed}", f"--episodes={task.episodes}"]
    moments = [moment * task.seconds for moment in task.moments]
    return output(*CURVE, task.env, settings, *flags, "--moments", *moments)


def last_mean(curves):
    return statistics.fmean(curve[-1][2] for curve in curves)


def race(name, task):
    """Prints the task's row, and gives how many times sooner Poise has the better peer's score."""
    whole = [our_curve(task, seed) for seed in SEEDS]
    ours = [[point for point in curve if point[0] <= 1.02 * task.seconds] for curve in whole]
    theirs = {rival: output(*SB3, rival, name, *SEEDS) for rival in task.rivals}
    best = max(theirs.values(), key=last_mean)
    goal = last_mean(best)
    our_time = statistics.median(
        next((seconds for seconds, _, score in curve if score >= goal), math.inf) for curve in ours
    )
    their_time = statistics.median(seconds_to(goal, curve) for curve in best)
    worst = min(curve[-1][2] for curve in ours)
    row(
        f"{name}, {task.steps:,} steps",
        f"{last_mean(ours):.4g}, worst {worst:.4g}; exported {last_mean(whole):.4g}",
        ", ".join(f"{rival} {last_mean(curves):.4g}" for rival, curves in theirs.items()),
        f"s to {goal:.4g}: Poise {our_time:.1f}, peer {their_time:.1f}",
        f"{their_time / our_time:.1f}×",
    )
    return their_time / our_time


def suite():
    halves = {"Tuned on": TUNED_ON, "Held out": HELD_OUT}
    leads = {half: [race(*each) for each in tasks.items()] for half, tasks in halves.items()}
    leads["The whole suite"] = leads["Tuned on"] + leads["Held out"]
    for half, found in leads.items():
        row(f"{half}, times sooner", spread(found), "", "", "")


def highway():
    """With a larger budget, and beside always braking on the same episodes."""
    task = TUNED_ON["highway-fast"]._replace(steps=5000, episodes=30, moments=(math.inf,))
    env, braking = gym.make(task.env), 0.0
    for seed in range(FIRST_EPISODE, FIRST_EPISODE + task.episodes):
        env.reset(seed=seed)
        ended = False
        while not ended:
            _, reward, terminated, truncated, _ = env.step(SLOWER)
            braking, ended = braking + reward / task.episodes, terminated or truncated
    ours = our_curve(task, SEEDS[0])[-1][2]
    row(f"highway-fast, {task.steps:,} steps", f"{ours:.4g}", "Braking", f"{braking:.4g}", "")
