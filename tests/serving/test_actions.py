"""Actions of several parts, wherever the service gives or counts one."""

import json

import numpy as np
import pytest
import tritonclient.http as triton
from gymnasium import spaces
from jsonschema import validate

from kinds import ACTIONS, CHOICE_NAMES, NAMES, PAIR
from poise import Client
from poise.environments.spaces import describe_actions
from poise.policy.actions import Actions
from poise.service.policies.succession import obstacle
from policies import untrained

STATES = np.random.default_rng(0).uniform(-1, 1, (12, 2)).astype("f")


def spelt_out(action):
    """With each type, dtype and shape, which `==` would not tell apart."""
    if isinstance(action, dict):
        return {key: spelt_out(part) for key, part in action.items()}
    if isinstance(action, tuple):
        return tuple(map(spelt_out, action))
    return type(action), np.asarray(action).dtype, np.asarray(action).tolist()


@pytest.mark.parametrize("scheme", ["http", "ws"])
@pytest.mark.parametrize("kind", ACTIONS)
@pytest.mark.filterwarnings("ignore:.*Casting input")
def test_a_client_gives_what_the_policy_does_and_the_environment_takes(kinds_front, kind, scheme):
    with Client(f"{scheme}://127.0.0.1:{kinds_front.port}/policies/{kind}") as client:
        for state in STATES:
            action = client.act(state)
            assert ACTIONS[kind].contains(action)
            assert spelt_out(action) == spelt_out(kinds_front.policies[kind].act(state))
    assert isinstance(action, np.ndarray) or kind in ("count", "nested")


@pytest.mark.parametrize("kind", ACTIONS)
def test_a_batch_and_v2_agree_with_single_requests(kinds_front, kind):
    path = f"/policies/{kind}/act"
    singles = [kinds_front.post(state, path).json["action"] for state in STATES.tolist()]
    assert kinds_front.post({"states": STATES.tolist()}, path).json["actions"] == singles
    assert kinds_front.post({"states": []}, path).json["actions"] == []

    client = triton.InferenceServerClient(f"127.0.0.1:{kinds_front.port}")
    tensor = triton.InferInput("state", STATES.shape, "FP32").set_data_from_numpy(STATES)
    got = client.infer(kind, [tensor]).as_numpy("action")
    if kind == "nested":
        singles = [[each["gear"], *each["rest"][0], *each["rest"][1]] for each in singles]
    assert np.array_equal(got, np.array(singles, got.dtype))
    assert got.dtype == {"box": "f4", "nested": "f4", "scalar": "f8"}.get(kind, "i8")
    assert client.get_model_metadata(kind)["outputs"][0]["shape"] == [-1, *got.shape[1:]]


def test_a_mask_picks_in_each_branch_and_names_follow(kinds_front):
    def ask(body):
        return kinds_front.post(body, "/policies/multi/act").json

    mask = [0, 1, 1, 0, 0, 0, 0, 0, 1]
    reply = ask({"state": [0, 0], "action_mask": mask})
    assert (reply["action"], reply["action_name"]) == ([2, -2, 2], ["on", "back", "green"])
    batch = ask({"states": [[0, 0]], "action_masks": [mask]})
    assert batch["action_names"] == [["on", "back", "green"]]
    refusal = ask({"states": [[0, 0]] * 2, "action_masks": [mask, [1, 1, 0, 0, 0, 0, 1, 1, 1]]})
    assert refusal["code"] == "bad_mask"
    assert "no choice of action[1] (flags 2 to 5) for states[1]" in refusal["error"]


def test_a_discrete_has_one_name_and_only_if_it_was_given_names(kinds_front):
    reply = kinds_front.post({"state": [0, 0], "action_mask": [0, 1]}, "/policies/named/act").json
    assert (reply["action"], reply["action_name"]) == (4, "go")
    assert "action_name" not in kinds_front.post([0, 0], "/policies/box/act").json
    inputs = [
        {"name": "state", "datatype": "FP32", "shape": [1, 2], "data": [0, 0]},
        {"name": "action_mask", "datatype": "BOOL", "shape": [1, 2], "data": [1, 0]},
    ]
    body = {"inputs": inputs, "outputs": [{"name": "action_name"}]}
    assert kinds_front.post(body, "/v2/models/named/infer").json["outputs"][0]["data"] == ["stay"]


