"""What people really send to /act, through both ways in."""

import json
import subprocess

import numpy as np
import onnxruntime
import pytest

from poise import Policy
from poise.policy.policy import BUNDLED
from servers import STATE, raw_post, read_answer

CLEAN = json.dumps({"state": STATE})


def test_the_reply_is_what_plain_onnxruntime_gives(server):
    session = onnxruntime.InferenceSession(BUNDLED)
    expected = session.run(["q_values"], {"state": np.float32([STATE])})[0][0]
    reply = server.post(CLEAN).json
    assert list(reply) == ["action", "action_name", "q_values", "version"]
    assert type(reply["action"]) is int and reply["action"] == expected.argmax()
    assert np.float32(reply["q_values"]).tolist() == expected.tolist()
    assert reply["version"] == server.version() == Policy.load(BUNDLED).version


@pytest.mark.parametrize(
    "body",
    [
        json.dumps(STATE),
        CLEAN.encode("utf-8-sig"),
        (CLEAN + "\r\n").encode("utf-16"),
        CLEAN.encode("utf-16-be"),
        json.dumps({"state": STATE}, indent=2).replace("\n", "\r\n") + "\n",
        '{"state": [1e-2, -2E-2, 0.030, 4e-2], "action_mask": null}',
    ],
)
def test_a_body_as_people_save_it_is_the_same_as_a_clean_one(server, body):
    assert server.post(body).json == server.post(CLEAN).json


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--http2"],
        ["--http1.0"],
        ["-H", "Content-Type:"],
        ["-H", "Transfer-Encoding: chunked"],
        ["-H", "Expect: 100-continue"],
        ["--http2", "-H", "Expect: 100-continue", "-H", "Transfer-Encoding: chunked"],
    ],
)
def test_curl(server, flags):
    command = ["curl", "-sS", "--noproxy", "*", *flags, "-d", CLEAN, f"{server.url}/act"]
    assert json.loads(subprocess.check_output(command)) == server.post(CLEAN).json


@pytest.mark.parametrize("state", ["[0, 0, 0, 0]", "[1e-3, -0.0, 2E-2, 0]", "[1, 2, 3, 4]"])
def test_any_finite_numbers_get_an_action(server, state):
    assert server.post(state).json["action"] in (0, 1)


@pytest.mark.parametrize(
    ("body", "code", "words"),
    [
        ("[0,0,0]", "bad_state", "shape [4], got shape [3]"),
        ("[0,0,0,0,0]", "bad_state", "shape [4], got shape [5]"),
        (
            '{"state": [[0,0,0,0]]}',
            "bad_state",
            'got shape [1, 4]; for a batch, use the key "states"',
        ),
        ('{"states": [0,0,0,0]}', "bad_state", 'for one state, use the key "state"'),
        (
            '{"states": [[0,0,0,0],[0]]}',
            "bad_state",
            "states[1] must have shape [4], got shape [1]",
        ),
        ("[0,NaN,0,0]", "bad_json", "column 4"),
        ("[0,Infinity,0,0]", "bad_json", "column 4"),
        ("[0,1e999,0,0]", "bad_json", "column 4"),
        ("[0,1e39,0,0]", "bad_state", "state[1] must be a finite number"),
        ("[0,0,null,0]", "bad_state", "state[2] must be a finite number within ±3.4e38, got null"),
        ("[0,0,0,true]", "bad_state", "state[3]"),
        ('["0,5",0,0,0]', "bad_state", "state[0]"),
        ("[3e38,3e38,3e38,3e38]", "bad_state", "overflows"),
        ('{"observation": [0,0,0,0]}', "bad_request", "'observation'; the keys are state, "),
        ('{"State": [0,0,0,0]}', "bad_request", "did you mean 'state'"),
        ('{"state": [0,0,0,0], "action_msk": [1,1]}', "bad_request", "mean 'action_mask'"),
        ('{"state": [0,0,0,0], "states": []}', "bad_request", "state, states do not go together"),
        ("'{state:[0,0,0,0]}'", "bad_json", 'a valid body is {"state":[0.0,0.0,0.0,0.0]}'),
        ("", "bad_json", 'is empty; a valid body is {"state":'),
        (b"\xff\xfa\xfb", "bad_json", "not UTF-8"),
        ('{"state": [0,0,0,0], "action_mask": [0,0]}', "bad_mask", "allows no action"),
        ('{"state": [0,0,0,0], "action_mask": [1]}', "bad_mask", "action_mask must have shape [2]"),
        ('{"states": [[0,0,0,0]], "action_masks": []}', "bad_mask", "1 states but 0 masks"),
        ('{"states": [], "action_masks": [[1,1]]}', "bad_mask", "0 states but 1 masks"),
    ],
)
def test_bad_input_names_its_cause(server, body, code, words):
    answer = server.post(body)
    assert (answer.status, answer.json["code"]) == (400, code)
    assert words in answer.json["error"]


