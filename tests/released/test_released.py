"""Files that a release wrote, and what that release did with them. Never make them again."""

import json
import shutil
from pathlib import Path

import pytest

from poise import Policy
from poise_training import train
from runs import run
from servers import Server, poise

FILES = Path(__file__).with_name("1ab8c46")
EXPECTED = json.loads((FILES / "expected.json").read_text())


def assert_answers_alike(reply, released):
    assert reply["action"] == released["action"]
    assert reply["q_values"] == pytest.approx(released["q_values"], rel=1e-4)


def test_policies_serve_as_they_did():
    with Server(FILES) as server:
        for name, exchanges in EXPECTED["answers"].items():
            for exchange in exchanges:
                reply = server.post(exchange["body"], f"/policies/{name}/act").json
                assert_answers_alike(reply, exchange["reply"])
                assert reply["version"] == exchange["reply"]["version"]


def test_a_checkpoint_exports_as_it_did(tmp_path):
    assert run("export", FILES / "run", "--out", tmp_path / "now.onnx").exit_code == 0
    shutil.copy(FILES / "exported.onnx", tmp_path / "then.onnx")
    with Server(tmp_path) as server:
        for exchange in EXPECTED["answers"]["dict"]:
            now = server.post(exchange["body"], "/policies/now/act").json
            then = server.post(exchange["body"], "/policies/then/act").json
            assert_answers_alike(now, then)
    now, then = (Policy.load(tmp_path / f"{name}.onnx").metadata for name in ("now", "then"))
    assert (now.features, now.seen, now.masked) == (then.features, then.seen, then.masked)


def test_a_checkpoint_resumes(tmp_path):
    shutil.copytree(FILES / "run", tmp_path / "run")
    seen = []
    result = train(out=tmp_path / "run", resume=True, progress=False, callback=seen.append)
    assert 550 < seen[0].steps < 650 and seen[0].episodes == 20  # where it was saved
    assert result.steps == pytest.approx(EXPECTED["resumed"]["steps"], abs=4)
    assert result.updates == pytest.approx(EXPECTED["resumed"]["updates"], abs=1)


def test_a_checkpoint_and_a_settings_file_start_a_new_run(tmp_path):
    result = train(
        out=tmp_path, config=FILES / "run/config.toml", start_from=FILES / "run", progress=False
    )
    assert result.updates > 300 and Policy.load(tmp_path).metadata.masked


def test_a_decision_log_gives_the_diff_that_it_did():
    ended = poise("diff", FILES / "decisions.jsonl", FILES / "exported.onnx", "--json", "--top=2")
    found, released = json.loads(ended.stdout), EXPECTED["diff"]
    for key in ("decisions", "changed", "unreadable_lines", "changes"):
        assert found[key] == released[key]
    for now, then in zip(found["largest"], released["largest"], strict=True):
        assert now["request_id"] == then["request_id"]
        assert now["gain"] == pytest.approx(then["gain"], rel=1e-4)
