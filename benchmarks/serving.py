"""Poise's service beside its peers. A server has one core, and its clients another."""

import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from measure import (
    CLIENT_CORE,
    HERE,
    POISE,
    SERVER_CORE,
    compare,
    family,
    load,
    output,
    peer,
    row,
    spread,
)
from poise.policy.policy import BUNDLED

ROUNDS, INFER = 3, "/v2/models/cartpole/infer"
PEERS = ("bare ASGI", "FastAPI", "MLServer", "LitServe", "BentoML")
RNG = np.random.default_rng(0)


class Running(NamedTuple):
    url: str
    pid: int
    startup_seconds: float


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def command(name, policy, port, folder, workers):
    if name == "MLServer":  # inference in its own process, with no metrics and no compression
        ports = {"host": "127.0.0.1", "http_port": port, "grpc_port": free_port()}
        lean = {
            "parallel_workers": 0,
            "debug": False,
            "metrics_endpoint": None,
            "gzip_enabled": False,
        }
        model = {"name": "cartpole", "implementation": "mlserver_app.Act"}
        Path(folder, "settings.json").write_text(json.dumps(ports | lean))
        Path(folder, "model-settings.json").write_text(json.dumps(model))
    address = ["--host=127.0.0.1", f"--port={port}"]
    uvicorn = ["--loop=uvloop", "--http=httptools", "--no-access-log", "--lifespan=off"]
    return {
        "Poise": [POISE, "serve", policy, *address, f"--workers={workers}"],
        "bare ASGI": [peer("serving", "uvicorn"), "bare_app:app", *address, *uvicorn],
        "FastAPI": [peer("serving", "uvicorn"), "fastapi_app:app", *address, *uvicorn],
        "MLServer": [peer("mlserver", "mlserver"), "start", folder],
        "LitServe": [peer("serving"), HERE / "peers/litserve_app.py", str(port)],
        "BentoML": [peer("serving", "bentoml"), "serve", "bentoml_app:Act", *address],
    }[name]


def request(name, states, v2=False):
    """The path and the body that ask this server about these states."""
    if v2 or name == "MLServer":
        datatype = "UINT8" if states.dtype == np.uint8 else "FP32"
        tensor = {"name": "state", "datatype": datatype, "shape": states.shape}
        return INFER, json.dumps({"inputs": [tensor | {"data": states.ravel().tolist()}]}).encode()
    body = {"state": states[0].tolist()} if len(states) == 1 else {"states": states.tolist()}
    return "/act", json.dumps(body).encode()


def answers(port, path, body):
    with suppress(OSError, http.client.HTTPException):
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
        connection.request("POST", path, body, {"Content-Type": "application/json"})
        return connection.getresponse().status == 200


@contextmanager
def running(name, policy, first_request, *flags, workers=1):
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        port, started = free_port(), time.perf_counter()
        process = subprocess.Popen(
            [*SERVER_CORE, *command(name, policy, port, folder, workers), *flags],
            env=os.environ | {"POLICY": str(policy), "BENTOML_HOME": folder},
            **{"cwd": folder, "stdout": log, "stderr": log, "start_new_session": True},
        )
        try:
            while not answers(port, *first_request):
                if process.poll() is not None or time.perf_counter() - started > 90:
                    sys.exit(f"{name} did not start:\n{log.seek(0) or log.read()[-3000:]}")
                time.sleep(0.01)
            yield Running(f"http://127.0.0.1:{port}", process.pid, time.perf_counter() - started)
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(5)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def cartpole_states(count):
    return RNG.normal(0, 0.05, (count, 4))


def megabytes(pid):
    """Memory that the processes share, libraries included, is counted once."""

    def kilobytes(file, field):
        texts = (Path(f"/proc/{process.pid}/{file}").read_text() for process in family(pid))
        return [int(text.partition(f"{field}:")[2].split()[0]) for text in texts]

    return (sum(kilobytes("smaps_rollup", "Pss_Anon")) + max(kilobytes("status", "RssFile"))) / 1e3


