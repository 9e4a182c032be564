"""States with pictures, text and gaps among their parts, and policies with memory."""

from functools import partial

import gymnasium as gym
import numpy as np
import onnx
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import toys
from poise import Policy
from poise.environments.spaces import describe_actions, describe_states
from poise.errors import EnvError, RequestError, UsageError
from poise.policy import memory
from poise.policy.actions import Actions
from poise.policy.spaces import build_space
from poise_training import train
from poise_training.problem import Problem, Stack
from poise_training.replay import Transitions, replay_for
from poise_training.run import checkpoint
from poise_training.settings import Settings
from runs import QUICK, replayed

PIXELS, picture = toys.CUES["pixels"]


def trained(folder, space, show, **settings):
    maker = partial(toys.Shows, space, show)
    assert replayed(train(maker, folder, **QUICK | settings), maker) == 4
    return Policy.load(folder)


@pytest.mark.parametrize("telling", ["picture", "number"])
def test_a_picture_among_other_parts_gets_convolutions_and_stays_bytes(tmp_path, telling):
    def show(cue, _rng):
        return {
            "a": [cue * (telling == "number") / 3],
            "eye": picture(cue * (telling == "picture")),
        }

    policy = trained(tmp_path, spaces.Dict(a=spaces.Box(0, 1, (1,)), eye=PIXELS), show)
    assert "Conv" in [node.op_type for node in onnx.load(tmp_path / "policy.onnx").graph.node]
    frames = checkpoint.load(tmp_path).run.trainer["replay"]["states"]["frames"]
    assert frames[0].numpy().nbytes == 4 + 8 * 8 * 3
    assert policy.metadata.features == ["a"]


def test_text_from_a_known_set_is_a_category_and_other_text_is_left_out(tmp_path, capsys):
    def show(cue, rng):
        sky = ["sun", None][rng.integers(2)] if cue else "rain"
        return {"sky": sky, "note": str(rng.random()), "same": "hello", "list": (1, 2)}

    text, numbers = spaces.Text(30), spaces.Sequence(spaces.Discrete(3))
    policy = trained(tmp_path, spaces.Dict(sky=text, note=text, same=text, list=numbers), show)
    said = capsys.readouterr().err
    assert "sky is learnt as 3 categories" in said and "note is left out: it is free text" in said
    assert "same is left out" in said and "list is left out" in said
    assert [policy.act({"sky": sky}) for sky in ("rain", "sun", None)] == [1, 2, 2]
    assert policy.act({"sky": "hail", "note": 5}) in (1, 2)
    with pytest.raises(RequestError, match=r"state\.sky must be text"):
        policy.act({"sky": 1.5})


def test_a_set_of_texts_may_be_given(tmp_path):
    categories = {"state": ["never", "1", "0"]}
    policy = trained(tmp_path, spaces.Text(9), lambda cue, _: str(cue), categories=categories)
    assert policy.metadata.state_space["categories"] == categories["state"]
    with pytest.raises(UsageError, match="categories names 'sky'"):
        train(toys.Cue, tmp_path / "other", categories={"sky": ["sun"]})


def test_a_state_of_which_nothing_can_be_used_is_refused(tmp_path):
    with pytest.raises(EnvError, match="nothing of its state can be used"):
        train(partial(toys.Shows, spaces.Text(30), lambda _, rng: str(rng.random())), tmp_path)


def test_a_missing_number_is_not_taken_for_any_value(tmp_path):
    def show(cue, rng):
        return np.array([np.nan if cue else rng.normal(), 3])

    policy = trained(tmp_path, spaces.Box(-9, 9, (2,)), show)
    mean = policy.metadata.seen["mean"][0]
    assert (policy.act([None, 3]), policy.act([mean, 3])) == (2, 1)
    assert policy.space.decode(policy.space.encode([None, 3])[0]) == [None, 3]
    with pytest.raises(RequestError, match="or null, got 'x'"):
        policy.act(["x", 3])


def test_a_vector_with_names_may_be_an_object(tmp_path):
    train(toys.Cue, tmp_path, feature_names=["cue", "seven"], **QUICK)
    policy = Policy.load(tmp_path)
    assert [policy.act({"seven": 7, "cue": cue}) for cue in (0, 1)] == [1, 2]
    with pytest.raises(RequestError, match="'seven' is missing"):
        policy.act({"cue": 1})


def test_minigrid_trains_as_it_comes(tmp_path, capsys):
    settings = QUICK | {"steps": 4000, "gamma": 0.9, "final_episodes": 2, "parallel": False}
    result = train("minigrid:MiniGrid-Empty-5x5-v0", tmp_path, **settings)
    assert result.mean_return > 0.9 and "mission is left out" in capsys.readouterr().err


@pytest.mark.parametrize("kind", ["discrete", "float64", "pixels"])
def test_memory_recalls_states(tmp_path, kind):
    maker = partial(toys.Echo, kind)
    result = train(maker, tmp_path, history=2, **QUICK | {"steps": 3000, "update_every": 4})
    assert result.mean_return == replayed(result, maker) == 4
    with pytest.raises(RequestError, match=r"episode\(\)"):
        Policy.load(tmp_path).act(maker().reset()[0])


def test_memory_recalls_actions(tmp_path):
    maker = partial(toys.Echo, own=True)
    assert replayed(train(maker, tmp_path, history=1, **QUICK), maker) == 5


@given(st.integers(0, 999), st.integers(1, 3), st.sampled_from([None, Stack(2)]))
def test_the_replay_the_copies_and_a_caller_all_see_the_same_window(seed, history, stack):
    rng = np.random.default_rng(seed)
    states = build_space(describe_states(spaces.Box(0, 999, (2,))))
    actions = Actions(describe_actions(spaces.MultiDiscrete([3, 4], start=[5, 0])))
    problem = Problem(states, actions, False, stack, history)
    settings = Settings(history=history, n_step=1).fitted(envs=1, warmup=0, checkpoint_every=1)
    replay, window = replay_for(problem, settings.but(replay_size=12), None), problem.window

    state, carried, following = np.float32([[0, 0]]), None, {}
    replay.begin(row := window.opening(state), None)
    for frame in range(1, 40):
        assert np.array_equal(row, memory.windows(window, state, [carried]))
        choices, real = rng.integers(3, size=(1, 2)), np.array([rng.random() < 0.8])
        if real:
            carried = memory.extended(carried, state[0], actions.to_env(choices)[0], history)
            state = np.float32([[state[0, 1], frame]])
            before, row = row, window.following(row, actions.numbers(choices), state)
            following[before.tobytes()] = row
        else:
            state, carried = np.float32([[frame, frame]]), None
            row = window.opening(state)
        replay.add(Transitions(choices, np.ones(1), ~real, row, None, real, real))
    batch = replay.sample(50)
    for before, after in zip(batch.states, batch.next_states, strict=True):
        assert np.array_equal(following[before.tobytes()][0], after)
    assert replay.states.frames[0].size == (1 if stack else 2)  # each state is stored once


def test_memory_in_a_vector_environment(tmp_path):
    gym.register(
        "Echo-v0",
        toys.Echo,
        max_episode_steps=6,
        vector_entry_point=lambda num_envs, **_: gym.vector.SyncVectorEnv([toys.Echo] * num_envs),
    )
    result = train("Echo-v0", tmp_path, history=2, **QUICK | {"steps": 3000, "update_every": 4})
    assert result.mean_return == replayed(result, toys.Echo) == 4
