"""The guides, followed word for word in an empty folder; and the reference, against the code."""

import json
import os
import re
import shutil
import signal
import subprocess
from contextlib import suppress
from dataclasses import fields

import pytest

from poise import Policy
from poise.service.options import Options
from poise_training.settings import Settings
from servers import ROOT, environment, free_port

PROGRAMS = {"python": ("python", "a.py"), "js": ("node", "act.mjs"), "java": ("java", "Act.java")}


def follow(folder, *pages):
    """Run the pages' code blocks in one shell, on a free port, and give what they print."""
    port, script = free_port(), ["set -eo pipefail"]
    text = "".join((ROOT / "docs" / page).read_text() for page in pages).replace(
        ":8000", f":{port}"
    )
    for before, language, code in re.findall(r"([^\n]*)\n\n```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "sh":
            script.append(code)
        elif name := re.search(r"as `(\S+\.toml)`", before):
            (folder / name[1]).write_text(code)
        elif language in PROGRAMS and shutil.which(
            PROGRAMS[language][0], path=environment()["PATH"]
        ):
            (folder / PROGRAMS[language][1]).write_text(code)
            script.append(" ".join(PROGRAMS[language]))
    env = environment(PORT=port, POISE_URL=f"http://127.0.0.1:{port}", PYTHONPATH="", no_proxy="*")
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


def test_your_environment_and_after_the_first_deployment(tmp_path):
    shutil.copy(ROOT / "examples/bakery.py", tmp_path)
    printed = follow(tmp_path, "your-environment.md", "after-deployment.md")
    assert (
        printed.count("The policy is clearly better") == 3
    )  # than the rule, scratch and the old one
    means = dict(re.findall(r'feature_mean{feature="cost",over="(\w+)".* (\S+)', printed))
    assert float(means["recent"]) == pytest.approx(220, abs=5)
    assert float(means["training"]) == pytest.approx(130, abs=5)
    assert re.search(r'unfamiliar_total{feature="cost".* [1-9]', printed)
    assert re.search(r"[1-9][\d,]* of [\d,]+ decisions would change", printed)
    served = re.findall(r'"name":"bakery","version":"(\w+)"', printed)
    assert served == [Policy.load(tmp_path / "runs" / run).version for run in ("v2", "v1")]


def test_your_table(tmp_path):
    shutil.copy(ROOT / "examples/offers.py", tmp_path)
    printed = follow(tmp_path, "your-table.md")
    assert printed.count("The policy is clearly better") == 2
    assert '{"action":"discount",' in printed


@pytest.mark.guide
def test_the_loop(tmp_path):
    for example in ("bakery.py", "chain.py"):
        shutil.copy(ROOT / "examples" / example, tmp_path)
    printed = follow(tmp_path, "the-loop.md")
    assert '{"stored":1}' in printed and "since the returns jumped" in printed
    assert (tmp_path / "decisions/report.png").exists()
    first, _ = re.findall(r"^Promoted\. (\w+)", (tmp_path / "steps.txt").read_text(), re.M)[-2:]
    assert Policy.load(tmp_path / "live/bakery.onnx").version == first  # it was rolled back


def test_actions_states_and_memory(tmp_path):
    shutil.copy(ROOT / "examples/shop.py", tmp_path)
    printed = follow(tmp_path, "actions-and-states.md")
    assert "The policy is clearly better" in printed and "Remembered steps: 2" in printed


def test_the_tutorial(tmp_path):
    printed = follow(tmp_path, "tutorial.md")
    assert "Return: 500\n" in printed and "Total: 500.0\n" in printed
    assert bool(re.search("Action: [01]", printed)) == bool(shutil.which("node"))
    assert ('Reply: {"action":' in printed) == bool(shutil.which("java"))


def test_training_from_python(tmp_path):
    assert "A random policy scores" in follow(tmp_path, "training.md")


def cell(default):
    return "" if default in (None, ()) else f"`{json.dumps(default)}`"


def setting_rows():
    return [
        f"| `{name}` | {cell(f.default)} | {f.description} |"
        for name, f in Settings.model_fields.items()
    ]


def option_rows():
    return [
        f"| `--{f.name.replace('_', '-')}` | {cell(f.default)} | {f.metadata['help']} |"
        for f in fields(Options)[1:]
    ]


def test_the_reference_lists_every_setting_and_option():
    lines = "".join(page.read_text() for page in ROOT.glob("docs/*reference.md")).splitlines()
    assert [row for row in setting_rows() + option_rows() if row not in lines] == []


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / link).exists(), f"{page.name}: {link}"
