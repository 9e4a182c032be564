"""What the benchmarks share: pinned processes, load from wrk, and rows of a table."""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import psutil

HERE = Path(__file__).parent
POISE = Path(sys.executable).with_name("poise")
SERVER_CORE, CLIENT_CORE = (
    ["taskset", "-c", str(core)] for core in sorted(os.sched_getaffinity(0))[:2]
)
os.environ |= {
    "ORT_DISABLE_TELEMETRY": "1",
    "BENTOML_DO_NOT_TRACK": "True",
    "PYTHONPATH": os.pathsep.join(map(str, [HERE, HERE / "peers", HERE.parent / "examples"])),
}


def peer(environment, program="python"):
    return HERE.parent / ".peers" / environment / "bin" / program


def output(*command, core=SERVER_CORE):
    """The JSON on the last line that a command prints."""
    ended = subprocess.run([*core, *map(str, command)], capture_output=True, text=True)
    if ended.returncode not in (0, 3):
        sys.exit(f"{command} failed:\n{ended.stderr}")
    return json.loads((ended.stdout.splitlines() or ["null"])[-1])


def family(pid):
    return [process := psutil.Process(pid), *process.children(recursive=True)]


class Load(NamedTuple):
    per_second: float
    median_microseconds: float
    cpu_microseconds: float  # of the server, for each request


_IN_TURN = """
local all, sent = {}, 0
function init()
  for line in io.lines("body") do table.insert(all, wrk.format(nil, nil, nil, line)) end
end
function request() sent = sent + 1; return all[sent % #all + 1] end
"""


def load(url, pid, body, connections=32, seconds=2, headers=None, in_turn=False):
    """With `in_turn`, each line of `body` is one."""

    def cpu():
        return sum(sum(process.cpu_times()[:2]) for process in family(pid))

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "body").write_bytes(body)
        Path(folder, "post.lua").write_text(
            'wrk.method = "POST"; wrk.body = io.open("body", "rb"):read("*a")\n'
            'function done(_, latency) print("median " .. latency:percentile(50)) end\n'
            + _IN_TURN
            * in_turn
        )
        fields = [
            f"-H{k}: {v}"
            for k, v in ({"Content-Type": "application/json"} | (headers or {})).items()
        ]
        options = [
            "-t1",
            f"-c{connections}",
            f"-d{seconds}s",
            "--timeout=30s",
            "-spost.lua",
            *fields,
        ]
        before = cpu()
        text = subprocess.check_output([*CLIENT_CORE, "wrk", *options, url], cwd=folder, text=True)
    if "Non-2xx" in text or "Socket errors" in text:
        sys.exit(f"requests to {url} failed:\n{text}")
    patterns = (r"Requests/sec: +(\S+)", r"median (\S+)", r"(\d+) requests in")
    rate, median, count = (float(re.search(pattern, text)[1]) for pattern in patterns)
    return Load(rate, median, (cpu() - before) / count * 1e6)


def spread(values):
    """The median, then the least and the most."""
    low, middle, high = (
        f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
        for value in (min(values), statistics.median(values), max(values))
    )
    return middle if low == high else f"{middle} ({low} to {high})"


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def compare(work, ours, peers, higher_is_better=False):
    """One row for each peer, with how many times better Poise's median is."""
    for name, theirs in peers.items():
        ratio = statistics.median(theirs) / statistics.median(ours)
        row(
            work,
            spread(ours),
            name,
            spread(theirs),
            f"{1 / ratio if higher_is_better else ratio:.1f}×",
        )
