"""What the package may import."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter

from servers import ROOT

AS_ON_WINDOWS = """
import os, sys
import filelock, flask, numpy, onnxruntime, subprocess  # they choose by the real platform
sys.modules |= dict.fromkeys(["fcntl", "resource", "uvloop", "gunicorn"])
for name in ("fork", "pread", "pwrite", "memfd_create"):
    delattr(os, name)
import poise
from poise.cli import main
poise.Client()
app = poise.create_app(decision_log=sys.argv[1]).test_client()
print(app.post("/act", json=[0, 0, 0, 0]).status, app.get("/metrics").status)
sys.platform = "win32"
main(["serve"])
"""


def test_no_imports_run_in_a_circle():
    """Those within functions and for type checking count too."""
    imports = {}
    for path in (ROOT / "serving/poise").glob("*/**/*.py"):
        name = ".".join(path.relative_to(ROOT / "serving").with_suffix("").parts)
        found = [n for n in ast.walk(ast.parse(path.read_text())) if isinstance(n, ast.ImportFrom)]
        imports[name.removesuffix(".__init__")] = {
            *(each.module for each in found),
            *(f"{each.module}.{alias.name}" for each in found for alias in each.names),
        }
    assert "poise.service.core" in TopologicalSorter(imports).static_order()


def test_without_unix_all_works_but_serve_which_says_what_to_use(tmp_path):
    command = [sys.executable, "-c", AS_ON_WINDOWS, tmp_path]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert (ended.stdout, ended.returncode) == ("200 OK 200 OK\n", 1), ended.stderr
    assert "run it in the container" in ended.stderr
    assert (tmp_path / "decisions.jsonl").read_text().count("\n") == 1
