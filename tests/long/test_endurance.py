"""The service under load, for longer than `make test` can wait. Needs wrk and nginx."""

import json
import resource
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from gymnasium import spaces

from poise import Client, Policy
from poise.policy.policy import BUNDLED
from policies import put, untrained
from servers import BIN, STATE, Server, eventually, free_port, nginx, peak_megabytes

pytestmark = pytest.mark.long


@contextmanager
def wrk(url, folder):
    """Full load, of which no request may fail."""
    (script := folder / "post.lua").write_text(f'wrk.method = "POST"; wrk.body = "{STATE}"')
    command = ["wrk", "-t1", "-c32", "-d600s", "--timeout=10s", f"-s{script}", f"{url}/act"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield
        finally:
            process.send_signal(2)
        print(report := process.communicate()[0])
    assert "requests in" in report and "Non-2xx" not in report and "Socket errors" not in report


def test_100_swaps_under_load(tmp_path):
    versions = [untrained(tmp_path / f"{seed}.onnx", actions=5, seed=seed) for seed in range(101)]
    put(path := tmp_path / "live.onnx", versions[0].file.content)
    replies, done = [], threading.Event()

    def ask(seed):
        client, rng = Client(server.url), np.random.default_rng(seed)
        while not done.wait(0.002):
            replies.append((state := rng.normal(size=4), client.ask(state)))

    with (
        Server(path, workers=2) as server,
        wrk(server.url, tmp_path),
        ThreadPoolExecutor(4) as pool,
    ):
        askers = pool.map(ask, range(4))
        try:
            for i, policy in enumerate(versions[1:]):
                if i % 10 == 9:
                    put(path, policy.file.content[: len(policy.file.content) * i // 100])
                    eventually(lambda: server.metric("poise_policy_stale"))
                else:
                    put(path, policy.file.content)
                    eventually(
                        lambda: server.metric("poise_policy_workers", version=policy.version) == 2
                    )
        finally:
            done.set()
        list(askers)
    by_version = {policy.version: policy for policy in versions}
    assert len({reply["version"] for _, reply in replies}) > 80
    assert all(
        by_version[reply["version"]].act(state) == reply["action"] for state, reply in replies
    )


def test_replicas_restart_in_turn_behind_nginx(tmp_path):
    ports = [free_port(), free_port()]
    replicas = [Server(port=port) for port in ports]
    try:
        with nginx(tmp_path, ports) as url:
            assert Client(url.replace("http", "ws")).act(STATE) == Policy.load(BUNDLED).act(STATE)
            with wrk(url, tmp_path):
                for turn in (0, 1) * 3:
                    eventually(lambda: replicas[turn].metric("poise_actions_total") > 2000)
                    assert replicas[turn].stop() == 0
                    replicas[turn] = Server(port=ports[turn])
    finally:
        for replica in replicas:
            replica.stop()


def test_a_million_requests_leave_memory_flat(tmp_path):
    with (
        Server(decision_log=tmp_path, decision_log_bytes=10**7) as server,
        wrk(server.url, tmp_path),
    ):
        (worker,), sizes = server.workers, []
        for mark in (100_000, 1_100_000):
            while server.metric("poise_actions_total") < mark:
                time.sleep(0.5)
            sizes.append(worker.memory_info().rss / 1e6)
    print("MB before and after:", sizes)
    assert sizes[1] - sizes[0] < 8


def test_ten_bodies_at_the_limit_stay_within_512_mb(tmp_path):
    untrained(tmp_path / "policy.onnx", spaces.Box(0, 255, (84, 84, 4), "uint8"))
    untrained(tmp_path / "vector.onnx")
    size = 594 * 84 * 84 * 4
    tensor = {"name": "state", "datatype": "UINT8", "shape": [594, 84, 84, 4]}
    head = json.dumps({"inputs": [tensor | {"parameters": {"binary_data_size": size}}]}).encode()
    images = json.dumps({"states": np.zeros((58, 84, 84, 4), int).tolist()}, separators=",:")

    def filled(item):
        return "[" + ",".join([item] * ((2**22 - 2) // (len(item) + 1))) + "]"

    requests = [
        (
            200,
            head + bytes(size),
            "/v2/models/policy/infer",
            {"inference_header_content_length": len(head)},
        ),
        (200, images, "/act", {}),
        *((400, filled(item), "/policies/vector/act", {}) for item in ("0", "0.5", '"ab"')),
        *((413, filled(item), "/policies/vector/act", {}) for item in ("[]", "{}")),
        # A batch of images may have this many lists, so these are parsed.
        *((400, filled(item), "/act", {}) for item in ("[]", "{}", '{"a":"bc"}')),
    ]
    with Server(tmp_path) as server, ThreadPoolExecutor(10) as pool:
        for status, body, path, headers in requests:
            answers = [pool.submit(server.post, body, path, **headers) for _ in range(10)]
            slowest = 0
            while not all(answer.done() for answer in answers):
                started = time.perf_counter()
                assert server.get("/health").status == 200
                slowest = max(slowest, time.perf_counter() - started)
            assert {answer.result().status for answer in answers} == {status}
            print(f"peak {peak_megabytes(server.workers[0]):.0f} MB; slowest probe {slowest:.2f} s")
        assert peak_megabytes(server.workers[0]) < 512


def test_diff_reads_a_million_lines_in_bounded_memory(tmp_path):
    states = np.random.default_rng(0).normal(0, 0.05, (1000, 4)).tolist()
    lines = "".join(json.dumps({"state": state, "action": 0}) + "\n" for state in states)
    (tmp_path / "log.jsonl").write_text(lines * 1000)

    def limit_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (300 << 20, 300 << 20))

    command = [BIN / "poise", "diff", tmp_path, BUNDLED, "--json"]
    printed = subprocess.check_output(command, preexec_fn=limit_memory)
    assert json.loads(printed)["decisions"] == 10**6


def test_schemathesis_at_length(zoo_front, tmp_path):
    command = zoo_front.schemathesis()
    # It cannot make up 28,224 pixels.
    subprocess.run(
        [*command, "--exclude-path=/policies/image/act", "--max-examples=200"],
        cwd=tmp_path,
        check=True,
    )


@pytest.mark.parametrize("files", [["p", "p.candidate"], ["p.candidate"]])
def test_schemathesis_during_a_trial(tmp_path, files):
    for seed, stem in enumerate(files):
        untrained(tmp_path / f"live/{stem}.onnx", seed=seed, history=1)
    options = {"decision_log": tmp_path / "log", "explore": 0.5, "candidate_share": 0.5}
    with Server(tmp_path / "live", **options) as server:
        paths = "--include-path-regex=^/(act|reward|policy|policies)$"
        command = [*server.schemathesis(), paths, "--max-examples=100"]
        subprocess.run(command, cwd=tmp_path, check=True)
