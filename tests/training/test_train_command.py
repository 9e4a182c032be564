"""`poise train` and `poise export`, with settings as people write them."""

import json
import signal
import subprocess
import tomllib

import pytest
from PIL import Image

from poise import Policy
from poise_training.presets import PRESETS, resolve
from runs import run
from servers import BIN, environment, poise


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["--set", "lerning_rate=1"], 2, "did you mean 'learning_rate'"),
        (["--set", "out=x"], 2, "no setting 'out'"),
        (["--set", "gamma=1.5"], 2, "less than or equal to 1"),
        (["--set", "gamma=nan"], 2, "finite"),
        (["--preset", "none", "--set", "goal_streak=3"], 2, "needs a goal"),
        (["--steps", "1.5"], 2, "steps should be a valid integer"),
        (["--preset", "clasic"], 2, "did you mean 'classic'"),
        (["--config", "missing.toml"], 2, "No such file"),
        (["--resume"], 2, "no run to resume"),
        (["--resume", "--seeds=2"], 2, "no run of --seeds to resume"),
        (["CartPol-v1", "--seeds=2"], 1, "Did you mean: `CartPole`"),
        (["Pendulum-v1", "--set", 'wrappers=[{name="ClipAction"}]'], 1, "needs bounds"),
        (["CartPol-v1"], 1, "Did you mean: `CartPole`"),
        (["--set", 'wrappers=[{name="NormalizeObservation"}]'], 1, "learns statistics"),
    ],
)
def test_a_mistake_is_one_line_and_starts_nothing(tmp_path, arguments, status, words):
    ended = run("train", "--out", tmp_path / "run", *arguments)
    assert (ended.exit_code, ended.stderr.count("\n")) == (status, 1) and words in ended.stderr
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_settings_file_as_windows_saves_it(tmp_path, encoding):
    (tmp_path / "s.toml").write_bytes("steps = 1e5\r\ngamma = 0.9\r\n".encode(encoding))
    ended = run(
        "train", "--config", tmp_path / "s.toml", "--steps=1_00", "--out", tmp_path, "--json"
    )
    written = tomllib.loads((tmp_path / "config.toml").read_text())
    assert (written["steps"], written["gamma"]) == (100, 0.9)
    assert (ended.exit_code, json.loads(ended.stdout)["goal_met"]) == (3, False)
    assert (
        Policy.load(tmp_path).metadata.settings["gamma"] == 0.9
    )  # written, though the goal was missed


@pytest.mark.parametrize("name", PRESETS)
def test_every_preset_is_valid_and_changes_something(name):
    assert resolve({}, name) != resolve({}, "none")


def test_a_users_own_folder(tmp_path):
    folder = tmp_path / "mes données"
    (folder / "training").mkdir(parents=True)
    (folder / "training/__init__.py").write_text("from toys import Cue; print('noise')")
    ended = poise(
        "train",
        "training:Cue",
        "--steps=2e3",
        "--set=env_args.pay=2",
        "--set=update_every=4",
        "--json",
        cwd=folder,
    )
    result, out = json.loads(ended.stdout), folder / "runs/Cue"
    assert (ended.returncode, result["mean_return"], "steps/s" in ended.stderr) == (0, 8, True)
    assert Image.open(out / "training.png").width > 600
    assert json.loads((out / "result.json").read_text()) == result
    assert (out / "evaluations.csv").read_text().endswith(",8\n")
    assert (out / "learning.csv").read_text().startswith("steps,loss,mean_q\n")

    assert "--env 'training:Cue'" in poise("evaluate", out, cwd=folder).stderr
    scored = poise("evaluate", out, "--env=training:Cue", "--json", cwd=folder)
    assert json.loads(scored.stdout)["mean_return"] == 8
    assert run("export", out / "checkpoint.pt", "--out", folder / "é/p.onnx").exit_code == 0
    assert (folder / "é/p.onnx").read_bytes() == (out / "policy.onnx").read_bytes()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_the_best_policy_and_a_checkpoint(tmp_path, stop):
    command = [
        BIN / "poise",
        "train",
        "toys:Cue-v0",
        "--steps=1e7",
        "--set=eval_every=2000",
        "--out",
        tmp_path,
    ]
    settings = [
        "--set=final_episodes=8",
        "--set=gamma=0.5",
        "--set=update_every=4",
        "--set=batch_size=32",
    ]
    with subprocess.Popen(
        command + settings,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=environment(),
        preexec_fn=lambda: signal.signal(stop, signal.SIG_DFL),  # a background job ignores SIGINT
    ) as process:
        shown = b""
        while b"greedy=4" not in shown and process.poll() is None:
            shown += process.stderr.read1()
        process.send_signal(stop)
        said = process.communicate()[0]
    assert process.returncode == 130 and b"--resume" in said
    assert [Policy.load(tmp_path).act([cue, 7]) for cue in (0, 1)] == [1, 2]
    assert (
        run("export", tmp_path / "checkpoint.pt", "--out", tmp_path / "again.onnx").exit_code == 0
    )
