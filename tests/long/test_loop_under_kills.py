"""Two replicas behind nginx, on one log, killed again and again under load."""

import itertools
import json
import os
import signal
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import pytest

from poise import Client, PoiseError
from poise_training import report
from poise_training.outcomes.log import opened
from poise_training.table.reading.logs import as_table
from policies import untrained
from servers import Server, eventually, free_port, listens, nginx

pytestmark = pytest.mark.long


def insist(call, *arguments, **more):
    while True:
        try:
            return call(*arguments, **more)
        except PoiseError:
            time.sleep(0.01)


def test_no_reward_is_lost_or_counted_twice_and_no_episode_changes_sides(tmp_path):
    untrained(tmp_path / "live/p.onnx")
    untrained(tmp_path / "live/p.candidate.onnx", seed=1)
    options = {"decision_log": tmp_path / "log", "explore": 0.1, "candidate_share": 0.5}
    numbers = itertools.count()
    played = {}
    versions = defaultdict(set)
    stopping = threading.Event()

    def play(url):
        """Each state and each reward is a number of its own."""
        client = Client(url)
        while not stopping.is_set():
            episode = f"e{next(numbers)}"
            steps = [next(numbers) for _ in range(5)]
            for step in steps:
                reply = insist(client.ask, [step, 0, 0, 0], episode=episode)
                versions[episode].add(reply["version"])
                target = {"decision": reply["decision"]} if step % 2 else {"episode": episode}
                insist(client.reward, step, done=step == steps[-1], id=step, **target)
            played[episode] = steps

    ports = [free_port(), free_port()]
    replicas = [Server(tmp_path / "live", port=port, **options) for port in ports]
    with nginx(tmp_path, ports) as url, ThreadPoolExecutor(16) as pool:
        players = [pool.submit(play, url) for _ in range(16)]
        try:
            for kill in range(20):
                turn = kill % 2
                so_far = len(played)
                eventually(lambda: len(played) > so_far + 50, 60)
                if kill % 4 < 2:
                    eventually(lambda: replicas[turn].workers)[0].kill()
                else:
                    os.killpg(replicas[turn].process.pid, signal.SIGKILL)
                    replicas[turn].process.wait()
                    eventually(lambda: not listens(ports[turn]))
                    replicas[turn] = Server(tmp_path / "live", port=ports[turn], **options)
        finally:
            stopping.set()
            [player.result() for player in players]
            [replica.stop() for replica in replicas]

    assert {len(each) for each in versions.values()} == {1}
    found = report(tmp_path / "log")
    print(found.counts)
    assert (found.counts.whole_episodes, found.counts.outcomes) == (len(played), 5 * len(played))
    assert found.counts.unmatched_outcomes == found.counts.incomplete_episodes == 0
    with opened(tmp_path / "log") as log:
        log.join("p")
        with as_table(log, None) as (table, _):
            rows = [json.loads(line) for line in table.read_text().splitlines()]
    expected = sorted((step, step) for steps in played.values() for step in steps)
    assert sorted((row["state"][0], row["reward"]) for row in rows) == expected
