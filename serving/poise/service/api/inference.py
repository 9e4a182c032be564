"""The Open Inference Protocol (KServe V2), with Triton's extension for binary tensors."""

import io
import math
from importlib import metadata
from itertools import chain
from typing import Any

import numpy as np

from poise.errors import RequestError
from poise.policy.spaces import Array, Json, shown
from poise.service.core import Service
from poise.service.messages import TENSOR_HEADER, Reply, Request, json_reply

DATATYPES = {
    "BOOL": np.dtype("?"),
    **{f"UINT{8 * size}": np.dtype(f"<u{size}") for size in (1, 2, 4, 8)},
    **{f"INT{8 * size}": np.dtype(f"<i{size}") for size in (1, 2, 4, 8)},
    **{f"FP{8 * size}": np.dtype(f"<f{size}") for size in (2, 4, 8)},
}
_OUTPUTS = {"action": "INT64", "q_values": "FP32"}
_KINDS = {
    str: "text",
    int: "a whole number",
    bool: "true or false",
    list: "a list",
    dict: "an object",
}


def server(service: Service, request: Request) -> Reply:
    about = {"name": "poise", "version": metadata.version("poise")}
    return json_reply(about | {"extensions": ["binary_tensor_data"]})


def model(service: Service, request: Request) -> Reply:
    served = service.find(request)
    policy, actions = served.policy, len(served.policy.metadata.actions)
    inputs = [
        _about("state", "UINT8" if policy.space.is_image else "FP32", *policy.space.input_shape)
    ]
    inputs += [_about("action_mask", "BOOL", actions)] if policy.metadata.masked else []
    outputs = [_about("action", _OUTPUTS["action"])]
    outputs += [_about("q_values", _OUTPUTS["q_values"], actions)] if actions else []
    about = {"name": served.name, "versions": [policy.version], "platform": "onnx_onnxv1"}
    return json_reply(about | {"inputs": inputs, "outputs": outputs})


def model_ready(service: Service, request: Request) -> Reply:
    return json_reply({"name": service.find(request).name, "ready": True})


def infer(service: Service, request: Request) -> Reply:
    served, length = service.find(request), _json_length(request)
    policy, body = served.policy, service.read_json(served, request, length)
    (raw := io.BytesIO(request.body)).seek(length)
    inputs = _read_inputs(service, _field(body, "inputs", list), raw)
    masks = inputs.get("action_mask")
    allowed = None if masks is None else policy.read_masks(masks.tolist(), "action_masks")
    made = policy.decide(policy.space.accept(inputs["state"], "state"), allowed)

    results = {"action": made.actions}
    if made.q_values is not None:
        results["q_values"] = made.q_values
    outputs, blobs = _write_outputs(body, results)
    answer: Json = {"model_name": served.name, "model_version": policy.version, "outputs": outputs}
    if given := _field(body, "id", str, ""):
        answer["id"] = given
    if unfamiliar := service.record(served, request, made, None):
        answer["parameters"] = {"unfamiliar": ", ".join(unfamiliar)}  # the protocol allows no list
    reply = json_reply(answer)
    if not blobs:
        return reply
    split = ((TENSOR_HEADER, str(len(reply.body))),)
    return Reply(b"".join([reply.body, *blobs]), 200, "application/octet-stream", split)


def _json_length(request: Request) -> int:
    if (stated := request.headers.get(TENSOR_HEADER)) is None:
        return len(request.body)
    if not (stated.isdecimal() and len(stated) < 12 and int(stated) <= len(request.body)):
        raise RequestError(f"{TENSOR_HEADER} must be the JSON's length, got {shown(stated)}")
    return int(stated)


def _read_inputs(service: Service, tensors: list[Any], raw: io.BytesIO) -> dict[str, Array]:
    names = [_field(tensor, "name", str) for tensor in tensors]
    if sorted(names) not in (["state"], ["action_mask", "state"]):
        raise RequestError(f"the inputs must be state, and perhaps action_mask; got {shown(names)}")
    inputs = {tensor["name"]: _read_tensor(service, tensor, raw) for tensor in tensors}
    if raw.read(1):
        raise RequestError("the body goes on after the last tensor")
    return inputs


def _read_tensor(service: Service, tensor: Json, raw: io.BytesIO) -> Array:
    name, shape = tensor["name"], _field(tensor, "shape", list)
    if (dtype := DATATYPES.get(datatype := _field(tensor, "datatype", str))) is None:
        raise RequestError(f"{name}'s datatype {shown(datatype)} is none of {', '.join(DATATYPES)}")
    are_lengths = len(shape) < 9 and set(map(type, shape)) == {int} and min(shape) >= 0
    if not are_lengths or not 0 < math.prod(shape[1:]) <= service.options.max_tensor_bytes:
        raise RequestError(f"{name}'s shape must be the batch's, then a row's; got {shown(shape)}")
    service.check_batch(shape[0])

    count = math.prod(shape)
    size = _parameter(tensor, "binary_data_size", int, -1)
    if size < 0:
        return _read_numbers(name, _field(tensor, "data", list), dtype, count).reshape(shape)
    if size != count * dtype.itemsize or len(data := raw.read(size)) != size:
        raise RequestError(f"{name} must have {count * dtype.itemsize:,} bytes, for its shape")
    return np.frombuffer(data, dtype).reshape(shape)


def _read_numbers(name: str, data: list[Any], dtype: np.dtype[Any], count: int) -> Array:
    while (types := set(map(type, data))) == {list} and len(set(map(len, data))) == 1:
        data = list(chain.from_iterable(data))
    if len(data) != count or not types <= ({bool, int} if dtype.kind == "b" else {int, float}):
        code = "bad_state" if name == "state" else "bad_mask"
        raise RequestError(f"{name}'s data must be {count:,} numbers, got {shown(data)}", code)
    return np.array(data, float)


def _write_outputs(body: Json, results: dict[str, Array]) -> tuple[list[Json], list[bytes]]:
    usual = _parameter(body, "binary_data_output", bool, False)
    wanted = {
        _field(output, "name", str): _parameter(output, "binary_data", bool, usual)
        for output in _field(body, "outputs", list, [])
    }
    outputs, blobs = [], []
    for name in wanted or results:
        if (array := results.get(name)) is None:
            raise RequestError(f"the outputs are {', '.join(results)}; got {shown(name)}")
        about: Json = {"name": name, "datatype": _OUTPUTS[name], "shape": array.shape}
        outputs.append(about)
        if wanted.get(name, usual):
            about["parameters"] = {"binary_data_size": array.nbytes}
            blobs.append(array.tobytes())
        else:
            about["data"] = array.ravel()
    return outputs, blobs


def _about(name: str, datatype: str, *shape: int) -> Json:
    return {"name": name, "datatype": datatype, "shape": [-1, *shape]}


def _parameter(holder: Json, key: str, kind: type, default: Any) -> Any:
    if "parameters" not in holder:
        return default
    return _field(_field(holder, "parameters", dict, {}), key, kind, default)


def _field(holder: Any, key: str, kind: type, default: Any = None) -> Any:
    if type(holder) is not dict:
        raise RequestError(f"expected an object with {key!r}, got {shown(holder)}")
    if type(value := holder.get(key)) is kind:
        return value
    if value is None and default is not None:
        return default
    raise RequestError(f"{key!r} must be {_KINDS[kind]}, got {shown(value)}")
