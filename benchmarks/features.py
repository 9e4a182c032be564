"""Each kind of policy through each interface, for one state and for many."""

import sys
import tempfile
import time
from pathlib import Path

import orjson
from gymnasium import spaces

from measure import HERE, load, row
from poise import Client
from serving import running

sys.path.append(str(HERE.parent / "tests/support"))

ASKS, BATCH = 2000, 1000


def _kinds():
    from kinds import table

    return {
        "Discrete": {},
        "30 branches": {"actions": spaces.Box(-1, 1, (30,)), "levels": 33},
        "history = 8": {"history": 8},
        "A table's state": {"states": table()},
    }


def _microseconds(act, state):
    started = time.perf_counter()
    for _ in range(ASKS):
        act(state)
    return f"{(time.perf_counter() - started) / ASKS * 1e6:.0f}"


def _in_a_batch(server, policy, episode):
    body = {"states": [policy.space.example()] * BATCH, "episodes": [*range(BATCH)]}
    body |= {"memories": [episode.memory] * BATCH} if policy.window else {}
    cpu = load(f"{server.url}/act", server.pid, orjson.dumps(body), connections=2).cpu_microseconds
    return f"{cpu / BATCH:.1f}"


def interfaces():
    from policies import untrained

    row("µs a state", "In process", "HTTP", "Stream", "In a batch; with a log, exploring, on trial")
    for kind, recipe in _kinds().items():
        with tempfile.TemporaryDirectory() as place:
            path = Path(place, "p.onnx")
            policy = untrained(path, **recipe)
            state, episode = policy.space.example(), policy.episode()
            first = ("/act", orjson.dumps({"state": state, "memory": None}))
            cells = [_microseconds(episode.act, state)]
            with running("Poise", path, first) as server:
                for url in (server.url, server.url.replace("http", "ws")):
                    cells.append(_microseconds(Client(url).episode().act, state))
                plain = _in_a_batch(server, policy, episode)
            untrained(path.with_suffix(".candidate.onnx"), seed=1, **recipe)
            with running("Poise", path, first, "--decision-log", place, "--explore=0.1") as server:
                row(kind, *cells, f"{plain}; {_in_a_batch(server, policy, episode)}")
