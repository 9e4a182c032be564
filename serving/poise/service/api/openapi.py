"""`/openapi.json`, with each policy's own state schema."""

from importlib import metadata
from typing import Any
from urllib.parse import quote

import numpy as np
import orjson

from poise.policy.spaces import Group, Json, Leaf
from poise.service.api.inference import DATATYPES
from poise.service.core import Service
from poise.service.messages import STATUSES
from poise.service.policies.served import Served

_TEXT, _NUMBER, _INTEGER = {"type": "string"}, {"type": "number"}, {"type": "integer"}
_FLAG = {"enum": [True, False, 0, 1]}


def document(service: Service) -> Json:
    listed = _object({"name": _TEXT, "version": _TEXT}, closed=False)
    policies = _object({"policies": _array(listed), "default": {"type": ["string", "null"]}})
    paths: Json = {"/policies": _get("List the policies", policies)}
    for name, served in sorted(service.registry.served.items()):
        acting = _act(served, service.limits.batch_size(served))
        about = _get("Describe a policy", listed)
        paths |= {f"/policies/{quote(name)}/act": acting, f"/policies/{quote(name)}": about}
        paths |= {"/act": acting, "/policy": about} if name == service.registry.default else {}
        paths[f"/v2/models/{quote(name)}/infer"] = _infer(served)
    for path, key in (("/health", "live"), ("/ready", "ready")):
        paths[path] = _get(f"Is it {key}?", _object({key: {"type": "boolean"}}), security=[])
    paths["/metrics"] = _get("Prometheus metrics", _TEXT, "text/plain")
    return {
        "openapi": "3.1.0",
        "info": {"title": "Poise", "version": metadata.version("poise")},
        "paths": paths,
        "components": {
            "schemas": {"Error": _object({"error": _TEXT, "code": {"enum": [*STATUSES]}})},
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"key": []}] if service.access.needs_key else [],
    }


def state_schema(space: Leaf | Group) -> Json:
    if isinstance(space, Group):
        members = {key: state_schema(member) for key, member in space.members.items()}
        if space.named:
            return _object(members)
        return _array({}, len(members)) | {"prefixItems": [*members.values()]}
    least, most = space.limits
    bounds = {"minimum": np.min(least).item(), "maximum": np.max(most).item()}
    bounded = (_INTEGER if space.whole else _NUMBER) | bounds
    schema = number = _FLAG if space.boolean else bounded
    for length in reversed(space.shape):
        schema = _array(schema, length)
    return {"anyOf": [schema, number]} if space.shape == (1,) else schema


def _act(served: Served, max_batch: int) -> Json:
    needs_mask = served.policy.masks.are_needed
    state = state_schema(served.policy.space.root)
    count = len(served.policy.metadata.actions)
    null = {"type": "null"}
    mask = _array(_FLAG, count) | {"contains": {"enum": [True, 1]}}
    q_values = _array(_NUMBER, count) if count else null
    limit = {"maxItems": max_batch}

    def asking(state_key: str, states: Json, mask_key: str, masks: Json) -> Json:
        if needs_mask:
            return _object({state_key: states, mask_key: masks})
        return _object({state_key: states}, {mask_key: {"anyOf": [masks, null]} if count else null})

    def answering(**fields: Json) -> Json:
        return _object(fields | {"version": _TEXT}, {"unfamiliar": _array(_TEXT)})

    bodies = [
        asking("state", state, "action_mask", mask),
        asking("states", _array(state) | limit, "action_masks", _array(mask) | limit),
        *([] if needs_mask or state.get("type") == "object" else [state]),
    ]
    replies = [
        answering(action=_INTEGER, q_values=q_values),
        answering(actions=_array(_INTEGER), q_values=_array(q_values) if count else null),
    ]
    example = orjson.Fragment(served.example)
    return _post("Choose actions", {"anyOf": bodies}, example, {"oneOf": replies})


def _infer(served: Served) -> Json:
    def tensors(*names: str) -> Json:
        fields = {"name": {"enum": names}, "datatype": {"enum": [*DATATYPES]}}
        return _array(_object(fields | {"shape": _array(_INTEGER), "data": _array({})}))

    row, mask = served.policy.example()
    inputs = [{"name": "state", "datatype": "FP32", "shape": row.shape, "data": row.ravel()}]
    if mask is not None:
        inputs += [
            {"name": "action_mask", "datatype": "BOOL", "shape": mask.shape, "data": mask[0]}
        ]
    body = _object({"inputs": tensors("state", "action_mask")}, {"id": _TEXT}, closed=False)
    fields = {"model_name": _TEXT, "model_version": _TEXT, "outputs": tensors("action", "q_values")}
    summary = "Choose actions, by the Open Inference Protocol"
    return _post(summary, body, {"inputs": inputs}, _object(fields, closed=False))


def _get(summary: str, reply: Json, media: str = "application/json", **more: Any) -> Json:
    error = {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}}
    responses = {
        "200": {"description": "Done", "content": {media: {"schema": reply}}},
        "4XX": {"description": "Refused, with the reason", "content": error},
    }
    return {"get": {"summary": summary, "responses": responses, **more}}


def _post(summary: str, body: Json, example: Any, reply: Json) -> Json:
    content = {"application/json": {"schema": body, "example": example}}
    return {"post": _get(summary, reply, requestBody={"required": True, "content": content})["get"]}


def _object(required: Json, optional: Json | None = None, closed: bool = True) -> Json:
    keys = {"properties": required | (optional or {}), "required": [*required]}
    return {"type": "object", **keys, "additionalProperties": not closed}


def _array(items: Json, length: int | None = None) -> Json:
    bounds = {} if length is None else {"minItems": length, "maxItems": length}
    return {"type": "array", "items": items, **bounds}
