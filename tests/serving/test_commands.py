"""`play` and `evaluate`, and what serving may import."""

import json
import subprocess
import sys

import onnx
import pytest
from PIL import Image

from poise import Policy
from poise.policy.policy import BUNDLED
from policies import untrained
from servers import Server, free_port, poise


def imported_by(code):
    listing = f"import sys\n{code}\nprint(*sys.modules, file=sys.stderr)"
    return set(
        subprocess.run(
            [sys.executable, "-c", listing], capture_output=True, text=True, check=True
        ).stderr.split()
    )


def test_serving_never_imports_training_and_help_imports_nothing_slow():
    serving = imported_by(
        "import poise; poise.create_app(); import poise.service.server.connection"
    )
    assert "flask" in serving and not serving & {"torch", "poise_training", "gymnasium", "onnx"}
    helping = imported_by("from poise.cli import main; main(['--help'], standalone_mode=False)")
    assert "poise_training.commands" in helping and not helping & {"numpy", "flask", "torch"}


@pytest.mark.parametrize("scheme", ["http", "ws"])
def test_play_scores_500(front, scheme):
    ended = poise("play", f"--url={scheme}://127.0.0.1:{front.port}", "--json")
    assert json.loads(ended.stdout)["mean_return"] == 500


def test_play_records(flask, tmp_path):
    film, short = tmp_path / "new/épisode 1.gif", tmp_path / "short.toml"
    short.write_text("episode_limit = 50")
    ended = poise("play", "--url", flask.url, "--record", film, "--env", short)
    assert ended.stdout.startswith("Return: 50\n")
    assert Image.open(film).n_frames > 10


def test_play_says_when_nothing_listens():
    ended = poise("play", f"--url=127.0.0.1:{free_port()}")
    assert (ended.returncode, ended.stderr[:22]) == (1, "Error: nothing listens")


@pytest.mark.parametrize("rival", ["file", "url"])
def test_a_policy_differs_from_itself_by_exactly_0(front, rival):
    against = {"file": BUNDLED, "url": front.url}[rival]
    ended = poise("evaluate", BUNDLED, "--against", against, "--episodes=3", "--json")
    assert (ended.returncode, json.loads(ended.stdout)["difference_interval"]) == (0, [0, 0])


def test_the_gate(tmp_path):
    untrained(poor := tmp_path / "poor.onnx")
    losing = poise(
        "evaluate", poor, "--env=CartPole-v1", "--against=toys:follow_the_pole", "--episodes=5"
    )
    assert (losing.returncode, "clearly worse" in losing.stdout) == (3, True)
    winning = poise("evaluate", BUNDLED, "--against=random", "--episodes=5", "--json")
    assert winning.returncode == 0 and json.loads(winning.stdout)["difference"] > 400
    assert poise("evaluate", BUNDLED, "--against=toys:missing").returncode == 2
    assert poise("evaluate", BUNDLED, "--against=").returncode == 2
    delayed = {
        "id": "CartPole-v1",
        "args": {},
        "wrappers": [{"name": "DelayObservation", "delay": 6}],
    }
    untrained(poor, env=delayed)
    assert "other wrappers" in poise("evaluate", poor, "--against", BUNDLED).stderr


def test_seal(tmp_path):
    model = onnx.load(BUNDLED)
    model.metadata_props.add(key="team", value="blue")
    onnx.save(model, tmp_path / "p.onnx")
    assert poise("seal", tmp_path / "p.onnx").returncode == 0
    assert Policy.load(tmp_path / "p.onnx").metadata == Policy.load(BUNDLED).metadata


def test_a_rival_service_is_told_that_the_states_are_made_up(tmp_path):
    with Server(decision_log=tmp_path) as server:
        assert poise("evaluate", BUNDLED, "--against", server.url, "--episodes=2").returncode == 0
        assert server.metric("poise_actions_total") == 0
    assert (tmp_path / "decisions.jsonl").read_text() == ""
    assert len((tmp_path / "made-up.jsonl").read_text().splitlines()) == 1000
