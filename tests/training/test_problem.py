"""Environments as people really write them: understood, or refused with the reason."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import toys
from poise.errors import EnvError
from poise_training import train
from poise_training.api import probe
from poise_training.settings import Settings

STATE = np.zeros(1, np.float32)
SHARED = toys.Treadmill()


def like_treadmill(**members):
    return type("Sloppy", (toys.Treadmill,), members)


@pytest.mark.parametrize(
    ("maker", "words"),
    [
        (lambda: SHARED, "a new one each time"),
        (like_treadmill(reset=lambda *_, **__: STATE), r"reset must return \(state, info\)"),
        (like_treadmill(step=lambda *_: (STATE, 0, False, {})), "step must return"),
        (
            like_treadmill(step=lambda *_: (STATE, 0, 0, 0, {"action_mask": [1, 0]})),
            "reset must give",
        ),
        (like_treadmill(action_masks=lambda _: [0, -np.inf]), "booleans, or 0s and 1s"),
        (like_treadmill(action_masks=lambda _: [0, 0]), "at least one"),
        (like_treadmill(observation_space=spaces.Discrete(10**7)), "use a MultiDiscrete"),
        (lambda: gym.wrappers.FrameStackObservation(toys.Counter(), 3), "return a copy"),
    ],
)
def test_what_would_go_wrong_silently_is_refused(maker, words):
    with pytest.raises(EnvError, match=words):
        probe(maker, Settings())


def test_a_mask_may_be_a_property():
    assert probe(like_treadmill(action_masks=property(lambda _: [1, 0])), Settings()).masked


def test_evaluation_waits_for_long_episodes_but_not_for_a_lost_policy():
    def step(self, action):
        self.age += 1
        return STATE, 0, self.age > 1200 and self.np_random.random() < 0.01, False, {}

    assert probe(like_treadmill(step=step), Settings()).limit > 2400
    assert probe(None, Settings(env="CliffWalking-v1")).limit == 1000


def test_a_run_that_saw_no_reward_says_so(tmp_path):
    result = train(lambda: toys.Cue(pay=0), tmp_path, steps=200, progress=False)
    assert "no reward was seen" in result.summary()
