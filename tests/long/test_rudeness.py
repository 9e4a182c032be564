"""Every route, sent pipelined, unread and oversized requests, on narrow and on wide policies."""

import json
import selectors
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from functools import partial

import numpy as np
import pytest
from gymnasium import spaces
from websockets.frames import Opcode

from networks import shaped
from poise.service.api.routes import ROUTES
from policies import untrained
from servers import (
    STATE,
    Server,
    peak_megabytes,
    raw_get,
    raw_handshake,
    raw_message,
    raw_post,
)

pytestmark = pytest.mark.long

MOST_MEGABYTES = 512
MOST_PROBE_SECONDS = 0.5
JSON_BYTES = 4 << 20
NAMES = ("narrow", "wide", "deep", "image")

# In a process of its own, so that the flood's work is not counted as the service's delay.
PROBE = """
import select, sys, time, http.client
slowest = 0
while not select.select([sys.stdin], [], [], 0.02)[0]:
    started = time.perf_counter()
    connection = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]), timeout=30)
    connection.request("GET", "/health")
    assert connection.getresponse().status == 200
    slowest = max(slowest, time.perf_counter() - started)
    connection.close()
print(slowest)
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rude")
    shaped(folder / "policy.onnx", actions=5000)
    shaped(folder / "narrow.onnx")
    shaped(folder / "wide.onnx", actions=5000)
    shaped(folder / "deep.onnx", hidden=[100_000])
    untrained(folder / "image.onnx", spaces.Box(0, 255, (84, 84, 4), "uint8"))
    with Server(folder, decision_log=folder / "log", decision_log_bytes=10**8) as server:
        yield server


@contextmanager
def watched(server):
    (worker,) = server.workers
    command = [sys.executable, "-c", PROBE, str(server.port)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as probe:
        yield
        assert server.post(b" " * 2**19 + b"[0,0,0,0]").status == 200  # it waits for all before it
        slowest = float(probe.communicate()[0])
    print(f"peak {peak_megabytes(worker):.0f} MB; slowest probe {slowest:.2f} s")
    assert (
        server.workers == [worker]
        and server.metric("poise_request_seconds_count", status="500") == 0
    )
    assert peak_megabytes(worker) < MOST_MEGABYTES and slowest < MOST_PROBE_SECONDS
    assert server.metric("poise_decision_log_dropped_total") == 0


def flood(server, talks, seconds=4, reading=False):
    """For each (first, then), a connection sends the first, and then the other again and again."""
    waiting = selectors.DefaultSelector()
    events = selectors.EVENT_WRITE | (selectors.EVENT_READ if reading else 0)
    for first, then in talks:
        connection = server.connect()
        connection.setblocking(False)
        waiting.register(connection, events, [memoryview(first or then), then])
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        for key, ready in waiting.select(0.1):
            try:
                if ready & selectors.EVENT_READ:
                    key.fileobj.recv(1 << 20)
                if ready & selectors.EVENT_WRITE:
                    left, then = key.data
                    key.data[0] = left[key.fileobj.send(left) :] or memoryview(then)
                    if not key.data[0]:
                        waiting.modify(key.fileobj, selectors.EVENT_READ)
            except OSError:
                waiting.unregister(key.fileobj)
                key.fileobj.close()
    for key in list(waiting.get_map().values()):
        key.fileobj.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, b"\1\0\0\0\0\0\0\0")
        key.fileobj.close()


def paths(method, names=NAMES):
    rules = {rule for route in ROUTES if route.method == method for rule in route.rules}
    filled = {rule.replace("<policy>", name) for rule in rules for name in names}
    return sorted(path.replace("<file>", "map.js").encode() for path in filled)


def dumps(value):
    return json.dumps(value, separators=",:").encode()


def largest_batch(name):
    if name == "image":
        return dumps({"states": np.zeros((58, 84, 84, 4), int).tolist()})
    return dumps({"states": [STATE] * (200 if name == "wide" else 10_000)})


def largest_tensor():
    size = 594 * 84 * 84 * 4
    tensor = {"name": "state", "datatype": "UINT8", "shape": [594, 84, 84, 4]}
    head = dumps({"inputs": [tensor | {"parameters": {"binary_data_size": size}}]})
    split = b"Inference-Header-Content-Length: %d\r\n" % len(head)
    return raw_post(head + bytes(size), split, b"/v2/models/image/infer")


def filled(item):
    return b"[" + b",".join([item] * ((JSON_BYTES - 2) // (len(item) + 1))) + b"]"


def act(name, body):
    return raw_post(body, path=f"/policies/{name}/act".encode())


def stream(name):
    return raw_handshake(f"/policies/{name}/stream".encode())


@pytest.mark.parametrize("reading", [False, True], ids=["unread", "read"])
def test_small_requests_pipelined_on_every_route(server, reading):
    tensor = {"name": "state", "datatype": "FP32", "shape": [1, 4], "data": STATE}
    requests = [raw_get(path) for path in [*paths("GET"), b"/nowhere"]]
    for path in paths("POST"):
        requests.append(
            raw_post(dumps({"inputs": [tensor]} if b"v2" in path else STATE), path=path)
        )
    talks = [(b"", request * 2000) for request in requests]
    for frame in (raw_message(), raw_message(b"", Opcode.PING)):
        talks += [(stream(name), frame * 20_000) for name in NAMES]
    with watched(server):
        flood(server, talks * 2, 8, reading)


@pytest.mark.parametrize("name", NAMES)
def test_the_largest_batches_unread(server, name):
    body = largest_batch(name)
    talks = [(b"", act(name, body)), (stream(name), raw_message(body))]
    with watched(server):
        flood(server, talks * 40, 6)


@pytest.mark.parametrize("count", [1, 8000, 10_000])
def test_outcomes_and_decisions_that_wait_for_the_disk(server, count):
    name = "e" * (200 if count == 10_000 else 1)  # those go to a thread
    outcomes = dumps([{"episode": name, "reward": 1}] * count)
    asking = act("narrow", dumps({"state": STATE, "episode": 1}))
    talks = [(b"", raw_post(body, path=b"/reward")) for body in (outcomes, filled(b'{"a":"bc"}'))]
    with watched(server):
        flood(server, [*talks[:1] * 80, *talks[1:] * 4, *[(b"", asking * 100)] * 40], reading=True)


def test_the_largest_tensors(server):
    with watched(server):
        flood(server, [(b"", largest_tensor())] * 60, 6)


@pytest.mark.parametrize(
    "item", [b"0", b'"ab"', b"[0]", b'{"a":"bc"}', b'{"":{"":{"":{}}}}', b"[[[[[[]]]]]]"]
)
def test_bodies_that_swell_when_parsed_while_the_room_is_full(server, item):
    talks = [(b"", act(name, filled(item))) for name in ("narrow", "image", "image")]
    talks += [(stream("image"), raw_message(filled(item))), (largest_tensor()[:-1], b"")]
    with watched(server):
        flood(server, talks * 12)


def test_oversized_requests_on_every_route(server):
    too_many = dumps({"states": [STATE] * 10_001})
    chunk = b"10000\r\n" + b" " * 0x10000 + b"\r\n"
    talks = [(b"", act(name, too_many)) for name in NAMES]
    talks += [(b"", act("wide", largest_batch("narrow")))]
    for method in ("GET", "POST"):
        for path in paths(method, ["wide"]):
            head = b"%b %b HTTP/1.1\r\nHost: x\r\n" % (method.encode(), path)
            talks += [
                (head + b"Content-Length: 99999999\r\n\r\n", chunk),
                (head + b"Transfer-Encoding: chunked\r\n\r\n", chunk),
                (head + b"Transfer-Encoding: chunked\r\n\r\n", b"1\r\n \r\n" * 9999),
                (head + b"X: ", b"a" * 65536),
            ]
    for size in (1, 65536, 2 * JSON_BYTES):
        opening = stream("wide") + raw_message(b" ", fin=False)
        talks += [(opening, raw_message(b" " * size, Opcode.CONT, False) * (1 + 9999 // size))] * 5
    with watched(server):
        flood(server, talks, 6)


def test_many_idle_streams_that_each_sent_one_large_message(server):
    message = raw_message(b" " * (JSON_BYTES - 9) + b"[0,0,0,0]")
    with watched(server), ExitStack() as streams:
        for _ in range(150):
            connection = streams.enter_context(server.connect(stream("narrow") + message))
            assert any(b"action" in piece for piece in iter(partial(connection.recv, 4096), b""))


def test_many_clients_with_heads_that_never_end(server):
    head = raw_get(b"/policy")[:-2] + b"".join(b"%x:\r\n" % i for i in range(4000))
    with watched(server):
        flood(server, [(head, b"")] * 900)
