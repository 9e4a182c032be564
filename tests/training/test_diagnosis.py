"""The cause that a poor run is given, on runs and figures that really have it."""

import re
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import quirks
import toys
from poise.environments.episodes import Played
from poise_training import Result, train
from poise_training.run.history import History
from poise_training.run.result import Baseline
from poise_training.settings import Settings
from poise_training.simulator import diagnosis
from runs import QUICK


class Deferred(toys.Treadmill):
    """Action 0 pays 1 now, and action 1 pays 3 a step later. The state is the last action."""

    def reset(self, **options):
        self.last, self.length = 0, 20
        return super().reset(**options)

    def step(self, action):
        _, _, *ending = super().step(action)
        reward = 1 - action + 3 * self.last
        self.last = action
        return np.float32([action]), reward, *ending


ENOUGH = {"steps": 1200, "update_every": 2, "hidden": [16], "muon": False}  # over 500 updates
RUNS = {
    None: (toys.Cue, {"steps": 800, "update_every": 4}),
    "warm-up": (toys.Cue, {"steps": 100, "warmup": 500, "goal": 4}),
    "no reward": (partial(toys.Cue, pay=0), {"steps": 100}),
    "rare reward": ("MountainCar-v0", {"preset": "none", "steps": 2400, "update_every": 400}),
    "noise": (quirks.Lottery, {"steps": 100, "goal": 0.01}),
    "few updates": ("CartPole-v1", {"preset": "none", "steps": 500, "goal": 500}),
    "short horizon": (Deferred, ENOUGH | {"gamma": 0.1}),
    "fatal exploration": (
        partial(quirks.Tightrope, length=60, slips=1),
        ENOUGH | {"epsilon_end": 0.3, "goal": 60},
    ),
    "no progress": (toys.Echo, ENOUGH | {"goal": 4}),
    "goal out of reach": (toys.Cue, ENOUGH | {"goal": 5}),
}


def settings_in(advice):
    """They must exist, and take these values."""
    return Settings.parse(dict(re.findall(r"--set (\w+)=([\d.e-]*\d)", advice)))


@pytest.mark.parametrize("cause", RUNS)
def test_a_run_that_has_the_cause(tmp_path, cause):
    env, settings = RUNS[cause]
    result = train(env, tmp_path, **QUICK | settings)
    assert result.cause == cause, result.summary()
    assert result.summary().splitlines()[-1].startswith("Try ") == bool(cause)
    settings_in(result.advice or "")


def cause_of(evaluations=(50,) * 12, explored=40, mean_q=30, goal=70, still_rising=False):
    """A run that scores 50 where random play scores 0, in episodes of 100 steps."""
    history = History()
    for i in range(100):
        history.episodes.append(100 * i, explored + 30 * (-1) ** i, 100, 0.1)
        history.learning.append(100 * i, 1, mean_q)
    for i, mean in enumerate(evaluations):
        history.evaluations.append(i, mean)
    figures = {"beats_random": True, "still_rising": still_rising}
    result = Result(Path(), "", 10_000, 5000, 1, 0, goal, goal and False, **figures)
    played = Played(np.full(9, 50.0), 900, 0)
    settings = Settings().fitted(envs=1, warmup=0, update_every=2, checkpoint_every=1)
    return diagnosis.Diagnosis(result, played, Baseline(0, 1, 5), history, settings).likeliest()


@pytest.mark.parametrize(
    ("figures", "cause"),
    [
        ({"mean_q": 4000}, "divergence"),
        ({"evaluations": [20, 55, 50, 40] + [5] * 8}, "collapse"),
        ({"evaluations": [20, 55, 50, 40] + [5] * 8, "goal": None}, "collapse"),
        ({"evaluations": [50] * 11 + [5], "goal": None}, None),
        ({"still_rising": True}, "budget"),
        ({"still_rising": True, "goal": None}, None),
        ({"explored": 68}, "hidden state"),
        ({}, "plateau"),
    ],
)
def test_figures_that_show_the_cause(figures, cause):
    found = cause_of(**figures)
    assert (found and found.name) == cause
    settings_in(found.remedy if found else "")


def test_every_setting_that_advice_names_exists():
    named = set(re.findall(r"--set (\w+)=", Path(diagnosis.__file__).read_text()))
    assert len(named) > 8 and named <= Settings.model_fields.keys()
