"""The loop in production, against real workers. Only the client has the environment."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

import chain
import exact
import logs
from measure import POISE, compare, load, output, row, spread
from poise import Client, Policy
from poise.policy.policy import BUNDLED
from poise_training import improve
from serving import cartpole_states, request, running

GOAL, MOST_EPISODES, BETWEEN_STEPS = 0.95, 10_000, 100
PRICE, WEEKEND_PRICE = 350, 375  # which raises a return by two of its deviations


class Live(NamedTuple):
    folder: Path
    url: str
    rng: np.random.Generator

    @property
    def policy(self):
        return self.folder / "live/bakery.onnx"

    def improve(self):
        past = self.folder / "past.csv"
        step = improve(self.policy, self.folder / "log", data=past, reward_window="0s")
        if step.did != "waited":
            time.sleep(0.4)  # episodes take weeks, so the service would have seen it
        return step

    def play(self, episodes, costs=chain.CHEAP, price=PRICE):
        for _ in range(0, episodes, chain.SHOPS):
            chain.four_weeks(self.url, costs, self.rng, price=price)


@contextmanager
def live(seed):
    with tempfile.TemporaryDirectory() as place:
        folder, rng = Path(place), np.random.default_rng(seed)
        with (folder / "past.csv").open("w") as past:
            chain.write_past(past, 100, rng)
        Live(folder, "", rng).improve()
        flags = ["--decision-log", folder / "log", "--explore=0.1", "--candidate-share=0.5"]
        with running(
            "Poise", folder / "live/bakery.onnx", ("/reward", b"[]"), *flags, workers=2
        ) as server:
            yield Live(folder, server.url, rng)


def score(path, costs):
    """Exactly, as a share of the way from random to optimal."""

    def ask(states, masks):
        policy = Policy.load(path)
        return policy.decide(policy.space.encode_batch(states), np.array(masks)).actions

    agents = ("random", "best", ask if path.exists() else logs.bakers_rule)
    low, high, own = (exact.bakery(agent, costs=costs) for agent in agents)
    return (own - low) / (high - low)


def until_good(world, costs, weekend_price=PRICE):
    """The episodes that it took, and the served policy's score. A day passes between steps."""
    episodes, served = 0, score(world.policy, costs)
    while served < GOAL and episodes < MOST_EPISODES:
        is_weekend = episodes // BETWEEN_STEPS % 7 > 4
        world.play(BETWEEN_STEPS, costs, weekend_price if is_weekend else PRICE)
        episodes += BETWEEN_STEPS
        while (step := world.improve()).did != "waited":
            served = score(world.policy, costs)
            candidate = world.policy.with_suffix(".candidate.onnx")
            tried = f"{score(candidate, costs):.3f}" if step.did == "started" else ""
            print(episodes, step.did, tried, f"serving {served:.3f}", step.why, file=sys.stderr)
            if served >= GOAL:
                break
    return episodes, served


def bakery_loop(seeds=range(1000, 1003)):
    for seed in seeds:
        with live(seed) as world:
            for work, costs in (("From the rule", chain.CHEAP), ("After dearer flour", chain.DEAR)):
                episodes, served = until_good(world, costs)
                row(f"{work}, seed {seed}", f"{served:.3f} after {episodes:,} episodes", "", "", "")


def seasonal_loop(seeds=range(1000, 1003)):
    for seed in seeds:
        with live(seed) as world:
            episodes, served = until_good(world, chain.CHEAP, WEEKEND_PRICE)
            row(
                f"With weekends, seed {seed}",
                f"{served:.3f} after {episodes:,} episodes",
                "",
                "",
                "",
            )


def random_candidate():
    """An untrained network, against the baker's rule."""
    counts = []
    for seed in range(1000, 1003):
        with live(seed) as world:
            candidate = world.policy.with_suffix(".candidate.onnx")
            candidate.unlink()  # with no updates, it is a network as it starts out
            untrained = {"steps": 1, "learning_rate": 1e-9, "seed": seed, "ordered_actions": False}
            improve(
                world.policy, world.folder / "none", data=world.folder / "past.csv", **untrained
            )
            time.sleep(1)
            while (step := world.improve()).did == "waited":
                world.play(chain.SHOPS)
            assert step.did == "withdrew", step
            counts.append(step.evidence["trial"]["candidate_episodes"])
    row("A random candidate's episodes until it is withdrawn", spread(counts), "", "", "")


def live_serving():
    """FastAPI logs nothing, and stores nothing."""
    path, body = request("FastAPI", cartpole_states(1))
    acts, rewards, theirs = [], [], []
    with tempfile.TemporaryDirectory() as place:
        folder = Path(place)
        (folder / "p.onnx").write_bytes(BUNDLED.read_bytes())
        trained = output(POISE, "train", "--seed=1", "--out", folder / "run", "--json")
        Path(trained["policy"]).rename(folder / "p.candidate.onnx")
        flags = ["--decision-log", folder / "log", "--explore=0.1"]
        for _ in range(5):
            with running("FastAPI", BUNDLED, (path, body)) as server:
                theirs.append(load(server.url + path, server.pid, body).per_second)
            with running("Poise", folder / "p.onnx", (path, body), *flags) as server:
                assert Client(server.url).describe()["trial"]
                asked = [json.loads(body) | {"episode": f"order-{n}"} for n in range(1000)]
                told = [{"episode": f"order-{n}", "reward": 1.5, "id": n} for n in range(1000)]
                for rates, route, bodies in ((acts, "/act", asked), (rewards, "/reward", told)):
                    lines = "\n".join(map(json.dumps, bodies)).encode()
                    rates.append(
                        load(server.url + route, server.pid, lines, in_turn=True).per_second
                    )
    compare(
        "/act with the log, exploration and a trial, requests/s", acts, {"FastAPI": theirs}, True
    )
    compare("/reward, requests/s", rewards, {"FastAPI's /act": theirs}, True)


def long_log():
    """Real lines, repeated under other ids."""
    with live(1000) as world:
        world.play(1000)
        text = (world.folder / "log/decisions.jsonl").read_text()
        writers = {json.loads(line)["decision"][:12] for line in text.splitlines()}
        (folder := world.folder / "long").mkdir()
        copies = 0
        for lines in (10**6, 10**7):
            while copies * text.count("\n") < lines:
                copies += 1
                own = text.replace('"episode":"', f'"episode":"{copies}')
                for i, writer in enumerate(writers):
                    own = own.replace(writer, f"{copies:011x}{i}")
                (folder / f"decisions-{copies:04}.jsonl").write_text(own)
            row(
                f"`poise report`, {lines:,} lines",
                _cost("report", folder, "--reward-window=0s"),
                "",
                "",
                "",
            )
        retraining = _cost("improve", world.folder / "new/bakery.onnx", folder)
        row("`poise improve` retrains from those", retraining, "", "", "")


def _cost(*arguments):
    started = time.perf_counter()
    process = subprocess.Popen([POISE, *arguments], stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) in (0, 3)
    seconds = (
        f"{time.perf_counter() - started:.0f} s ({usage.ru_utime + usage.ru_stime:.0f} of CPU)"
    )
    return f"{seconds}, {usage.ru_maxrss / 1e3:,.0f} MB"