def test_a_box_has_few_digits_and_its_ends_are_within_its_bounds(kinds_front):
    box = ACTIONS["box"]
    levels = []
    for mask in np.tile(np.eye(5, dtype=int), 2).tolist():
        reply = kinds_front.post({"state": [0, 0], "action_mask": mask}, "/policies/box/act").json
        levels.append(reply["action"])
    assert [level[1] for level in levels] == [-0.3, -0.15, 0, 0.15, 0.3]
    assert (box.low <= np.array(levels)).all() and (np.array(levels) <= box.high).all()
    assert np.array_equal(np.float32([levels[0], levels[-1]]), [box.low, box.high])


def test_the_nearest_level_is_found_for_any_number():
    actions = Actions(describe_actions(spaces.Box(-2, 2, (1,)), levels=5))
    assert actions.nearest(np.array([-9, -1.6, -1.4, 0.2, 9])).ravel().tolist() == [0, 0, 1, 2, 4]


def test_the_metrics_count_by_branch_and_choice(kinds_front):
    def counts():
        labels = [("gear", "6"), ("rest[0]", "0.25"), ("rest[1][1]", "1"), ("gear", "5")]
        name = "poise_actions_total"
        return np.array(
            [kinds_front.metric(name, policy="nested", branch=b, action=a) for b, a in labels]
        )

    before = counts()
    mask = [0, 1, 0, 0, 1, 0, 0, 0, 1, 0, 0, 1]
    kinds_front.post({"state": [0, 0], "action_mask": mask}, "/policies/nested/act")
    kinds_front.post({"states": [[0, 0]] * 2, "action_masks": [mask] * 2}, "/policies/nested/act")
    assert (counts() - before).tolist() == [3, 3, 3, 0]


def test_requests_and_replies_follow_the_openapi_document(kinds_front):
    paths = kinds_front.get("/openapi.json").json["paths"]

    def exchange(path, body=None):
        operation = paths[path]["post"]
        asking = operation["requestBody"]["content"]["application/json"]
        body = body or asking["example"]
        validate(body, asking["schema"])
        reply = kinds_front.post(json.dumps(body), path)
        assert reply.status == 200, reply.body
        answering = operation["responses"]["200"]["content"]["application/json"]
        validate(reply.json, answering["schema"])
        return body, reply.json

    for name in NAMES:
        exchange(f"/v2/models/{name}/infer")
        body, reply = exchange(f"/policies/{name}/act")
        carried = {"memories": [reply["memory"]]} if "memory" in reply else {}
        exchange(f"/policies/{name}/act", {"states": [body["state"]], **carried})
    exchange("/policies/named/act", {"state": {"x": 0, "y": 1}})
    exchange("/policies/table/act", {"state": {"age": None, "sky": "hail", "note": [1]}})


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ({}, {"levels": 9}, None),
        ({"masked": True}, {"masked": True, "seed": 1}, None),
        ({"masked": True}, {"masked": True, "levels": 9}, "levels differ"),
        ({}, {"actions": spaces.Box(-1, 1, (2,))}, "action space differs"),
        ({"history": 1}, {"history": 4}, None),
        ({}, {"history": 1}, "has memory"),
        ({}, {"names": [*CHOICE_NAMES, "more"]}, "action_names differ"),
    ],
)
def test_a_swap_is_taken_only_if_no_caller_can_break(tmp_path, old, new, words):
    usual = {"states": PAIR, "actions": ACTIONS["box"]}
    pair = [untrained(tmp_path / "p.onnx", **usual | each) for each in (old, new)]
    for problem in (obstacle(*pair), obstacle(*pair[::-1])):
        assert words in problem if words else problem is None
