"""`/openapi.json`, with each policy's own state schema."""

from importlib import metadata
from typing import Any
from urllib.parse import quote

import orjson

from poise.policy import Policy
from poise.policy.spaces import Json
from poise.service.api import inference, schemas, tensors
from poise.service.api.schemas import (
    FLAG,
    INTEGER,
    NULL,
    NUMBER,
    TEXT,
    array_of,
    object_of,
    or_null,
)
from poise.service.core import Service
from poise.service.messages import LONGEST_ID, STATUSES
from poise.service.policies.served import Served

_PLURALS = {"memory": "memories", "probability": "probabilities", "q_values": "q_values"}
_ID = {"type": ["string", "integer"], "minLength": 1, "maxLength": LONGEST_ID}


def document(service: Service) -> Json:
    listed = object_of({"name": TEXT, "version": TEXT}, closed=False)
    default = {"type": ["string", "null"]}
    listing = {"policies": array_of(listed), "default": default, "refused": array_of(TEXT)}
    paths: Json = {"/policies": _get("List the policies", object_of(listing))}
    for name, served in sorted(service.registry.served.items()):
        acting = _act(served, service.limits.batch_size(served))
        about = _get("Describe a policy", listed)
        posts = {"/act": acting}
        if service.accounts.is_logging:
            posts["/reward"] = _reward(service.options.max_batch)
        own = f"/policies/{quote(name)}"
        paths |= {own + path: post for path, post in posts.items()} | {own: about}
        if name == service.registry.default:
            paths |= posts | {"/policy": about}
        paths[f"/v2/models/{quote(name)}/infer"] = _infer(served)
    for path, key in (("/health", "live"), ("/ready", "ready")):
        paths[path] = _get(f"Is it {key}?", object_of({key: {"type": "boolean"}}), security=[])
    paths["/metrics"] = _get("Prometheus metrics", TEXT, "text/plain")
    return {
        "openapi": "3.1.0",
        "info": {"title": "Poise", "version": metadata.version("poise")},
        "paths": paths,
        "components": {
            "schemas": {"Error": object_of({"error": TEXT, "code": {"enum": [*STATUSES]}})},
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"key": []}] if service.access.needs_key else [],
    }


def _act(served: Served, max_batch: int) -> Json:
    policy = served.policy
    required, optional = _asked(policy)
    bodies = [
        object_of(required, _nullable(optional)),
        object_of(_batch(required, max_batch), _nullable(_batch(optional, max_batch))),
    ]
    bare = schemas.as_declared(policy.space)
    if len(required) == 1 and bare.get("type") != "object":
        bodies.append(bare)
    answers = _answers(policy)
    version = {"version": or_null(TEXT)}
    unfamiliar = {"unfamiliar": array_of(TEXT)}
    extras = {"decision": TEXT, "probability": NUMBER} | ({} if policy.window else {"memory": NULL})
    many = _batch(answers, max_batch)
    many["q_values"] = or_null(many["q_values"])
    replies = [
        object_of(answers | version, extras | unfamiliar),
        object_of(many | version, _batch(extras | version, max_batch) | unfamiliar),
    ]
    example = orjson.Fragment(served.example)
    return _post("Choose actions", {"anyOf": bodies}, example, {"oneOf": replies})


def _asked(policy: Policy) -> tuple[Json, Json]:
    """The keys that a request for one state must have, and those that it may have."""
    state = schemas.accepted(policy.space)
    required = {"state": state}
    if policy.window:
        step = object_of({"state": state, "action": schemas.accepted(policy.form.space)})
        required["memory"] = or_null(array_of(step))
    optional = {"episode": _ID, "group": _ID, "default_action": schemas.accepted(policy.form.space)}
    if not policy.actions:
        return required, optional
    mask = {"action_mask": array_of(FLAG, policy.actions.width) | {"contains": {"enum": [True, 1]}}}
    return (required | mask, optional) if policy.masks.are_needed else (required, optional | mask)


def _answers(policy: Policy) -> Json:
    """The keys of a reply for one state."""
    form = policy.form
    answers = {"action": INTEGER if form.is_discrete else schemas.answered(form.space)}
    if form.values:
        answers["action"] = {"enum": form.values}
    if policy.action_names:
        answers["action_name"] = TEXT if form.is_discrete else array_of(TEXT, form.branches)
    answers["q_values"] = or_null(array_of(NUMBER)) if policy.actions else NULL
    if policy.window:
        answers["memory"] = array_of(object_of({"state": {}, "action": {}}))
    return answers


def _batch(fields: Json, most: int) -> Json:
    return {
        _PLURALS.get(key, f"{key}s"): array_of(schema) | {"maxItems": most}
        for key, schema in fields.items()
    }


def _nullable(fields: Json) -> Json:
    return {key: or_null(schema) for key, schema in fields.items()}


def _reward(max_batch: int) -> Json:
    optional = {"decision": _ID, "episode": _ID, "id": _ID, "done": FLAG}
    outcome = object_of({"reward": NUMBER}, _nullable(optional))
    outcome["anyOf"] = [{"required": ["decision"]}, {"required": ["episode"]}]
    body = {"anyOf": [outcome, array_of(outcome) | {"maxItems": max_batch}]}
    example = {"episode": "order-7", "reward": 12.5, "done": True}
    return _post("Store outcomes", body, example, object_of({"stored": INTEGER}))


def _infer(served: Served) -> Json:
    def listing(*names: str) -> Json:
        fields = {"name": {"enum": names}, "datatype": {"enum": [*tensors.DATATYPES]}}
        return array_of(object_of(fields | {"shape": array_of(INTEGER), "data": array_of({})}))

    policy = served.policy
    rows, masks = policy.example()
    texts = [orjson.dumps(policy.space.decode(rows[0])).decode()]
    state = texts if policy.space.has_categories else rows
    values = {"state": state, "action_mask": masks, "memory": ["null"]}
    inputs = [
        tensors.write(name, datatype, values[name], as_bytes=False)[0]
        for name, (datatype, _) in inference.inputs_of(policy).items()
    ]
    body = object_of({"inputs": listing(*tensors.CODES)}, {"id": TEXT}, closed=False)
    outputs = listing(*inference.outputs_of(policy))
    fields = {"model_name": TEXT, "model_version": TEXT, "outputs": outputs}
    summary = "Choose actions, by the Open Inference Protocol"
    return _post(summary, body, {"inputs": inputs}, object_of(fields, closed=False))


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
