"""Properties of state encoding, over spaces of every kind."""

from contextlib import suppress

import gymnasium as gym
import numpy as np
import orjson
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from poise.environments.spaces import describe_states
from poise.errors import RequestError
from poise.policy.spaces import build_space

shapes = st.lists(st.integers(1, 3), max_size=3).map(tuple)
leaves = st.one_of(
    st.builds(spaces.Box, st.just(0), st.just(9), shapes, st.sampled_from(["f", "d", "i", "B"])),
    st.builds(spaces.Discrete, st.integers(1, 9), start=st.integers(-5, 5)),
    st.builds(spaces.MultiDiscrete, st.lists(st.integers(1, 4), min_size=1, max_size=3)),
    st.builds(spaces.MultiBinary, st.integers(1, 4)),
)
any_space = st.recursive(
    leaves,
    lambda inner: (
        st.builds(spaces.Tuple, st.lists(inner, min_size=1, max_size=3))
        | st.builds(
            spaces.Dict, st.dictionaries(st.text("ab", min_size=1), inner, min_size=1, max_size=3)
        )
    ),
    max_leaves=5,
)
any_json = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats() | st.text("ab"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab"), inner, max_size=3),
)


def numbers_in(space: gym.Space, value):
    if isinstance(space, spaces.Dict):
        return [n for key in space.spaces for n in numbers_in(space[key], value[key])]
    if isinstance(space, spaces.Tuple):
        return [n for pair in zip(space, value, strict=True) for n in numbers_in(*pair)]
    return np.ravel(value).astype("f").tolist()


@given(any_space, st.integers(0, 99))
def test_a_state_encodes_alike_from_the_environment_and_from_json(gym_space, seed):
    gym_space.seed(seed)
    state, space = gym_space.sample(), build_space(describe_states(gym_space))
    encoded = space.encode(state)
    as_json = orjson.loads(orjson.dumps(state, lambda array: array.tolist()))
    assert encoded.ravel().tolist() == numbers_in(gym_space, state)
    assert np.array_equal(space.encode_batch([as_json] * 2), np.concatenate([encoded] * 2))
    assert np.array_equal(space.encode(space.decode(encoded[0])), space.accept(encoded))


@given(
    leaves,
    st.integers(0, 99),
    st.sampled_from([True, 0.5, 3.0, -7, 300, 1e39, 10**400, None, "1", [1]]),
)
def test_a_large_batch_is_judged_as_its_states_are(gym_space, place, intruder):
    gym_space.seed(place)
    space = build_space(describe_states(gym_space))
    states = np.array([gym_space.sample() for _ in range(100)]).astype(object)
    states.reshape(100, -1)[place, -1] = intruder

    def outcome(encode):
        with suppress(RequestError):
            return encode().tolist()

    singly = outcome(lambda: np.concatenate([space.encode(state) for state in states.tolist()]))
    assert outcome(lambda: space.encode_batch(states.tolist())) == singly


@given(any_space, any_json)
def test_anything_else_is_finite_or_refused(gym_space, value):
    space = build_space(describe_states(gym_space))
    try:
        encoded = space.encode(value)
    except RequestError:
        with pytest.raises(RequestError):
            space.encode_batch([value])
    else:
        assert encoded.shape == (1, *space.input_shape) and np.isfinite(encoded).all()
