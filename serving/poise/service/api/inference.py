"""The Open Inference Protocol (KServe V2), with Triton's extension for binary tensors."""

from functools import partial
from importlib import metadata
from typing import Any

import numpy as np
import orjson

from poise.errors import RequestError
from poise.policy import Policy
from poise.policy.spaces import Array, Json, Leaf, shown
from poise.service.api.tensors import CODES, TEXT, Input, field, parameter, write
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
from poise.service.questions import Answer, Question

Signature = dict[str, tuple[str, tuple[int, ...]]]  # each tensor's datatype, and a row's shape


def inputs_of(policy: Policy) -> Signature:
    """A text's number is its place in one version's list, so a state with text comes as JSON."""
    space = policy.space
    numbers = "UINT8" if space.is_image else "FP32", space.input_shape
    inputs: Signature = {"state": (TEXT, ()) if space.has_categories else numbers}
    if policy.masks.are_needed:
        inputs["action_mask"] = "BOOL", (len(policy.metadata.actions),)
    if policy.window:
        inputs["memory"] = TEXT, ()
    return inputs


def outputs_of(policy: Policy) -> Signature:
    form = policy.form
    root = form.space.root
    dtypes = {leaf.description["dtype"] for leaf in form.space.leaves if not leaf.whole}
    datatype = "FP64" if "float64" in dtypes else "FP32" if dtypes else "INT64"
    if form.values:
        datatype = {str: TEXT, int: "INT64", bool: "BOOL"}.get(type(form.values[0]), "FP64")
    outputs = {"action": (datatype, root.shape if isinstance(root, Leaf) else (form.branches,))}
    if policy.actions:
        outputs["q_values"] = "FP32", (policy.actions.width,)
    if policy.window:
        outputs["memory"] = TEXT, ()
    if policy.action_names:
        outputs["action_name"] = TEXT, () if form.is_discrete else (form.branches,)
    return outputs


def server(service: Service, request: Request) -> Reply:
    about = {"name": "poise", "version": metadata.version("poise")}
    return json_reply(about | {"extensions": ["binary_tensor_data"]})


def model(service: Service, request: Request) -> Reply:
    served = service.registry.find(request.args)
    policy = served.policy
    inputs = _listed(inputs_of(policy))
    outputs = _listed(outputs_of(policy))
    about = {"name": served.name, "versions": [policy.version], "platform": "onnx_onnxv1"}
    return json_reply(about | {"inputs": inputs, "outputs": outputs})


def model_ready(service: Service, request: Request) -> Reply:
    return json_reply({"name": service.registry.find(request.args).name, "ready": True})


def infer(service: Service, request: Request) -> Question:
    lineup = service.registry.lineup(request.args)
    if lineup.incumbent is None and not request.is_made_up:
        raise RequestError("no version of this policy has been promoted; ask /act", "not_found")
    served = lineup.face
    policy = served.policy
    length = _json_length(request)
    body = service.limits.read_json(served, request.body[:length], request)
    raw = memoryview(request.body)[length:]
    inputs = _read_inputs(service, served, request, field(body, "inputs", list), raw)
    states, written = _read_states(policy, inputs["state"])
    masks = policy.masks.accept(inputs["action_mask"]) if "action_mask" in inputs else None
    memories = inputs.get("memory")
    if policy.window and memories is None:
        raise RequestError(
            f'this policy has memory: send the input memory, as {TEXT}, with "null" for each state '
            "at the start of an episode, and then the output memory of the last reply",
            "bad_memory",
        )
    offered = outputs_of(policy)
    given = field(body, "id", str, "")
    word = partial(_word, given, offered, _wanted_outputs(body, offered))
    # Its reply has no decision's id, so the log's readers must expect no reward.
    notes = {"protocol": "v2", **_adopt_id(request, given)}
    return Question(served, states, masks, word, written, memories, notes)


def _word(
    given: str, offered: Signature, wanted: dict[str, bool], request: Request, answer: Answer
) -> Reply:
    served = answer.asked.served
    written = [
        write(name, offered[name][0], _output(name, offered[name][1], answer), as_bytes)
        for name, as_bytes in wanted.items()
    ]
    outputs = [output for output, _ in written]
    blobs = [blob for _, blob in written if blob is not None]
    version = served.policy.version
    fields: Json = {"model_name": served.name, "model_version": version, "outputs": outputs}
    if given:
        fields["id"] = given
    if answer.unfamiliar:  # the protocol allows no list
        fields["parameters"] = {"unfamiliar": ", ".join(answer.unfamiliar)}
    reply = json_reply(fields)
    if not blobs:
        return reply
    split = ((TENSOR_HEADER, str(len(reply.body))),)
    return Reply(b"".join([reply.body, *blobs]), 200, "application/octet-stream", split)


