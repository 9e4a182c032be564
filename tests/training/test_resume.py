"""Checkpoints: a run that is stopped and resumed is the run that was left alone."""

import resource
import subprocess

import numpy as np
import pytest
import torch

import toys
from poise import Policy
from poise.errors import PolicyError, UsageError
from poise_training import Interrupted, train
from poise_training.run import checkpoint
from runs import raising, run
from servers import BIN, environment

SMALL = {
    "progress": False,
    "steps": 1600,
    "hidden": [16],
    "batch_size": 16,
    "update_every": 16,
    "envs": 4,
    "final_episodes": 4,
}
STACKED = {"wrappers": [{"name": "FrameStackObservation", "stack_size": 3}], "replay_on_disk": True}


def weights(folder):
    return checkpoint.load(folder).run.trainer["learner"]["network"]


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        ("CartPole-v1", {}),
        ("LunarLander-v3", {"prioritized": True, "explore_hold": 4, "episode_limit": 20}),
        ("CartPole-v1", STACKED),
        ("bakery:Bakery-v0", {"quantiles": 4}),
        ("quirks:Tightrope", {"episode_limit": 20}),
        ("quirks:Unseeded", {}),
        ("Pendulum-v1", {"history": 2, "replay_on_disk": True, "explore_hold": 3}),
        ("quirks:Licensed", {"envs": 1}),
    ],
)
def test_resuming_gives_the_same_weights(tmp_path, env, settings):
    settings = SMALL | settings | {"steps": 800, "checkpoint_every": 150, "replay_size": 200}
    alone = train(env, tmp_path / "alone", **settings)
    with pytest.raises(SystemExit):
        train(env, tmp_path / "hit", callback=raising(SystemExit, 400), **settings)
    with pytest.raises(Interrupted):
        train(
            out=tmp_path / "hit",
            resume=True,
            progress=False,
            callback=raising(KeyboardInterrupt, 700),
        )
    resumed = train(out=tmp_path / "hit", resume=True, progress=False)
    torch.testing.assert_close(
        weights(tmp_path / "hit"), weights(tmp_path / "alone"), rtol=0, atol=0
    )
    assert resumed.version == alone.version
    assert len({(tmp_path / name / "episodes.csv").read_text() for name in ("hit", "alone")}) == 1


def test_how_often_a_run_saves_changes_nothing(tmp_path):
    for every in (50, 10**6):
        train("bakery:Bakery-v0", tmp_path / str(every), checkpoint_every=every, **SMALL)
    ends = weights(tmp_path / "50"), weights(tmp_path / "1000000")
    torch.testing.assert_close(*ends, rtol=0, atol=0)


def test_an_environment_that_does_not_repeat_itself_resumes_with_new_episodes(tmp_path):
    settings = SMALL | {"checkpoint_every": 300}
    with pytest.raises(SystemExit):
        train(
            lambda: toys.Treadmill(length=50),
            tmp_path,
            callback=raising(SystemExit, 400),
            **settings,
        )
    train(lambda: toys.Treadmill(length=7), tmp_path, resume=True, progress=False)
    episodes = np.loadtxt(tmp_path / "episodes.csv", delimiter=",", skiprows=1)
    assert set(episodes[:, 2]) == set(episodes[:, 3]) == {50, 7}


def test_a_run_is_not_resumed_after_its_environment_gains_masks(tmp_path):
    train(toys.Treadmill, tmp_path, **SMALL | {"steps": 100})
    masked = type("Masked", (toys.Treadmill,), {"action_masks": [1, 1]})
    with pytest.raises(UsageError, match=r"now gives action masks.*--from"):
        train(masked, tmp_path, resume=True)


def test_the_latest_run_is_resumed_though_an_earlier_one_was_deleted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("Cue", "Cue-3"):
        train("toys:Cue", f"runs/{name}", **SMALL | {"steps": 100})
    resumed = train("toys:Cue", resume=True, steps=200, progress=False)
    assert resumed.policy.parent.name == "Cue-3"
    assert train("toys:Cue", **SMALL | {"steps": 100}).policy.parent.name == "Cue-4"


