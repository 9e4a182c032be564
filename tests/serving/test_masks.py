"""A state that holds its own mask, and states as other libraries hold them."""

import json
from collections import deque

import numpy as np
import pandas as pd
import pytest
import torch
from gymnasium import spaces
from jsonschema import validate

from networks import shaped
from poise import Client, Policy
from poise.environments.spaces import describe_states
from poise.errors import RequestError
from policies import untrained
from servers import Server

SPACE = spaces.Dict({"a": spaces.Box(-9, 9, (2,)), "action_mask": spaces.Box(0, 1, (3,), "int8")})


def state(*mask):
    return {"a": [0.5, 1], "action_mask": list(mask)}


@pytest.fixture(scope="module")
def policy(tmp_path_factory):
    path = tmp_path_factory.mktemp("masks") / "policy.onnx"
    made = shaped(path, actions=3, features=5, state_space=describe_states(SPACE), masked=True)
    with Server(path) as made.server:
        yield made


@pytest.fixture(params=["in process", "http", "ws"])
def act(request, policy):
    if request.param == "in process":
        return policy.act
    return Client(policy.server.url.replace("http", request.param)).act


def test_the_states_own_mask_is_obeyed(act):
    assert [act(state(*row)) for row in np.eye(3, dtype=int).tolist()] == [0, 1, 2]
    assert [act(state(1, 1, 0), [0, 1, 1]), act(state(1, 0, 1), [0, 1, 1])] == [1, 2]
    for asked in [(state(0, 0, 0),), (state(1, 0, 0), [0, 1, 1])]:
        with pytest.raises(RequestError, match="allows no action") as refusal:
            act(*asked)
        assert refusal.value.code == "bad_mask"


def test_it_is_a_feature_like_any_other_where_masks_were_off(tmp_path):
    assert untrained(tmp_path / "p.onnx", SPACE, 3).act(state(0, 0, 0)) in range(3)


def test_v2_and_openapi_ask_for_no_second_mask(policy):
    server = policy.server
    assert [each["name"] for each in server.get("/v2/models/policy").json["inputs"]] == ["state"]
    rows = [[0, 0, 0, 0, 1], [0, 0, 0, 1, 0]]
    tensor = {"name": "state", "datatype": "FP32", "shape": [2, 5], "data": rows}
    outputs = server.post({"inputs": [tensor]}, "/v2/models/policy/infer").json["outputs"]
    assert outputs[0]["data"] == [2, 1]
    for path, operations in server.get("/openapi.json").json["paths"].items():
        if "post" in operations:
            body = operations["post"]["requestBody"]["content"]["application/json"]
            validate(body["example"], body["schema"])
            assert server.post(json.dumps(body["example"]), path).status == 200


@pytest.mark.parametrize(
    "kind",
    [
        torch.tensor,
        lambda values: torch.tensor(values, dtype=torch.float32, requires_grad=True),
        lambda values: torch.tensor(values, dtype=torch.bool),
        lambda values: pd.Series(values, index=[*"zyx"][: len(values)]),
        lambda values: pd.Series(values, dtype=bool),
        lambda values: np.array(values, bool),
        lambda values: list(np.array(values, bool)),
        lambda values: deque(map(np.float32, values)),
    ],
)
def test_other_libraries_arrays(policy, act, kind):
    given = {"a": kind([1, 0]), "action_mask": kind([0, 1, 1])}
    assert policy.space.encode(given).tolist() == [[1, 0, 0, 1, 1]]
    assert act(given, kind([1, 0, 1])) == 2


def test_a_whole_state_as_a_stack_of_frames(zoo, zoo_front):
    frames = np.random.default_rng(0).integers(0, 256, (4, 84, 84), np.uint8)
    policy = Policy.load(zoo / "image.onnx")
    client = Client(f"{zoo_front.url}/policies/image")
    for given in (deque(frames), torch.from_numpy(frames)):
        assert np.array_equal(policy.space.encode(given)[0], frames)
        assert client.ask(given) == client.ask(frames)
