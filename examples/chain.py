"""A chain of 50 bakeries. It alone has the environment, and speaks plain JSON to the service.

python chain.py past 100 > past.csv   # episodes of the baker's own rule, as a table
python chain.py live 200 [--dearer]   # episodes through the service at POISE_URL
"""

import argparse
import csv
import json
import os
import sys
import uuid
from urllib.request import Request, urlopen

import numpy as np

from bakery import DAYS, Bakery, bake_for_today

SHOPS = 50
CHEAP, DEAR = (90, 130, 170), (180, 220, 260)


def write_past(file, episodes, rng):
    table = csv.writer(file)
    table.writerow(["episode", *Bakery().observation_space, "action_mask", "action", "reward"])
    for episode in range(episodes):
        shop = Bakery()
        state, info = shop.reset(seed=int(rng.integers(2**62)))
        for _ in range(DAYS):
            known = [*as_json(state).values(), info["action_mask"].tolist()]
            trays = bake_for_today(state, info["action_mask"])
            state, profit, _, _, info = shop.step(trays)
            table.writerow([episode, *known, trays, profit])


def four_weeks(url, costs, rng, key=None, price=350):
    """An episode in each shop. Gives their returns."""
    shops = [Bakery(price, costs) for _ in range(SHOPS)]
    episodes = [uuid.UUID(bytes=rng.bytes(16)).hex for _ in shops]
    mornings = [shop.reset(seed=int(rng.integers(2**62))) for shop in shops]
    returns = np.zeros(SHOPS)
    for _ in range(DAYS):
        question = {
            "episodes": episodes,
            "states": [as_json(state) for state, _ in mornings],
            "action_masks": [info["action_mask"].tolist() for _, info in mornings],
            "default_actions": [bake_for_today(s, info["action_mask"]) for s, info in mornings],
        }
        answer = post(f"{url}/act", question, key)
        outcomes = []
        for i, shop in enumerate(shops):
            state, profit, done, _, info = shop.step(answer["actions"][i])
            outcomes.append({"decision": answer["decisions"][i], "reward": profit, "done": done})
            mornings[i] = state, info
            returns[i] += profit
        post(f"{url}/reward", outcomes, key)
    return returns


def as_json(state):
    return {name: np.asarray(value).item() for name, value in state.items()}


def post(url, body, key):
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    with urlopen(Request(url, json.dumps(body).encode(), headers)) as reply:
        return json.load(reply)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("when", choices=["past", "live"])
    parser.add_argument("episodes", type=int)
    parser.add_argument("--dearer", action="store_true")
    given = parser.parse_args()
    rng = np.random.default_rng()
    if given.when == "past":
        write_past(sys.stdout, given.episodes, rng)
    else:
        url = os.environ.get("POISE_URL", "http://127.0.0.1:8000")
        costs = DEAR if given.dearer else CHEAP
        key = os.environ.get("POISE_API_KEY")
        returns = [four_weeks(url, costs, rng, key) for _ in range(0, given.episodes, SHOPS)]
        print(f"The chain's mean return: {np.mean(returns):,.0f}")
