"""The reported score over many runs, where only luck can meet the goal."""

import pytest

import quirks
from poise_training import train
from runs import QUICK

pytestmark = pytest.mark.long


def test_the_reported_interval_holds_the_true_mean(tmp_path, monkeypatch):
    monkeypatch.setattr("poise_training.run.plots.plot", lambda *_: None)
    settings = QUICK | {"steps": 400, "goal": 0.05, "final_episodes": 100}
    results = [train(quirks.Lottery, tmp_path / str(i), seed=i, **settings) for i in range(200)]
    held = sum(result.interval[0] < 0 < result.interval[1] for result in results)
    print(f"{held} of 200 hold it; {sum(result.goal_met for result in results)} met the goal")
    assert held >= 180
