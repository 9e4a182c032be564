"""Files that release 0.2 wrote, and what it did with them. Never make them again."""

import json
import shutil
from pathlib import Path

import pytest

from poise import Policy, create_app
from poise_training import train
from runs import run
from servers import Server, poise

FILES = Path(__file__).with_name("f4459e5")
EXPECTED = json.loads((FILES / "expected.json").read_text())
LOGGED = [json.loads(line) for line in (FILES / "decisions.jsonl").read_text().splitlines()]


def assert_answers_alike(reply, released):
    assert reply["q_values"] == pytest.approx(released["q_values"], rel=1e-4, abs=1e-5)
    for key in ("action", "memory", "unfamiliar"):
        assert reply.get(key) == released.get(key)


def test_policies_serve_as_they_did():
    with Server(FILES) as server:
        for name, exchanges in EXPECTED["answers"].items():
            for exchange in exchanges:
                reply = server.post(exchange["body"], f"/policies/{name}/act").json
                assert_answers_alike(reply, exchange["reply"])
                assert reply["version"] == exchange["reply"]["version"]


def test_a_trial_keeps_each_episode_on_its_side(tmp_path):
    shutil.copy(FILES / "table.onnx", tmp_path / "offers.onnx")
    shutil.copy(FILES / "improved.onnx", tmp_path / "offers.candidate.onnx")
    app = create_app(tmp_path, candidate_share=0.5).test_client()
    decisions = [line for line in LOGGED if "state" in line]
    batch = {f"{key}s": [line[key] for line in decisions] for key in ("state", "episode")}
    assert app.post("/act", json=batch).json["versions"] == [line["version"] for line in decisions]


def test_a_policy_is_still_better_than_its_table():
    ended = run("evaluate", FILES / "table.onnx", "--data", FILES / "offers.csv", "--json")
    assert json.loads(ended.stdout)["verdict"] == "clearly better"


def test_a_checkpoint_exports_as_it_did(tmp_path):
    assert run("export", FILES / "run", "--out", tmp_path / "now.onnx").exit_code == 0
    with Server(tmp_path) as server:
        for exchange in EXPECTED["answers"]["exported"]:
            assert_answers_alike(server.post(exchange["body"]).json, exchange["reply"])
    now = Policy.load(tmp_path / "now.onnx").metadata
    then = Policy.load(FILES / "exported.onnx").metadata
    for name in ("features", "actions", "action_space", "seen", "history"):
        assert getattr(now, name) == getattr(then, name)


def test_a_checkpoint_resumes(tmp_path):
    shutil.copytree(FILES / "run", tmp_path / "run")
    released = EXPECTED["resumed"]
    seen = []
    result = train(out=tmp_path / "run", resume=True, progress=False, callback=seen.append)
    assert seen[0].steps == pytest.approx(released["from_steps"], abs=4)
    assert result.steps == pytest.approx(released["steps"], abs=4)
    assert result.updates == pytest.approx(released["updates"], abs=1)


def test_a_checkpoint_and_a_settings_file_start_a_new_run(tmp_path):
    result = train(
        out=tmp_path, config=FILES / "run/config.toml", start_from=FILES / "run", progress=False
    )
    assert result.updates > 300 and Policy.load(tmp_path).metadata.history == 1


def test_a_decision_log_gives_the_report_that_it_did(tmp_path):
    shutil.copy(FILES / "decisions.jsonl", tmp_path)
    ended = poise("report", tmp_path, "--reward-window", "0s", "--json")
    assert ended.returncode == 0, ended.stderr
    found = json.loads(ended.stdout)
    released = EXPECTED["report"]
    counts = [key for key, value in released.items() if type(value) is int]
    for key in ("policy", "verdict", *counts):
        assert found[key] == released[key], key
    assert found["trial"].items() >= released["trial"].items()
    assert found["difference"] == pytest.approx(released["difference"])
    for now, then in zip(found["versions"], released["versions"], strict=True):
        assert (now["version"], now["episodes"]) == (then["version"], then["episodes"])
        assert now["mean_return"] == pytest.approx(then["mean_return"])
