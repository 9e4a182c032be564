"""Checkpoints: a run that is stopped and resumed is the run that was left alone."""

import numpy as np
import pytest
import torch

import toys
from poise import Policy
from poise.errors import PolicyError, UsageError
from poise_training import Interrupted, train
from poise_training.run import checkpoint

SMALL = {
    "progress": False,
    "steps": 1600,
    "hidden": [16],
    "batch_size": 16,
    "envs": 4,
    "final_episodes": 4,
}
STACKED = {"wrappers": [{"name": "FrameStackObservation", "stack_size": 3}], "replay_on_disk": True}


@pytest.fixture(autouse=True)
def no_plot(monkeypatch):
    monkeypatch.setattr("poise_training.run.report.plot", lambda *_: None)


def raising(kind, step):
    def callback(now):
        if now.steps >= step:
            raise kind

    return callback


def weights(folder):
    return checkpoint.load(folder)["run"]["trainer"]["learner"]["network"]


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        ("CartPole-v1", {}),
        ("LunarLander-v3", {"prioritized": True, "explore_hold": 4, "episode_limit": 20}),
        ("CartPole-v1", STACKED),
        ("bakery:Bakery-v0", {"quantiles": 4}),
    ],
)
def test_resuming_gives_the_same_weights(tmp_path, env, settings):
    settings = SMALL | settings | {"checkpoint_every": 300, "replay_size": 400}
    alone = train(env, tmp_path / "alone", **settings)
    with pytest.raises(SystemExit):
        train(env, tmp_path / "hit", callback=raising(SystemExit, 800), **settings)
    with pytest.raises(Interrupted):
        train(
            out=tmp_path / "hit",
            resume=True,
            progress=False,
            callback=raising(KeyboardInterrupt, 1400),
        )
    resumed = train(out=tmp_path / "hit", resume=True, progress=False)
    torch.testing.assert_close(
        weights(tmp_path / "hit"), weights(tmp_path / "alone"), rtol=0, atol=0
    )
    assert resumed.version == alone.version


def test_resuming_never_loses_the_best_policy(tmp_path):
    with pytest.raises(Interrupted) as first:
        train(toys.Cue, tmp_path, callback=raising(KeyboardInterrupt, 1200), **SMALL)
    with pytest.raises(Interrupted) as second:
        train(
            toys.Cue, tmp_path, resume=True, progress=False, callback=raising(KeyboardInterrupt, 0)
        )
    assert second.value.result.version == first.value.result.version


def test_more_steps_train_on_with_the_same_schedules(tmp_path):
    train(toys.Cue, tmp_path, **SMALL)
    seen = []
    result = train(
        toys.Cue, tmp_path, resume=True, steps=3200, progress=False, callback=seen.append
    )
    assert result.steps >= 3200 and seen[0].steps > 1600
    assert {now.epsilon for now in seen} == {0.05}


def test_no_run_is_overwritten_or_resumed_as_another(tmp_path):
    version = train(
        toys.Cue, tmp_path, **SMALL | {"steps": 100, "seed": np.int64(3), "gamma": np.float32(0.5)}
    ).version
    assert torch.load(tmp_path / "checkpoint.pt", weights_only=True)["format"] == 1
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
