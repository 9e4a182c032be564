"""The guides, followed word for word in an empty folder, from a wheel with the train extra."""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

from poise import Policy
from servers import BIN, ROOT, environment, free_port

PROGRAMS = {"python": ("python", "a.py"), "js": ("node", "act.mjs"), "java": ("java", "Act.java")}


@pytest.fixture(scope="module", params=[pytest.param("wheel", marks=pytest.mark.install)])
def programs(request, tmp_path_factory):
    """The folder with `python` and `poise`."""
    if request.param == "checkout":
        return BIN
    folder = tmp_path_factory.mktemp("installed")
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    pip = [folder / "bin/pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "-w", folder, ROOT], check=True)
    (wheel,) = folder.glob("*.whl")
    subprocess.run([*pip, "install", "-c", ROOT / "constraints.txt", f"{wheel}[train]"], check=True)
    return folder / "bin"


def follow(programs, folder, *pages):
    """Run the pages' code blocks in one shell, on a free port, and give what they print."""
    port, script = free_port(), ["set -eo pipefail"]
    path = f"{programs}{os.pathsep}{os.environ['PATH']}"
    text = "".join((ROOT / "docs" / page).read_text() for page in pages).replace(
        ":8000", f":{port}"
    )
    for before, language, code in re.findall(r"([^\n]*)\n\n```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "sh":
            script.append(code)
        elif name := re.search(r"as `(\S+\.toml)`", before):
            (folder / name[1]).write_text(code)
        elif language in PROGRAMS and shutil.which(PROGRAMS[language][0], path=path):
            (folder / PROGRAMS[language][1]).write_text(code)
            script.append(" ".join(PROGRAMS[language]))
    env = environment(PORT=port, POISE_URL=f"http://127.0.0.1:{port}", PYTHONPATH="", no_proxy="*")
    env["PATH"] = path
    with (folder / "out").open("w") as out:
        shell = subprocess.Popen(
            ["bash", "-c", "\n".join(script)],
            cwd=folder,
            env=env,
            stdout=out,
            start_new_session=True,
        )
    try:
        assert shell.wait(400) == 0
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGTERM)
    return (folder / "out").read_text()


def test_your_environment_and_after_the_first_deployment(programs, tmp_path):
    shutil.copy(ROOT / "examples/bakery.py", tmp_path)
    printed = follow(programs, tmp_path, "your-environment.md", "after-deployment.md")
    assert printed.count("The policy is clearly better") == 3  # than the rule, scratch and v1
    means = dict(re.findall(r'feature_mean{feature="cost",over="(\w+)".* (\S+)', printed))
    assert float(means["recent"]) == pytest.approx(220, abs=5)
    assert float(means["training"]) == pytest.approx(130, abs=5)
    assert re.search(r'unfamiliar_total{feature="cost".* [1-9]', printed)
    assert re.search(r"[1-9][\d,]* of [\d,]+ decisions would change", printed)
    served = re.findall(r'"name":"bakery","version":"(\w+)"', printed)
    assert served == [Policy.load(tmp_path / "runs" / run).version for run in ("v2", "v1")]


def test_your_table(programs, tmp_path):
    shutil.copy(ROOT / "examples/offers.py", tmp_path)
    printed = follow(programs, tmp_path, "your-table.md")
    assert printed.count("The policy is clearly better") == 2
    assert '{"action":"discount",' in printed


def test_the_loop(programs, tmp_path):
    for example in ("bakery.py", "chain.py"):
        shutil.copy(ROOT / "examples" / example, tmp_path)
    printed = follow(programs, tmp_path, "the-loop.md")
    assert '{"stored":1}' in printed and "The candidate is clearly better" in printed
    assert (tmp_path / "decisions/report.png").exists()
    first, _ = re.findall(r"^Promoted\. (\w+)", (tmp_path / "steps.txt").read_text(), re.M)[-2:]
    assert Policy.load(tmp_path / "live/bakery.onnx").version == first  # it was rolled back


def test_actions_states_and_memory(programs, tmp_path):
    shutil.copy(ROOT / "examples/shop.py", tmp_path)
    printed = follow(programs, tmp_path, "actions-and-states.md")
    assert "The policy is clearly better" in printed and "Remembered steps: 2" in printed


@pytest.mark.parametrize(
    "programs", ["checkout", pytest.param("wheel", marks=pytest.mark.install)], indirect=True
)
def test_the_tutorial(programs, tmp_path):
    printed = follow(programs, tmp_path, "tutorial.md")
    assert "Return: 500\n" in printed and "Total: 500.0\n" in printed
    assert bool(re.search("Action: [01]", printed)) == bool(shutil.which("node"))
    assert ('Reply: {"action":' in printed) == bool(shutil.which("java"))


def test_training_from_python(programs, tmp_path):
    assert "A random policy scores" in follow(programs, tmp_path, "training.md")
