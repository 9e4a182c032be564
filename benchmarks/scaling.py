"""Ten times the job should cost at most ten times the time and the memory."""

import shutil
import socket
import statistics
import sys
import tempfile
import time
from pathlib import Path

from measure import POISE, load, output, row
from poise import Client
from poise.policy.policy import BUNDLED
from serving import cartpole_states, megabytes, request, running

PEAK = """
import json, resource, subprocess, sys
seconds = json.loads(subprocess.check_output(sys.argv[1:]))["learning_seconds"]
print([seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e3])
"""
ONE = request("Poise", cartpole_states(1))


def training(setting, size):
    with tempfile.TemporaryDirectory() as folder:
        flags = [
            "--preset=none",
            "--set=steps=20000",
            f"--set={setting}={size}",
            "--out",
            folder,
            "--json",
        ]
        return output(sys.executable, "-c", PEAK, POISE, "train", *flags)


def serving(states=1, connections=4):
    path, body = request("Poise", cartpole_states(states))
    with running("Poise", BUNDLED, ONE) as server:
        rounds = [load(server.url + path, server.pid, body, connections) for _ in range(5)]
        cpu = statistics.median(each.cpu_microseconds for each in rounds)
        return cpu * connections / 1e6, megabytes(server.pid)


def policies(count):
    with tempfile.TemporaryDirectory() as folder:
        for name in ["policy", *range(count - 1)]:
            shutil.copy(BUNDLED, Path(folder, f"{name}.onnx"))
        with running("Poise", folder, ONE) as server:
            return server.startup_seconds, megabytes(server.pid)


def tenfold():
    for work, size, measure in [
        ("steps", 20_000, lambda size: training("steps", size)),
        ("replay_size", 10**6, lambda size: training("replay_size", size)),
        ("batch_size", 128, lambda size: training("batch_size", size)),
        ("states in a request", 1000, lambda size: serving(states=size)),
        ("connections, each asking once", 90, lambda size: serving(connections=size)),
        ("policies, to start", 20, policies),
    ]:
        (time_before, memory_before), (time_after, memory_after) = measure(size), measure(10 * size)
        growth = f"time {time_after / time_before:.1f}×, memory {memory_after / memory_before:.1f}×"
        row(f"From {size:,} to {10 * size:,} {work}", growth, "", "", "")


def stalled():
    with running("Poise", BUNDLED, ONE) as server:
        address = ("127.0.0.1", int(server.url.rpartition(":")[2]))
        held, milliseconds = [socket.create_connection(address) for _ in range(1000)], []
        for i, connection in enumerate(held):
            connection.sendall(
                b"POST /act HTTP/1.1\r\nContent-Length: 9\r\n" + b"\r\n[0," * (i % 2)
            )
        time.sleep(0.2)
        for _ in range(1000):
            started = time.perf_counter()
            with Client(server.url) as client:
                client.act([0, 0, 0, 0])
            milliseconds.append(1e3 * (time.perf_counter() - started))
            time.sleep(0.002)
    figures = f"median {statistics.median(milliseconds):.2f}, slowest {max(milliseconds):.1f}"
    row("A new client beside 1,000 stalled ones, ms", figures, "", "", "")
