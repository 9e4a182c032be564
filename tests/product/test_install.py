"""Installed as users install it, and run outside the checkout."""

import os
import subprocess
import sys

import pytest

from servers import ROOT, eventually, free_port, listens

pytestmark = pytest.mark.install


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

    pip(python, "install", "-c", ROOT / "constraints.txt", f"poise[train] @ {url}")
    assert "Return: 500\n" in run(poise, "demo").stdout
