"""Environments as people really write them: understood, or refused with the reason."""

import random
import subprocess
import sys
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import quirks
import toys
from poise import Policy
from poise.errors import EnvError
from poise.machine import cpu_count
from poise_training import presets, train
from poise_training.settings import Settings
from poise_training.simulator.start import simulator_for
from runs import QUICK, replayed, run
from servers import environment

STATE = np.zeros(1, np.float32)
SHARED = toys.Treadmill()


def like_treadmill(**members):
    return type("Sloppy", (toys.Treadmill,), members)


def stepping(state=STATE, reward=0, info=()):
    return like_treadmill(step=lambda *_: (state, reward, 0, 0, {} if info == () else info))


def showing(draw, dtype):
    def step(self, action):
        return np.array([1, draw(self.np_random)], dtype), 0, False, False, {}

    def reset(self, seed):
        gym.Env.reset(self, seed=seed)
        return step(self, 0)[0], {}

    space = spaces.Box(-(2**62), 2**62, (2,), dtype)
    return like_treadmill(observation_space=space, step=step, reset=reset)


@pytest.mark.parametrize(
    ("maker", "words"),
    [
        (lambda: SHARED, "a new one each time"),
        (like_treadmill(reset=lambda *_, **__: STATE), r"reset must return \(state, info\)"),
        (like_treadmill(step=lambda *_: (STATE, 0, False, {})), "step must return"),
        (stepping(info={"action_mask": [1, 0]}), "reset must give"),
        (stepping(info=None), "its info must be a dict"),
        (like_treadmill(reset=lambda *_, **__: (STATE, None)), "its info must be a dict"),
        (stepping(reward=None), "its reward must be one number, got None"),
        (stepping(reward=[1, 2]), "its reward must be one number"),
        (stepping(reward=np.ones(3)), "its reward must be one number"),
        (stepping(reward="1"), "its reward must be one number"),
        (stepping(state=None), "its state.* got null"),
        (like_treadmill(action_masks=lambda _: [0, -np.inf]), "booleans, or 0s and 1s"),
        (like_treadmill(action_masks=lambda _: [0, 0]), "at least one"),
        (partial(toys.Shows, spaces.Discrete(10**7), lambda *_: 0), "use a MultiDiscrete"),
        (lambda: gym.wrappers.FrameStackObservation(toys.Counter(), 3), "return a copy"),
        (showing(lambda rng: 1.7e9 + 30 * rng.integers(2), float), r"feature state\[1\]"),
        (showing(lambda rng: 52.5 + 1e-6 * rng.random(), float), "float32"),
        (showing(lambda rng: 2**24 + rng.integers(500), np.int64), "float32"),
    ],
)
def test_what_would_go_wrong_silently_is_refused(maker, words):
    with pytest.raises(EnvError, match=words):
        simulator_for(maker, Settings())


@pytest.mark.parametrize(
    "maker",
    [
        showing(lambda rng: rng.integers(10**9), np.int64),
        showing(lambda rng: 0.3 + 1e-16 * rng.integers(3), float),
        showing(lambda rng: 1 - 0.5 ** rng.integers(60), float),
    ],
    ids=["money", "constant", "converging"],
)
def test_harmless_rounding_is_not_refused(maker):
    assert simulator_for(maker, Settings()).problem.states.size == 2


def test_a_mask_may_be_a_property():
    maker = like_treadmill(action_masks=property(lambda self: [self.age + 1 > 0, 0]))
    assert simulator_for(maker, Settings()).problem.masked


@pytest.mark.parametrize(
    "maker",
    [
        *(quirks.NoOptions, "quirks:NoOptions-v0", quirks.Particular, quirks.MaskInState),
        *(partial(quirks.Shown, each) for each in "tensor series deque booleans mixed".split()),
    ],
    ids=str,
)
def test_it_trains_as_it_is(tmp_path, maker):
    assert replayed(train(maker, tmp_path, **QUICK), maker) == 4


def test_a_mask_in_the_state_need_not_be_sent_twice(tmp_path):
    train(quirks.MaskInState, tmp_path, **QUICK)
    assert Policy.load(tmp_path).act({"observation": [0, 7], "action_mask": [0, 1, 0]}) == 2


@pytest.mark.parametrize("envs", [1, None])
def test_an_environment_of_which_only_one_can_exist(tmp_path, envs):
    assert train(quirks.Licensed, tmp_path, envs=envs, **QUICK).mean_return == 4
    assert run("evaluate", tmp_path, "--env=quirks:Licensed", "--against=random").exit_code == 0
    with pytest.raises(EnvError, match="licence is taken; if only one can exist, set envs = 1"):
        train(quirks.Licensed, tmp_path / "more", envs=2, **QUICK)


@pytest.mark.parametrize("source", quirks.DRAWS)
def test_global_generators_are_seeded_and_put_back(tmp_path, source):
    versions, maker = set(), partial(quirks.Unseeded, source)
    for name in "ab":
        quirks.DRAWS[source]()
        before = random.getstate(), np.random.get_state()[1].tolist()
        versions.add(train(maker, tmp_path / name, **QUICK | {"steps": 300}).version)
        assert (random.getstate(), np.random.get_state()[1].tolist()) == before
    assert len(versions) == 1


