"""Files with the signatures that Godot RL, ML-Agents and continuous policies have."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto

from networks import model, node, tensor
from poise import Client, Policy, create_app
from poise.errors import PolicyError
from poise.review.diff import Diff
from runs import run
from servers import Server

FLOAT, INT = TensorProto.FLOAT, TensorProto.INT64
WEIGHTS = np.float32([[1, -2], [0.5, 1], [0, 0.25]])
STATE = [0.5, 0.25, -1]
MEANS = np.float32(STATE) @ WEIGHTS


def save(path, nodes, inputs, outputs, **constants):
    """`means` is the first input times WEIGHTS."""
    nodes = [node("MatMul", [inputs[0].name, "w"], ["means"]), *nodes]
    constants.setdefault("w", WEIGHTS)
    onnx.save(model(nodes, inputs, outputs, **constants), path)
    return path


def actor(path, name, *operators, w=WEIGHTS):
    flow = ["means", *(f"h{i}" for i in range(len(operators)))]
    extra = {"Mul": ["two"], "Clip": ["", "two"], "MatMul": ["same"]}
    nodes = [
        node(op, [flow[i], *extra.get(op, [])], [flow[i + 1]]) for i, op in enumerate(operators)
    ]
    nodes.append(node("Identity", [flow[-1]], [name]))
    ends = [tensor("obs", FLOAT, ["n", 3])], [tensor(name, FLOAT, None)]
    return save(path, nodes, *ends, w=w, two=np.float32(2), same=np.eye(2, dtype="f"))


def godot(path, carrying="Identity"):
    nodes = [node("Identity", ["means"], ["output"]), node(carrying, ["state_ins"], ["state_outs"])]
    inputs = [tensor("obs", FLOAT, ["batch_size", 3]), tensor("state_ins", FLOAT, ["batch_size"])]
    return save(path, nodes, inputs, [tensor(n, FLOAT, None) for n in ("output", "state_outs")])


def ml_agents(path):
    nodes = [
        node("Add", ["means", "obs_1"], ["deterministic_continuous_actions"]),
        node("RandomNormalLike", ["means"], ["continuous_actions"]),
        node("ArgMax", ["action_masks"], ["deterministic_discrete_actions"], axis=1),
        node("ArgMin", ["action_masks"], ["discrete_actions"], axis=1),
        node("Identity", ["three"], ["version_number"]),
    ]
    shapes = {"obs_0": [3], "obs_1": [2], "action_masks": [4], "recurrent_in": [1, 0]}
    inputs = [tensor(name, FLOAT, ["batch", *shape]) for name, shape in shapes.items()]
    outputs = [tensor(n.output[0], INT if "Arg" in n.op_type else FLOAT, None) for n in nodes]
    return save(path, nodes, inputs, outputs, three=np.float32([3]))


@pytest.mark.parametrize(
    ("name", "operators", "words"),
    [
        ("action", [], "named as an action"),
        ("mean_actions", [], "named as an action"),
        ("y", ["Tanh", "Mul"], "ends in a Tanh"),
        ("y", ["Clip"], "ends in a Clip"),
    ],
)
def test_the_largest_of_two_torques_is_not_taken_unasked(tmp_path, name, operators, words):
    path = actor(tmp_path / "p.onnx", name, *operators)
    for choice in (None, name):
        with pytest.raises(PolicyError, match=f"{words}.*action={name}.*q_values={name}"):
            Policy.load(path, choice)
    assert Policy.load(path, f"action={name}").act(STATE).shape == (2,)
    assert Policy.load(path, f"q_values={name}").act(STATE) == MEANS.argmax()


def test_a_tanh_before_the_last_layer_is_no_sign(tmp_path):
    assert (
        Policy.load(actor(tmp_path / "p.onnx", "action_values", "Tanh", "MatMul")).act(STATE) == 0
    )


def test_the_environment_shows_what_the_file_does_not(tmp_path):
    def evaluate(path, *more):
        return run("evaluate", path, "--env=Pendulum-v1", "--episodes=2", *more)

    pair = actor(tmp_path / "pair.onnx", "y")
    torque = actor(tmp_path / "torque.onnx", "continuous_actions", w=WEIGHTS[:, :1])
    nodes = [node("ArgMax", ["means"], ["y"], axis=1)]
    ends = [tensor("obs", FLOAT, ["n", 3])], [tensor("y", INT, None)]
    largest = save(tmp_path / "largest.onnx", nodes, *ends)
    assert evaluate(torque).exit_code == 0
    assert "--onnx-output action=NAME" in evaluate(pair).stderr
    assert "the policy's actions are integers" in evaluate(largest).stderr
    assert "the policy's actions are" in evaluate(pair, "--onnx-output=action=y").stderr
    assert "the rival's actions are" in evaluate(torque, f"--against={pair}").stderr


def test_godots_output_must_be_declared_and_its_idle_input_may_be_left_out(tmp_path):
    path = godot(tmp_path / "p.onnx")
    with pytest.raises(PolicyError, match=r"Godot RL's.*action=output"):
        Policy.load(path)
    app = create_app(path, onnx_output="action=output").test_client()
    states = [{"obs": STATE}, {"obs": STATE, "state_ins": 0}]
    assert app.post("/act", json={"states": states}).json["actions"] == [MEANS.tolist()] * 2
    assert Policy.load(path, "q_values=output").act(states[0]) == MEANS.argmax()
    with pytest.raises(PolicyError, match="recurrent"):
        Policy.load(godot(path, "Sigmoid"), "action=output")


def test_ml_agents_gives_both_its_actions_without_noise(tmp_path):
    path = ml_agents(tmp_path / "p.onnx")
    state = {"obs_0": STATE, "obs_1": [1, 2], "action_masks": [False, False, True, False]}
    with Server(path, decision_log=tmp_path / "log") as server:
        action = Client(server.url).act(state)
        assert action["deterministic_continuous_actions"].tolist() == [*MEANS + np.array([1, 2])]
        assert action["deterministic_discrete_actions"].tolist() == [2]
        assert repr(action) == repr(Policy.load(path).act(state))
        assert server.metric("poise_actions_total") == 1
        assert "'obs_1' is missing" in server.post({"state": {"obs_0": STATE}}).json["error"]
        assert server.post({"states": []}).json["actions"] == []
        assert b"obs_1" in server.get("/openapi.json").body
        assert server.get("/v2/models/p").json["outputs"][0]["shape"] == [-1, 3]
    assert Diff(Policy.load(path), 1).read(tmp_path / "log").figures()["changed"] == 0
