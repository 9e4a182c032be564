"""Installed as users install it, and run outside the checkout."""

import os
import shutil
import subprocess
import sys

import pytest

from servers import BIN, ROOT, eventually, free_port, listens

pytestmark = pytest.mark.install

PLATFORMS = {
    "Windows": ("x86_64-pc-windows-msvc", "", ["train", "box2d"]),
    "macOS 14": ("aarch64-apple-darwin", "14.0", ["train", "box2d"]),
    "macOS 13": ("aarch64-apple-darwin", "13.0", []),  # torch 2.13 has no build for these two
    "Intel Mac": ("x86_64-apple-darwin", "13.0", []),
    "Linux on Arm": ("aarch64-manylinux_2_28", "", []),
}
JOB = """
import json, pathlib, signal, subprocess, sys, tempfile, urllib.request, poise
with tempfile.TemporaryDirectory() as log:
    serve = ["serve", "--port=0", "--workers=1", "--decision-log", log]
    server = subprocess.Popen([sys.executable, "-m", "poise", *serve], stderr=subprocess.PIPE)
    try:
        url = next(line["url"] for line in map(json.loads, server.stderr) if "url" in line)
        for each in (url, url.replace("http", "ws")):
            subprocess.run([sys.executable, "-m", "poise", "play", "--url", each], check=True)
        assert b"poise_actions_total" in urllib.request.urlopen(url + "/metrics").read()
    finally:
        server.terminate()
    assert server.wait() == 0 and b"Traceback" not in server.stderr.read()
    print(pathlib.Path(log, "decisions.jsonl").read_text().count("\\n"))
"""


def pip(python, *arguments):
    subprocess.run([python, "-m", "pip", "--quiet", *arguments], check=True)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_main_job(tmp_path, source):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    python, poise = tmp_path / "venv/bin/python", tmp_path / "venv/bin/poise"
    url = ROOT.as_uri().replace("file://", "git+file://localhost")  # pip 23 insists on a host
    if source == "wheel":
        pip(python, "wheel", "--no-deps", "-w", tmp_path, ROOT)
        url = next(tmp_path.glob("*.whl")).as_uri()
    clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def run(*command):
        return subprocess.run(command, cwd=tmp_path, env=clean, capture_output=True, text=True)

    pip(python, "install", f"poise @ {url}")
    assert "No module named 'torch'" in run(python, "-c", "import torch").stderr
    assert "pip install '.[train]'" in run(poise, "train").stderr
    with subprocess.Popen(
        [poise, "serve", f"--port={(port := free_port())}"], cwd=tmp_path, env=clean
    ) as server:
        try:
            eventually(lambda: listens(port))
            assert run(poise, "play", f"--url=127.0.0.1:{port}").stdout == "Return: 500\n"
        finally:
            server.terminate()

    assert "pip install '.[train]'" in run(poise, "report", ".").stderr
    if source == "git":  # the guides train from the wheel
        pip(python, "install", "-c", ROOT / "constraints.txt", f"poise[train] @ {url}")
        assert "Return: 500\n" in run(poise, "demo").stdout


def uv(*arguments, **variables):
    command = [BIN / "uv", "--quiet", "--no-python-downloads", *arguments]
    return subprocess.check_output(command, env=os.environ | variables, text=True)


@pytest.mark.parametrize("name", PLATFORMS)
def test_it_resolves_to_wheels(name):
    platform, macos, extras = PLATFORMS[name]
    flags = [f"--python-platform={platform}", "--python-version=3.12", "--only-binary=:all:"]
    flags += [f"--extra={extra}" for extra in extras]
    pins = uv(
        "pip", "compile", ROOT / "pyproject.toml", *flags, MACOSX_DEPLOYMENT_TARGET=macos or "14.0"
    )
    assert ("uvloop==" in pins) == ("gunicorn==" in pins) == (name != "Windows")


@pytest.mark.parametrize("resolution", ["lowest-direct", "highest"])
def test_it_serves_with_the_oldest_libraries_and_on_the_newest_python(tmp_path, resolution):
    """NEWEST_PYTHON names that one."""
    newest = shutil.which(os.environ.get("NEWEST_PYTHON", sys.executable))
    uv("venv", tmp_path, "--python", newest if resolution == "highest" else sys.executable)
    python = tmp_path / "bin/python"
    uv("pip", "install", "--python", python, f"--resolution={resolution}", "-e", ROOT)
    printed = subprocess.check_output([python, "-c", JOB], cwd=tmp_path, text=True)
    assert printed == "Return: 500\nReturn: 500\n1000\n"
