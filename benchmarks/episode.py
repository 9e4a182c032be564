"""Print the median seconds for a CartPole episode through a service: episode.py LIBRARY URL."""

import statistics
import sys
import time

import gymnasium as gym

library, url = sys.argv[1:]
if library == "poise":
    import poise

    act = poise.Client(url).act
else:
    import requests

    session = requests.Session()
    session.trust_env = False  # looking for proxies would slow each request

    def act(state):
        return session.post(f"{url}/act", json={"state": state.tolist()}).json()["action"]


env, seconds = gym.make("CartPole-v1"), []
for seed in range(5):
    started, (state, _) = time.perf_counter(), env.reset(seed=seed)
    for _ in range(500):
        state, _, fell, _, _ = env.step(act(state))
        assert not fell
    seconds.append(time.perf_counter() - started)
print(statistics.median(seconds))
