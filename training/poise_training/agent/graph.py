"""A network as an ONNX graph.

The graph is written layer by layer. That takes a millisecond where torch's exporter takes seconds,
so every evaluation can run the very graph that would be served.
"""

from functools import singledispatch
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import nn

from poise.policy.actions import Block
from poise.policy.metadata import PRODUCER
from poise.policy.spaces import Array
from poise_training.agent.branches import Branches
from poise_training.agent.head import Head
from poise_training.agent.inputs import Features, Pixels, Towers
from poise_training.agent.network import Network

_OPSET, _IR_VERSION = 17, 8  # the oldest that have LayerNormalization


class Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """An input is another node's name, or a constant. Gives this node's name."""
        names = [given if isinstance(given, str) else self._constant(given) for given in inputs]
        name = f"{operator.lower()}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [name], **attributes))
        return name

    def _constant(self, value: Any) -> str:
        array = (
            value.detach().cpu().numpy() if torch.is_tensor(value) else np.array(value, np.int64)
        )
        self.constants.append(numpy_helper.from_array(array, f"constant_{len(self.constants)}"))
        return self.constants[-1].name


def to_onnx(network: Network, example: Array) -> onnx.ModelProto:
    """`example` is a batch of what it takes."""
    graph = Graph()
    flowing = "state"
    if example.dtype != np.float32:
        flowing = graph.add("Cast", flowing, to=onnx.TensorProto.FLOAT)
    if example.ndim != 2:
        flowing = graph.add("Flatten", flowing)
    for layer in network.layers:
        flowing = _write(layer, graph, flowing)
    graph.nodes[-1].output[0] = "q_values"

    kind = helper.np_dtype_to_tensor_dtype(example.dtype)
    state = helper.make_tensor_value_info("state", kind, ["batch", *example.shape[1:]])
    shape: list[str | int] = ["batch", network.actions.width]
    q_values = helper.make_tensor_value_info("q_values", onnx.TensorProto.FLOAT, shape)
    return helper.make_model(
        helper.make_graph(graph.nodes, "policy", [state], [q_values], graph.constants),
        producer_name=PRODUCER,
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid("", _OPSET)],
    )


@singledispatch
def _write(layer: nn.Module, graph: Graph, flowing: str) -> str:
    return graph.add({nn.ReLU: "Relu", nn.Flatten: "Flatten"}[type(layer)], flowing)


@_write.register
def _(layer: nn.Linear, graph: Graph, flowing: str) -> str:
    return graph.add("Gemm", flowing, layer.weight, layer.bias, transB=1)


@_write.register
def _(layer: nn.LayerNorm, graph: Graph, flowing: str) -> str:
    return graph.add("LayerNormalization", flowing, layer.weight, layer.bias, epsilon=layer.eps)


@_write.register
def _(layer: nn.Conv2d, graph: Graph, flowing: str) -> str:
    shapes = {"strides": layer.stride, "kernel_shape": layer.kernel_size}  # OpenCV needs the last
    return graph.add("Conv", flowing, layer.weight, layer.bias, **shapes)


@_write.register
def _(layer: Features, graph: Graph, flowing: str) -> str:
    rows, zero = flowing, torch.zeros(())
    if layer.has_changes:
        later = graph.add("Gather", flowing, layer.later, axis=1)
        rows = graph.add("Sub", flowing, graph.add("Where", layer.is_change, later, zero))
    scaled = graph.add("Mul", graph.add("Sub", rows, layer.mean), layer.scale)
    if layer.gaps is None:
        hidden = _write(layer.linear, graph, scaled)
    else:
        is_missing = graph.add("IsNaN", flowing)
        hidden = _write(layer.linear, graph, graph.add("Where", is_missing, zero, scaled))
        flags = graph.add("Cast", is_missing, to=onnx.TensorProto.FLOAT)
        gaps = graph.add("Gather", flags, layer.gappy, axis=1)
        hidden = graph.add("Gemm", gaps, layer.gaps.weight, hidden, transB=1)
    if layer.table is None:
        return hidden
    columns = graph.add("Gather", flowing, layer.columns, axis=1)
    if layer.has_codes:
        columns = graph.add("Max", graph.add("Round", columns), layer.ends[0])
        columns = graph.add("Min", columns, layer.ends[1])
    rows = graph.add("Add", graph.add("Cast", columns, to=onnx.TensorProto.INT64), layer.offsets)
    learnt = graph.add("ReduceSum", graph.add("Gather", layer.table, rows), [1], keepdims=0)
    return graph.add("Add", hidden, learnt)


@_write.register
def _(layer: Pixels, graph: Graph, flowing: str) -> str:
    frames, height, width, colours = layer.layout
    if colours > 1:
        flowing = graph.add("Reshape", flowing, [-1, height, width, colours])
        flowing = graph.add("Transpose", flowing, perm=[0, 3, 1, 2])
    images = graph.add("Reshape", flowing, [-1, frames * colours, height, width])
    return graph.add("Mul", images, layer.scale)


@_write.register
def _(layer: Towers, graph: Graph, flowing: str) -> str:
    tops = []
    for tower in layer.towers:
        top = graph.add("Gather", flowing, tower.columns, axis=1)
        for storey in tower.layers:
            top = _write(storey, graph, top)
        tops.append(top)
    return graph.add("Sum", *tops)


@_write.register
def _(layer: Head, graph: Graph, flowing: str) -> str:
    """The mean over quantiles, the dueling mix and the reward unit are linear: one matrix."""
    rows = torch.cat([layer.linear.weight.T, layer.linear.bias[None]]).double()
    folded = (layer.mix(rows).mean(1) * layer.unit).float()
    mean = graph.add("Gemm", flowing, folded[:-1], folded[-1])
    return _write(layer.branches, graph, mean) if layer.branches.has_fixed_cost else mean


@_write.register
def _(layer: Branches, graph: Graph, flowing: str) -> str:
    def columns(start: int, stop: int) -> str:
        return graph.add("Slice", flowing, [start], [stop], [1])

    def best_of(block: Block) -> str:
        own = columns(block.columns.start, block.columns.stop)
        by_branch = graph.add("Reshape", own, [-1, block.branches, block.size])
        return graph.add("ReduceMax", by_branch, axes=[2], keepdims=0)

    width = layer.actions.width
    choices = columns(0, width)
    fixed_cost = graph.add("Abs", columns(width, width + 1))
    best = graph.add("Concat", *map(best_of, layer.actions.blocks), axis=1)
    acting = graph.add("ReduceMean", best, axes=[1])
    idle = graph.add("ReduceMean", graph.add("Gather", choices, layer.idle, axis=1), axes=[1])
    idling = graph.add("Add", idle, fixed_cost)
    if_idle = graph.add("Where", layer.is_idle, idling, graph.add("Min", choices, acting))
    return graph.add("Where", graph.add("Greater", idling, acting), if_idle, choices)
