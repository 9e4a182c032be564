"""The Open Inference Protocol (KServe V2), with Triton's extension for binary tensors."""

import math
from functools import partial
from importlib import metadata
from itertools import chain
from typing import Any

import numpy as np

from poise.errors import RequestError
from poise.policy import Decisions
from poise.policy.spaces import Array, Json, shown
from poise.service.core import Service
from poise.service.messages import (
    LONGEST_ID,
    TENSOR_HEADER,
    Reply,
    Request,
    is_usable_id,
    json_reply,
)
from poise.service.policies.served import Served
from poise.service.questions import Question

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
    served = service.registry.find(request.args)
    policy = served.policy
    actions = len(policy.metadata.actions)
    datatype = "UINT8" if policy.space.is_image else "FP32"
    inputs = [_about("state", datatype, *policy.space.input_shape)]
    inputs += [_about("action_mask", "BOOL", actions)] if policy.masks.are_needed else []
    outputs = [_about("action", _OUTPUTS["action"])]
    outputs += [_about("q_values", _OUTPUTS["q_values"], actions)] if actions else []
    about = {"name": served.name, "versions": [policy.version], "platform": "onnx_onnxv1"}
    return json_reply(about | {"inputs": inputs, "outputs": outputs})


def model_ready(service: Service, request: Request) -> Reply:
    return json_reply({"name": service.registry.find(request.args).name, "ready": True})


def infer(service: Service, request: Request) -> Question:
    served = service.registry.find(request.args)
    policy = served.policy
    length = _json_length(request)
    body = service.limits.read_json(served, request.body[:length], request)
    raw = memoryview(request.body)[length:]
    inputs = _read_inputs(service, served, _field(body, "inputs", list), raw)
    states = policy.space.accept(inputs["state"])
    masks = policy.masks.accept(inputs["action_mask"]) if "action_mask" in inputs else None
    wanted = _wanted_outputs(body, served)
    given = _field(body, "id", str, "")
    word = partial(_word, given, wanted)
    return Question(served, states, masks, word, notes=_adopt_id(request, given))


def _word(
    given: str,
    wanted: dict[str, bool],
    request: Request,
    served: Served,
    made: Decisions,
    unfamiliar: list[str],
) -> Reply:
    outputs, blobs = _write_outputs(wanted, {"action": made.actions, "q_values": made.q_values})
    version = served.policy.version
    answer: Json = {"model_name": served.name, "model_version": version, "outputs": outputs}
    if given:
        answer["id"] = given
    if unfamiliar:
        answer["parameters"] = {"unfamiliar": ", ".join(unfamiliar)}  # the protocol allows no list
    reply = json_reply(answer)
    if not blobs:
        return reply
    split = ((TENSOR_HEADER, str(len(reply.body))),)
    return Reply(b"".join([reply.body, *blobs]), 200, "application/octet-stream", split)


def _adopt_id(request: Request, given: str) -> Json | None:
    """V2's id is the request's. Where it cannot be, as a proxy has set one, the log has both."""
    if request.id and is_usable_id(given) and "x-request-id" not in request.headers:
        request.id = given
    return {"v2_id": given[:LONGEST_ID]} if given and given != request.id else None


def _json_length(request: Request) -> int:
    if (stated := request.headers.get(TENSOR_HEADER)) is None:
        return len(request.body)
    if not (stated.isdecimal() and len(stated) < 12 and int(stated) <= len(request.body)):
        raise RequestError(f"{TENSOR_HEADER} must be the JSON's length, got {shown(stated)}")
    return int(stated)


def _read_inputs(
    service: Service, served: Served, tensors: list[Any], raw: memoryview
) -> dict[str, Array]:
    names = [_field(tensor, "name", str) for tensor in tensors]
    if sorted(names) not in (["state"], ["action_mask", "state"]):
        raise RequestError(f"the inputs must be state, and perhaps action_mask; got {shown(names)}")
    inputs = {}
    for name, tensor in zip(names, tensors, strict=True):
        dtype = _datatype(tensor)
        shape = _shape(tensor, service.options.max_tensor_bytes)
        service.limits.check_batch(served, shape[0])
        count = math.prod(shape)
        size = _parameter(tensor, "binary_data_size", int, -1)
        if size < 0:
            numbers = _read_numbers(name, _field(tensor, "data", list), dtype, count)
        elif size == count * dtype.itemsize and size <= len(raw):
            numbers = np.frombuffer(raw[:size], dtype)
            raw = raw[size:]
        else:
            raise RequestError(f"{name} must have {count * dtype.itemsize:,} bytes, for its shape")
        inputs[name] = numbers.reshape(shape)
    if raw:
        raise RequestError("the body goes on after the last tensor")
    return inputs


def _datatype(tensor: Json) -> np.dtype[Any]:
    datatype = _field(tensor, "datatype", str)
    if datatype not in DATATYPES:
        known = ", ".join(DATATYPES)
        raise RequestError(f"{tensor['name']}'s datatype {shown(datatype)} is none of {known}")
    return DATATYPES[datatype]


def _shape(tensor: Json, longest_row: int) -> list[int]:
    shape: list[int] = _field(tensor, "shape", list)
    are_lengths = len(shape) < 9 and set(map(type, shape)) == {int} and min(shape) >= 0
    if not are_lengths or not 0 < math.prod(shape[1:]) <= longest_row:
        wanted = "must be the batch's, then a row's"
        raise RequestError(f"{tensor['name']}'s shape {wanted}; got {shown(shape)}")
    return shape


def _read_numbers(name: str, data: list[Any], dtype: np.dtype[Any], count: int) -> Array:
    while (types := set(map(type, data))) == {list} and len(set(map(len, data))) == 1:
        data = list(chain.from_iterable(data))
    if len(data) != count or not types <= ({bool, int} if dtype.kind == "b" else {int, float}):
        code = "bad_state" if name == "state" else "bad_mask"
        raise RequestError(f"{name}'s data must be {count:,} numbers, got {shown(data)}", code)
    return np.array(data, float)


def _wanted_outputs(body: Json, served: Served) -> dict[str, bool]:
    """Their names, and whether each is wanted as bytes."""
    offered = [*_OUTPUTS] if served.policy.metadata.actions else ["action"]
    usual = _parameter(body, "binary_data_output", bool, False)
    wanted = {}
    for output in _field(body, "outputs", list, []):
        name = _field(output, "name", str)
        if name not in offered:
            raise RequestError(f"the outputs are {', '.join(offered)}; got {shown(name)}")
        wanted[name] = _parameter(output, "binary_data", bool, usual)
    return wanted or dict.fromkeys(offered, usual)


def _write_outputs(wanted: dict[str, bool], results: Json) -> tuple[list[Json], list[bytes]]:
    outputs = []
    blobs = []
    for name, as_bytes in wanted.items():
        array = results[name]
        about: Json = {"name": name, "datatype": _OUTPUTS[name], "shape": array.shape}
        outputs.append(about)
        if as_bytes:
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
