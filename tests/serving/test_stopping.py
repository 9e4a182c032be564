"""However the service is stopped, it is prompt, and the log has every decision that it answered."""

import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from networks import shaped
from poise import Client
from poise.errors import ServiceError
from servers import STATE, Server, eventually, pour, raw_handshake, raw_message, raw_post


def logged(folder, request_id=None):
    lines = (line for file in folder.glob("*.jsonl") for line in file.read_text().splitlines())
    return sum(request_id in (None, json.loads(line)["request_id"]) for line in lines)


def ask_until_refused(url):
    answered = 0
    with Client(url) as client, suppress(ServiceError):
        while True:
            client.act(STATE)
            answered += 1
    return answered


def pipeline_until_closed(server):
    with server.connect(raw_post() * 500) as connection, connection.makefile("rb") as replies:
        return replies.read().count(b'"action"')


@pytest.mark.parametrize(
    "way",
    ["TERM master", "INT master", "QUIT master", "TERM all", "INT all", "QUIT all", "HUP all"],
)
def test_the_decisions_answered_are_the_lines_logged(tmp_path, way):
    name, whom = way.split()
    hanging_up = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests may run under nohup
    with Server(workers=2, decision_log=tmp_path) as server, ThreadPoolExecutor(5) as pool:
        signal.signal(signal.SIGHUP, hanging_up)
        urls = [server.url, server.url.replace("http", "ws")] * 2
        asking = [pool.submit(ask_until_refused, url) for url in urls]
        eventually(lambda: server.metric("poise_actions_total") > 100)
        asking.append(pool.submit(pipeline_until_closed, server))
        time.sleep(0.02)
        (os.killpg if whom == "all" else os.kill)(server.process.pid, signal.Signals[f"SIG{name}"])
        assert server.process.wait(5) == 0
    assert sum(each.result() for each in asking) == logged(tmp_path) > 100


def test_clients_that_never_read_do_not_hold_it_up(tmp_path):
    batch = json.dumps({"states": [STATE] * 50}).encode()
    shaped(tmp_path / "policy.onnx", actions=5000)
    with Server(tmp_path, decision_log=tmp_path) as server:
        deaf = [server.connect(raw_handshake()), server.connect()]
        pour(deaf[0], raw_message(batch), 5)
        pour(deaf[1], raw_post(batch), 5)
        server.post(x_request_id="last")
        server.process.terminate()
        assert server.process.wait(4) == 0
    assert logged(tmp_path, "last") == 1


def test_other_signals_and_a_hang_up_under_nohup_stop_nothing():
    hanging_up = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    with Server() as server:
        signal.signal(signal.SIGHUP, hanging_up)
        (worker,) = server.workers
        for number in (signal.SIGUSR1, signal.SIGUSR2, signal.SIGWINCH):
            os.killpg(server.process.pid, number)
        assert server.post().status == 200 and server.workers == [worker]
        os.killpg(server.process.pid, signal.SIGHUP)
        eventually(lambda: worker not in server.workers)
        time.sleep(0.3)
        assert server.post().status == 200


def test_kill_9_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    before = set(Path("/dev/shm").glob("poise*"))
    server = Server()
    os.killpg(server.process.pid, signal.SIGKILL)
    server.process.wait()
    assert set(Path("/dev/shm").glob("poise*")) <= before and not [*tmp_path.glob("*poise*")]