def test_an_empty_batch(server):
    reply = server.post({"states": []}).json
    assert reply["actions"] == reply["q_values"] == []


def test_a_mask_rules_actions_out(server):
    assert server.post({"state": STATE, "action_mask": [True, False]}).json["action"] == 0
    assert server.post({"states": [STATE] * 2, "action_masks": [[0, 1], [1, 0]]}).json[
        "actions"
    ] == [1, 0]


def test_wrong_methods_and_paths_get_json(server):
    wrong_method, wrong_path = server.get("/act"), server.get("/nothing")
    assert (wrong_method.status, wrong_method.json["code"]) == (405, "method_not_allowed")
    assert "POST" in wrong_method.headers["allow"]
    assert (wrong_path.status, wrong_path.json["code"]) == (404, "not_found")
    assert server.post(path="/act/").json == server.post(path="/act?x=1").json == server.post().json


def test_limits(server):
    too_long = raw_post(b" " * (4 * 2**20 + 1))
    assert read_answer(server.connect(too_long[:200])).status == 413  # without waiting for the rest
    assert server.post(iter([b" " * 2**20] * 4 + [b"[0,0,0,0]"])).status == 413
    assert server.post(b" " * (4 * 2**20 - 9) + b"[0,0,0,0]").status == 200
    assert server.post(b" " * 2**22 + b"[0,0,0,0]", inference_header_content_length=1).status == 413
    assert server.post(content_encoding="gzip").status == 415
    assert server.post("[" * 100_000).status == 400
    assert server.post("[" + "[]," * (2**22 // 3 - 9) + "[]]").status == 413
    assert len(server.post({"states": [STATE] * 10_000}).json["actions"]) == 10_000
    assert server.post({"states": [[0, 0, 0, 0]] * 10_001}).json["code"] == "too_large"


def test_a_state_gets_the_same_action_alone_and_in_a_batch(server):
    """Even on the line between the two actions, where the last bit decides."""
    policy, left, right = Policy.load(BUNDLED), -0.1, 0.1
    for _ in range(60):
        middle = (left + right) / 2
        left, right = (left, middle) if policy.act([0, 0, middle, 0]) else (middle, right)
    states = [[0, 0, left + i * 2e-8, 0] for i in range(-40, 41)]
    together = server.post({"states": states}).json["actions"]
    assert set(together) == {0, 1}
    assert together == [server.post(state).json["action"] for state in states]


@pytest.mark.parametrize(
    ("name", "state", "same"),
    [
        ("blackjack", [14, 10, 0], [14.0, 10, 0]),
        ("scalar", 95, [95.0]),
        ("offset", 20, 20.0),
        ("flags", [[[True, False]] * 5] * 5, [[[1, 0]] * 5] * 5),
    ],
)
def test_states_as_a_person_writes_them(zoo, zoo_server, name, state, same):
    replies = [zoo_server.post({"state": s}, f"/policies/{name}/act").json for s in (state, same)]
    assert replies[0] == replies[1]
    assert replies[0]["action"] == Policy.load(zoo / f"{name}.onnx").act(state)


@pytest.mark.parametrize("state", [1, 21, 3.7, True, "3"])
def test_a_category_that_does_not_exist_is_refused(zoo_server, state):
    error = zoo_server.post({"state": state}, "/policies/offset/act").json["error"]
    assert "must be a whole number from 2 to 20" in error


def test_a_dict_state_with_a_mask(zoo_server):
    def ask(**body):
        return zoo_server.post(body, "/policies/bakery/act").json

    state, mask = {"cost": 90, "days_left": 3, "stock": 0, "weekday": 2}, [0] * 8 + [1]
    assert ask(state=state, action_mask=mask) == ask(
        state=dict(reversed(state.items())), action_mask=mask
    )
    assert ask(state=state, action_mask=mask)["action"] == 8
    assert ask(state=state)["code"] == ask(states=[state])["code"] == "bad_mask"
    assert (
        "'Stock' is not one of them" in ask(state=state | {"Stock": 1}, action_mask=mask)["error"]
    )


def test_several_policies(zoo_server):
    listed = zoo_server.get("/policies").json
    assert {"bakery", "blackjack", "other"} < {policy["name"] for policy in listed["policies"]}
    assert listed["default"] is None
    assert "name a policy" in zoo_server.post().json["error"]
    assert "did you mean 'bakery'" in zoo_server.post(path="/policies/bakry/act").json["error"]
