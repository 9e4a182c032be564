"""Policy files made in a moment: ours with untrained weights, and other tools'."""

import gymnasium as gym
import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

from poise.environments.spaces import describe_actions, describe_states
from poise.policy.actions import Actions
from poise.policy.metadata import FORMAT, Metadata
from poise.policy.spaces import build_space
from poise_training.agent.network import Network
from poise_training.problem import Problem
from poise_training.run.export import Exporter
from poise_training.settings import Settings

CARTPOLE = gym.make("CartPole-v1").observation_space
WEIGHTS = np.random.default_rng(0).normal(size=(4, 300))


def untrained(path, states=CARTPOLE, actions=2, seed=0, start=0, levels=5, names=None, **metadata):
    """`states` is a space or its description, and `actions` a space or a Discrete's size."""
    space = build_space(states if isinstance(states, dict) else describe_states(states))
    if isinstance(actions, int):
        actions = gym.spaces.Discrete(actions, start=start)
    actions = Actions(describe_actions(actions, levels))
    settings = Settings(hidden=[16])
    torch.manual_seed(seed)
    fields = {
        "format": FORMAT,
        "state_space": space.description,
        "action_space": actions.description,
        "features": space.feature_names(),
        "actions": names or actions.names(),
        "settings": {"levels": levels, "action_names": names},
    }
    problem = Problem(space, actions, history=metadata.get("history", 0))
    network = Network(problem, settings)
    if not actions.is_discrete:  # its choices would all tie
        network.head.linear.reset_parameters()
    weights = network.state_dict()
    example = problem.example()
    path.parent.mkdir(parents=True, exist_ok=True)
    return Exporter(problem, settings).write(weights, Metadata(**fields | metadata), example, path)


def foreign(path, dtype="float32", batch="n", inputs=("obs",), outputs=("q",), ir=8, **saving):
    """Q is the state times WEIGHTS."""
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    kinds = {"q": (kind, [batch, 300]), "action": (onnx.TensorProto.INT64, [batch])}
    graph = helper.make_graph(
        [
            helper.make_node("MatMul", ["obs", "w"], ["q"]),
            helper.make_node("ArgMax", ["q"], ["action"], axis=1, keepdims=0),
        ],
        "other",
        [helper.make_tensor_value_info(name, kind, [batch, 4]) for name in inputs],
        [helper.make_tensor_value_info(name, *kinds[name]) for name in outputs],
        [numpy_helper.from_array(WEIGHTS.astype(dtype), "w")],
    )
    model = helper.make_model(graph, ir_version=ir, opset_imports=[helper.make_opsetid("", 17)])
    onnx.save(model, path, **saving)
    return path


def put(path, content):
    """Atomically, as a careful operator does."""
    (staged := path.with_name(".staged")).write_bytes(content)
    staged.replace(path)
