"""A worker's memory is bounded. tests/long/test_rudeness.py tries every route, at full size."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from networks import shaped
from servers import (
    STATE,
    Server,
    eventually,
    peak_megabytes,
    pour,
    raw_get,
    raw_handshake,
    raw_message,
    raw_post,
    read_answer,
)


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wide")
    shaped(folder / "policy.onnx", actions=5000)
    shaped(folder / "deep.onnx", hidden=[1500, 1500])
    with Server(folder, decision_log=folder / "log") as server:
        yield server


@pytest.mark.parametrize(
    ("first", "then"),
    [(b"", raw_get(b"/policy")), (b"", raw_post()), (raw_handshake(), raw_message())],
    ids=["Flask", "loop", "stream"],
)
def test_replies_that_are_never_read_do_not_pile_up(wide, first, then):
    def has_come_to_rest():
        busy = sum(wide.workers[0].cpu_times()[:2])
        time.sleep(0.2)
        return sum(wide.workers[0].cpu_times()[:2]) - busy < 0.015

    before = peak_megabytes(wide.workers[0])
    with wide.connect(first) as connection:
        pour(connection, then * 5000, 3)
        eventually(has_come_to_rest)
        assert wide.get("/health").status == 200
    assert peak_megabytes(wide.workers[0]) - before < 30


def test_a_wide_policy_takes_smaller_batches_and_logs_them_whole(wide):
    refused = wide.post({"states": [STATE] * 10_000})
    assert (refused.status, "limit of 200 states" in refused.json["error"]) == (413, True)
    tensor = {"name": "state", "datatype": "FP32", "shape": [201, 4], "data": STATE * 201}
    assert wide.post({"inputs": [tensor]}, "/v2/models/policy/infer").status == 413
    with ThreadPoolExecutor(4) as pool:  # more than may wait for the disk at once
        answers = pool.map(wide.post, [{"states": [STATE] * 200}] * 4)
    assert {answer.status for answer in answers} == {200}
    assert wide.metric("poise_decision_log_dropped_total") == 0


def test_a_small_body_that_takes_long_keeps_no_probe_waiting(wide):
    body = json.dumps({"states": np.zeros((10_000, 4), int).tolist()}).encode()
    with wide.connect(raw_post(body, path=b"/policies/deep/act")) as slow:
        time.sleep(0.1)
        assert wide.get("/health").status == 200
        slow.setblocking(False)
        with pytest.raises(BlockingIOError):
            slow.recv(1)


def test_those_who_hold_too_much_make_room():
    limit = 1 << 20
    with Server(max_json_bytes=limit, max_tensor_bytes=limit, api_key="k") as server:
        key = b"Authorization: Bearer k\r\n"
        unfinished = [server.connect(raw_post(b" " * limit, key)[:-9]) for _ in range(30)]
        assert server.post(authorization="Bearer k").status == 200
        for connection in unfinished:
            connection.sendall(b"[0,0,0,0]")
        statuses = [read_answer(connection).status for connection in unfinished]
        assert set(statuses) == {200, 503} and statuses.count(200) >= 10
        assert read_answer(server.connect(raw_post(b" " * limit)[:-9])).status == 401
