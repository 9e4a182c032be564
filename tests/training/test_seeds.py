"""`--seeds`: several runs, and the best of them."""

import json
import os
import signal
import subprocess

import numpy as np
import pytest
from PIL import Image

import quirks
import toys
from poise import Policy
from poise.errors import PoiseError, UsageError
from poise.machine import cpu_count
from poise_training import Interrupted, train
from poise_training.seeds import Purpose, seed_for
from runs import QUICK
from servers import BIN, environment, eventually

BRIEF = QUICK | {"steps": 200, "hidden": [4], "update_every": 20}


@pytest.fixture(autouse=True)
def one_core(monkeypatch):
    """The seeds then take turns in this process, which saves starting others."""
    monkeypatch.setattr("poise_training.repeats.repeat.cpu_count", lambda: 1)


def versions(result):
    return [Policy.load(run.folder).version for run in result.seeds.runs]


def doomed(seed, crashes=False):
    first_episode = seed_for(seed, Purpose.TRAINING, 0)
    return lambda: quirks.Doomed(first_episode, crashes)


def test_the_best_seed_is_at_the_top_and_a_failure_stops_no_other(tmp_path):
    def only_2_learns(now):
        return now.seed == 2

    settings = QUICK | {"steps": 800, "update_every": 4, "callback": only_2_learns}
    result = train(doomed(0), tmp_path, seeds=4, **settings)
    failed, *others = result.seeds.runs
    assert "the model broke" in failed.error and "FAILED" in result.summary()
    assert (result.seeds.chosen, result.mean_return) == (2, 4)
    assert Policy.load(tmp_path).version == Policy.load(others[1].folder).version == result.version
    scores = [run.score for run in others]
    assert result.seeds.deviation == pytest.approx(np.std(scores, ddof=1)) and min(scores) < 4
    assert json.loads((tmp_path / "result.json").read_text())["seeds"]["chosen"] == 2


def test_the_episodes_that_choose_are_not_those_that_report(tmp_path):
    played = []

    class Noting(quirks.Lottery):
        def reset(self, *, seed=None, options=None):
            played.append(seed)
            return super().reset(seed=seed)

    result = train(Noting, tmp_path, seeds=2, **BRIEF)
    assert played.count(seed_for(result.seeds.chosen, Purpose.REPORT)) == 1
    assert played.count(seed_for(2, Purpose.PLAYOFF)) == 2


def test_if_every_seed_fails_so_does_the_run(tmp_path):
    with pytest.raises(PoiseError, match=r"every seed failed.*the model broke"):
        train(doomed(0), tmp_path, seeds=1, **BRIEF)


def test_resuming_finishes_every_seed_as_if_left_alone(tmp_path, monkeypatch):
    def ctrl_c(now):
        if now.seed == 6 and now.steps > 100:
            raise KeyboardInterrupt

    monkeypatch.chdir(tmp_path)
    first = train("toys:Cue-v0", "first", **BRIEF)
    settings = BRIEF | {"start_from": first.policy.parent, "seed": 5, "seeds": 3}
    alone = train("toys:Cue-v0", "alone", **settings)
    with pytest.raises(Interrupted) as stopped:
        train("toys:Cue-v0", callback=ctrl_c, **settings)
    assert [run.steps is None for run in stopped.value.result.seeds.runs] == [False, False, True]
    assert Policy.load("runs/Cue-v0").metadata.seed == 5

    with pytest.raises(UsageError, match="cannot change gamma"):
        train("toys:Cue-v0", resume=True, gamma=0.1)
    with pytest.raises(UsageError, match="can only add"):
        train("toys:Cue-v0", resume=True, seeds=2)
    resumed = train("toys:Cue-v0", resume=True, progress=False)
    assert (versions(resumed), resumed.version) == (versions(alone), alone.version)


def test_in_other_processes_a_seed_gives_what_it_would_alone(tmp_path, monkeypatch, capfd):
    monkeypatch.setattr("poise_training.repeats.repeat.cpu_count", lambda: 2)
    seen = set()
    settings = BRIEF | {"callback": lambda now: seen.add(now.seed)}
    result = train(doomed(3, crashes=True), tmp_path / "all", seeds=4, **settings)
    assert "died, with status 9" in result.seeds.runs[3].error and seen == {0, 1, 2}
    assert capfd.readouterr().err == ""
    alone = train(toys.Cue, tmp_path / "alone", seed=2, **BRIEF)
    assert Policy.load(tmp_path / "all/seeds/2").version == alone.version


@pytest.mark.long
def test_sigterm_to_the_whole_group_leaves_each_seeds_best_policy(tmp_path):
    command = [BIN / "poise", "train", "toys:Cue-v0", "--seeds=2", "--steps=1e6", "--json"]
    with subprocess.Popen(
        [*command, "--set=final_episodes=8", "--out", tmp_path],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=environment(),
        start_new_session=True,
    ) as process:
        try:
            shown = b""
            while b"k/2.00M" not in shown and process.poll() is None:
                shown += process.stderr.read1()
            eventually(lambda: len([*tmp_path.glob("seeds/*/config.toml")]) == min(2, cpu_count()))
        finally:
            os.killpg(process.pid, signal.SIGTERM)
        said, complained = process.communicate()
    result = json.loads(said)
    assert (process.returncode, b"Traceback" in complained) == (130, False)
    assert result["seeds"]["interrupted"] and Policy.load(tmp_path).version == result["version"]
    assert len([*tmp_path.glob("seeds/*/policy.onnx")]) == min(2, cpu_count())
    assert Image.open(tmp_path / "training.png").width > 600