def vectors():
    one, batch, found = (
        cartpole_states(1),
        cartpole_states(1000),
        defaultdict(lambda: defaultdict(list)),
    )
    for _ in range(ROUNDS):
        for name in ("Poise", *PEERS):
            with running(name, BUNDLED, request(name, one)) as server:
                for work, figure in _vector_figures(name, server, one, batch):
                    found[work][name].append(figure)
    for work, figures in found.items():
        ours = figures.pop("Poise")
        compare(work, ours, figures or {"FastAPI": found[EPISODE]["FastAPI"]}, "requests/s" in work)


EPISODE = "A 500-step episode, ms"


def _vector_figures(name, server, one, batch):
    def loaded(states, v2=False, **how):
        path, body = request(name, states, v2)
        return load(server.url + path, server.pid, body, **how)

    if name != "MLServer":  # it has only V2, which is a row of its own
        yield "One state, requests/s", (busy := loaded(one)).per_second
        yield "One state, CPU µs", busy.cpu_microseconds
        yield "One connection, median µs", loaded(one, connections=1).median_microseconds
        yield "1,000 states, requests/s", loaded(batch, connections=4).per_second
    if name in ("Poise", "MLServer"):
        yield "V2, one state, requests/s", loaded(one, v2=True).per_second
        yield "V2, 1,000 states, requests/s", loaded(batch, v2=True, connections=4).per_second
    yield "Memory, MB", megabytes(server.pid)
    yield "Start to first answer, s", server.startup_seconds
    episode = HERE / "episode.py"
    if name == "FastAPI":
        yield (
            EPISODE,
            1e3 * output(peer("serving"), episode, "requests", server.url, core=CLIENT_CORE),
        )
    if name == "Poise":
        for work, url in (
            (EPISODE, server.url),
            ("The same on the stream, ms", "ws" + server.url[4:]),
        ):
            yield work, 1e3 * output(sys.executable, episode, "poise", url, core=CLIENT_CORE)


def images():
    image = RNG.integers(0, 256, (1, 4, 84, 84), np.uint8)
    found, as_bytes = defaultdict(lambda: defaultdict(list)), []
    tensor = {"name": "state", "datatype": "UINT8", "shape": image.shape}
    head = json.dumps(
        {"inputs": [tensor | {"parameters": {"binary_data_size": image.size}}]}
    ).encode()
    binary = {"Inference-Header-Content-Length": len(head)}
    with tempfile.TemporaryDirectory() as folder:
        brief = [
            "--steps=100",
            "--set=replay_size=100",
            "--set=episode_limit=9",
            "--set=checkpoint_every=99",
        ]
        policy = Path(
            output(POISE, "train", "ALE/Pong-v5", *brief, "--out", folder, "--json")["policy"]
        )
        for _ in range(ROUNDS):
            for name in ("Poise", "bare ASGI", "FastAPI", "MLServer"):
                with running(name, policy, request(name, image)) as server:
                    infer = server.url + (
                        INFER if name == "MLServer" else "/v2/models/policy/infer"
                    )
                    if name != "MLServer":
                        asking = server.url + "/act", server.pid, request(name, image)[1]
                        found["An image as JSON"][name].append(load(*asking, 4).per_second)
                    if name in ("Poise", "MLServer"):
                        asking = infer, server.pid, request(name, image, v2=True)[1]
                        found["V2, an image as JSON"][name].append(load(*asking, 4).per_second)
                    if name == "Poise":
                        asking = infer, server.pid, head + image.tobytes()
                        as_bytes.append(load(*asking, 4, headers=binary).per_second)
    for work, rates in found.items():
        compare(f"{work}, requests/s", rates.pop("Poise"), rates, True)
    row("V2, an image as bytes, requests/s", spread(as_bytes), "", "", "")


def decision_log():
    """Each round has new servers, as two processes of one program can differ by a few percent."""
    path, body = request("Poise", cartpole_states(1))

    def rate(*flags):
        with running("Poise", BUNDLED, (path, body), *flags) as server:
            return load(server.url + path, server.pid, body).per_second

    with tempfile.TemporaryDirectory() as folder:
        costs = [100 - 100 * rate("--decision-log", folder) / rate() for _ in range(11)]
    row("Throughput that the decision log costs, %", spread(costs), "", "", "")


def help_time():
    seconds = []
    for _ in range(20):
        started = time.perf_counter()
        subprocess.run([POISE, "--help"], check=True, capture_output=True)
        seconds.append(time.perf_counter() - started)
    row("`poise --help`, s", spread(seconds), "", "", "")