def test_a_run_that_crashed_before_it_saved_anything_learnt_is_not_exported(tmp_path):
    with pytest.raises(SystemExit):
        train(toys.Cue, tmp_path, callback=raising(SystemExit, 800), **SMALL)
    assert "no trained weights" in run("export", tmp_path, "--out", tmp_path / "p.onnx").stderr


def test_a_full_disk_is_one_line_and_the_last_checkpoint_stays(tmp_path):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (90_000, 90_000))

    settings = ["--set=hidden=[8]", "--set=checkpoint_every=1000", "--set=update_every=100"]
    ended = subprocess.run(
        [BIN / "poise", "train", "toys:Cue", "--out", tmp_path, *settings],
        capture_output=True,
        text=True,
        env=environment(),
        preexec_fn=limit_files,
    )
    last_line = ended.stderr.splitlines()[-1]
    assert ended.returncode == 1 and "Traceback" not in ended.stderr
    assert "File too large" in last_line and "checkpoint.pt" in last_line
    assert checkpoint.load(tmp_path).run.trainer["experience"]["steps"] > 0


def test_resuming_never_loses_the_best_policy(tmp_path):
    with pytest.raises(Interrupted) as first:
        train(toys.Cue, tmp_path, callback=raising(KeyboardInterrupt, 1200), **SMALL)
    with pytest.raises(Interrupted) as second:
        train(
            toys.Cue, tmp_path, resume=True, progress=False, callback=raising(KeyboardInterrupt, 0)
        )
    assert second.value.result.version == first.value.result.version


def test_more_steps_stretch_the_schedules(tmp_path):
    train(toys.Cue, tmp_path, epsilon_fraction=1, epsilon_end=0.0625, **SMALL)
    seen = []
    result = train(
        toys.Cue, tmp_path, resume=True, steps=3200, progress=False, callback=seen.append
    )
    assert result.steps >= 3200 and seen[0].steps >= 1600
    assert [seen[0].epsilon, seen[-1].epsilon] == pytest.approx([0.53, 0.0625], abs=0.01)


def test_no_run_is_overwritten_or_resumed_as_another(tmp_path):
    version = train(
        toys.Cue, tmp_path, **SMALL | {"steps": 100, "seed": np.int64(3), "gamma": np.float32(0.5)}
    ).version
    assert torch.load(tmp_path / "checkpoint.pt", weights_only=True)["format"] == 2
    with pytest.raises(UsageError, match="already holds a run"):
        train(toys.Cue, tmp_path, **SMALL)
    with pytest.raises(UsageError, match="cannot change gamma"):
        train(toys.Cue, tmp_path, resume=True, gamma=0.9)
    with pytest.raises(UsageError, match="other state or action spaces"):
        train(toys.Treadmill, tmp_path / "new", start_from=tmp_path)
    assert Policy.load(tmp_path).version == version


def test_starting_from_a_checkpoint_keeps_weights_and_scaling(tmp_path):
    train(toys.Cue, tmp_path / "old", **SMALL | {"gamma": 0.5, "update_every": 4})
    result = train(
        lambda: toys.Cue(pay=2),
        tmp_path / "new",
        start_from=tmp_path / "old",
        steps=40,
        progress=False,
    )
    assert result.mean_return == 8
    assert Policy.load(tmp_path / "new").metadata.settings["warmup"] == 4  # fitted anew
    for name in ("layers.0.scale", "layers.3.unit"):
        assert torch.equal(weights(tmp_path / "old")[name], weights(tmp_path / "new")[name])


@pytest.mark.parametrize("content", [b"", b"hello", b"PK\x03\x04 cut"])
def test_a_broken_checkpoint_is_named(tmp_path, content):
    (tmp_path / "checkpoint.pt").write_bytes(content)
    with pytest.raises(PolicyError, match="not a Poise checkpoint"):
        checkpoint.load(tmp_path)