def test_an_environment_that_exits_is_a_failure(tmp_path):
    quirks.Exits.steps = 0
    ended = run("train", "quirks:Exits", "--steps=2000", "--out", tmp_path)
    assert ended.exit_code == 1 and "sys.exit() (quirks.py, line" in ended.stderr


SCRIPT = """
import multiprocessing, gymnasium, poise_training, quirks
multiprocessing.set_start_method("spawn")
print("the script runs")
class Mine(quirks.Slow): pass
gymnasium.register("Mine-v0", Mine)
for parallel in ("auto", False):
    settings = dict(steps=200, envs=3, final_episodes=4, progress=False, parallel=parallel)
    print(poise_training.train("Mine-v0", f"run-{parallel}", **settings).version)
"""


@pytest.mark.skipif(cpu_count() < 2, reason="needs two cores")
def test_a_slow_environment_is_stepped_in_other_processes_with_the_same_result(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, "script.py"]
    ended = subprocess.run(command, cwd=tmp_path, env=environment(), capture_output=True, text=True)
    announcement, spread, local = ended.stdout.splitlines()
    assert (ended.stderr, announcement, spread) == ("", "the script runs", local)
    assert len(list(tmp_path.glob("*.pid"))) > 2


def test_a_slow_environment_that_cannot_be_sent_to_a_process_stays_in_this_one(tmp_path):
    with (tmp_path / "log").open("w") as log:

        def maker():
            log.write("made")
            return toys.Treadmill(pause=0.001)

        settings = QUICK | {"steps": 100, "envs": 2, "final_episodes": 2}
        assert train(maker, tmp_path / "auto", **settings).mean_return == 5
        with pytest.raises(EnvError, match="cannot be sent to another process"):
            train(maker, tmp_path / "told", parallel=True, **settings)


class Tally(gym.vector.SyncVectorEnv):
    steps = 0

    def __init__(self, num_envs, max_episode_steps, kind):
        super().__init__([partial(toys.Cue, kind)] * num_envs)

    def step(self, actions):
        Tally.steps += 1
        return super().step(actions)


gym.register("Tallied-v0", toys.Cue, max_episode_steps=4, vector_entry_point=Tally)


@pytest.mark.parametrize("kind", ["float64", "dict"])
def test_an_environments_own_vector_version_is_used(tmp_path, kind):
    Tally.steps = 0
    result = train("Tallied-v0", tmp_path, env_args={"kind": kind}, **QUICK)
    assert Tally.steps > 50 and result.mean_return == replayed(result, lambda: toys.Cue(kind)) == 4


class Gate(toys.Treadmill):
    """It ends by itself. Action 1 pays, and is allowed only on every other step."""

    def action_mask(self):
        return {"action_mask": np.array([True, self.age % 2 == 1])}

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)[0], self.action_mask()

    def step(self, action):
        assert self.action_mask()["action_mask"][action]
        state, *_ = super().step(action)
        return state, action, self.age == 4, False, self.action_mask() if self.age < 4 else {}


class Gates(gym.vector.SyncVectorEnv):
    steps = 0

    def __init__(self, num_envs):
        super().__init__([Gate] * num_envs)

    def step(self, actions):
        Gates.steps += self.num_envs
        return super().step(actions)


class Unmasked(Gates):
    def reset(self, **arguments):
        return super().reset(**arguments)[0], {}


@pytest.mark.parametrize("vector", [Gates, Unmasked])
def test_a_vector_version_needs_no_time_limit_but_must_give_the_masks(tmp_path, vector):
    Gates.steps, name = 0, f"{vector.__name__}-v0"
    gym.register(name, Gate, vector_entry_point=vector)
    assert train(name, tmp_path, **QUICK | {"steps": 600}).mean_return == 2
    assert (Gates.steps >= 600) == (vector is Gates)


def test_an_id_that_a_module_registers_gets_a_hint():
    assert "as in toys:toys-v0" in run("train", "toys-v0").stderr


@pytest.mark.parametrize(
    ("chosen", "shape"),
    [
        ({"env": "Pong-v4"}, (4, 84, 84)),
        ({"env": "ALE/Backgammon-v5"}, (4, 84, 84)),
        ({"env": "ALE/Pong-v5", "env_args": {"obs_type": "ram"}}, (128,)),
    ],
    ids=str,
)
def test_atari_in_its_other_forms(chosen, shape):
    settings = presets.resolve(chosen | {"steps": 100})
    assert settings.clip_rewards
    assert simulator_for(None, settings).problem.states.input_shape == shape


def test_a_run_that_saw_no_reward_says_so(tmp_path):
    result = train(lambda: toys.Cue(pay=0), tmp_path, steps=200, progress=False)
    assert "no reward was seen" in result.summary()