def _output(name: str, shape: tuple[int, ...], answer: Answer) -> Any:
    policy = answer.asked.served.policy
    made = answer.made
    if name == "memory":
        return [orjson.dumps(memory).decode() for memory in answer.next_memories()]
    if name == "action_name":
        return answer.names
    if name == "q_values":
        return made.q_values
    if values := policy.form.values:
        return answer.actions if isinstance(values[0], str) else np.array(answer.actions)
    return made.actions.reshape(-1, *shape)


def _adopt_id(request: Request, given: str) -> Json:
    """V2's id is the request's. Where it cannot be, as a proxy has set one, the log has both."""
    if request.id and is_usable_id(given) and "x-request-id" not in request.headers:
        request.id = given
    return {"v2_id": given[:LONGEST_ID]} if given and given != request.id else {}


def _json_length(request: Request) -> int:
    if (stated := request.headers.get(TENSOR_HEADER)) is None:
        return len(request.body)
    if not (stated.isdecimal() and len(stated) < 12 and int(stated) <= len(request.body)):
        raise RequestError(f"{TENSOR_HEADER} must be the JSON's length, got {shown(stated)}")
    return int(stated)


def _read_inputs(
    service: Service, served: Served, request: Request, tensors: list[Any], raw: memoryview
) -> dict[str, Any]:
    """An array for each tensor of numbers, and for each of texts a list of what their JSON says."""
    names = [field(tensor, "name", str) for tensor in tensors]
    if "state" not in names or len(CODES.keys() & names) < len(names):
        raise RequestError(
            f"the inputs must be state, and perhaps action_mask and memory; got {shown(names)}"
        )
    inputs: dict[str, Any] = {}
    for tensor in tensors:
        each = Input(tensor, service.options.max_tensor_bytes)
        service.limits.check_batch(served, each.shape[0])
        if each.name != "state" and each.is_text != (each.name == "memory"):
            wanted = "BOOL" if each.is_text else TEXT
            raise RequestError(f"{each.name}'s datatype must be {wanted}", CODES[each.name])
        own = raw[: max(0, each.size)]
        raw = raw[len(own) :]
        if each.is_text:
            inputs[each.name] = _parse(service, served, request, each.name, each.texts(own))
        else:
            inputs[each.name] = each.numbers(own)
    if raw:
        raise RequestError("the body goes on after the last tensor")
    return inputs


def _parse(
    service: Service, served: Served, request: Request, name: str, texts: list[bytes]
) -> list[Any]:
    """As one list, so that the limits on JSON hold for them all together."""
    try:
        values: list[Any] = service.limits.read_json(served, b"[%b]" % b",".join(texts), request)
        if len(values) == len(texts):
            return values
    except RequestError as error:
        if error.code != "bad_json":
            raise
    raise RequestError(f"each text of {name} must be one JSON value, as /act takes it", CODES[name])


def _read_states(policy: Policy, sent: Array | list[Any]) -> tuple[Array, list[Any] | None]:
    """Encoded, and as the caller wrote them if that was JSON."""
    if isinstance(sent, list):
        return policy.space.encode_batch(sent), sent
    if policy.space.has_categories:
        problem = f"this policy's states have text, so send each as JSON, in a tensor of {TEXT}"
        raise RequestError(problem, "bad_state")
    return policy.space.accept(sent), None


def _wanted_outputs(body: Json, offered: Signature) -> dict[str, bool]:
    """Their names, and whether each is wanted as bytes. Names of actions must be asked for."""
    usual = parameter(body, "binary_data_output", bool, False)
    wanted = {}
    for output in field(body, "outputs", list, []):
        name = field(output, "name", str)
        if name not in offered:
            raise RequestError(f"the outputs are {', '.join(offered)}; got {shown(name)}")
        wanted[name] = parameter(output, "binary_data", bool, usual)
    return wanted or {name: usual for name in offered if name != "action_name"}


def _listed(signature: Signature) -> list[Json]:
    return [
        {"name": name, "datatype": datatype, "shape": [-1, *shape]}
        for name, (datatype, shape) in signature.items()
    ]
