"""ONNX files written node by node: ours of any size, and other tools' odd ones."""

from itertools import pairwise

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from poise import Policy
from poise.policy.metadata import FORMAT, METADATA_KEY, PRODUCER, Metadata, seal

tensor = helper.make_tensor_value_info
node = helper.make_node
OBSERVATION = tensor("state", TensorProto.FLOAT, ["n", 4])


def model(nodes, inputs, outputs, **constants):
    weights = [
        numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()
    ]
    graph = helper.make_graph(nodes, "test", inputs, outputs, weights)
    sets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 1)]
    return helper.make_model(graph, ir_version=8, opset_imports=sets)


def shaped(path, hidden=(), actions=2, features=4, seed=0, wavy=False, **metadata):
    """A policy of Poise's own, with layers of these widths. If `wavy`, neighbours act unalike."""
    rng = np.random.default_rng(seed)
    widths = list(pairwise([features, *hidden, actions]))
    weights = {f"w{i}": rng.standard_normal(shape, "f") / 9 for i, shape in enumerate(widths)}
    flows = pairwise(["state", *(f"h{i}" for i in range(len(hidden))), "q_values"])
    nodes = [node("MatMul", [a, w], [b]) for (a, b), w in zip(flows, weights, strict=True)]
    if wavy:
        nodes[-1].output[0] = "slow"
        nodes += [node("Mul", ["slow", "pace"], ["fast"]), node("Sin", ["fast"], ["q_values"])]
        weights["pace"] = np.float32(100)
    inputs = [tensor("state", TensorProto.FLOAT, ["n", features])]
    made = model(nodes, inputs, [tensor("q_values", TensorProto.FLOAT, ["n", actions])], **weights)
    box = {"type": "Box", "shape": [features], "dtype": "float32", "low": -9, "high": 9}
    fields = {
        "format": FORMAT,
        "state_space": box,
        "action_space": {"n": actions, "start": 0},
        "features": [f"state[{i}]" for i in range(features)],
        "actions": [str(action) for action in range(actions)],
    }
    made.producer_name = PRODUCER
    helper.set_model_props(made, {METADATA_KEY: Metadata(**fields | metadata).to_json()})
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(seal(made.SerializeToString()))
    return Policy.load(path)


def zip_map(path):
    """As skl2onnx exports a classifier."""
    floats = helper.make_tensor_type_proto(TensorProto.FLOAT, [])
    maps = helper.make_sequence_type_proto(helper.make_map_type_proto(TensorProto.INT64, floats))
    zipping = node("ZipMap", ["state"], ["p"], domain="ai.onnx.ml", classlabels_int64s=range(4))
    onnx.save(model([zipping], [OBSERVATION], [helper.make_value_info("p", maps)]), path)


def endless(path):
    def flowing(suffix):
        return [tensor(f"on{suffix}", TensorProto.BOOL, []), tensor(f"x{suffix}", 1, None)]

    steps = [node("Identity", ["on"], ["on2"]), node("Sin", ["x"], ["x2"])]
    body = helper.make_graph(steps, "body", [tensor("i", 7, []), *flowing("")], flowing("2"))
    loop = node("Loop", ["times", "go", "state"], ["q"], body=body)
    onnx.save(model([loop], [OBSERVATION], [tensor("q", 1, None)], times=2**62, go=True), path)


def greedy(path):
    """Its answer takes 16 GB."""
    growing = node("Expand", ["state", "shape"], ["q"])
    onnx.save(model([growing], [OBSERVATION], [tensor("q", 1, None)], shape=[10**9, 4]), path)


def by_state_number(path, table):
    """As Stable-Baselines3 exports a Discrete state: int64 [1] in, the action out."""
    nodes = [node("Gather", ["table", "input"], ["action"])]
    onnx.save(
        model(nodes, [tensor("input", 7, [1])], [tensor("action", 7, [1])], table=table), path
    )
