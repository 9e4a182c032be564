"""`/act`: states in, actions out."""

from contextlib import suppress
from typing import Any

from poise.errors import RequestError, did_you_mean
from poise.policy.spaces import Array, Json, Space, shown
from poise.service.core import Served, Service
from poise.service.messages import Reply, Request, json_reply

_ONE, _BATCH = frozenset({"state", "action_mask"}), frozenset({"states", "action_masks"})


def act(service: Service, request: Request) -> Reply:
    served = service.find(request)
    try:
        body = service.read_json(served, request)
    except RequestError as error:
        raise _with_example(error, served) if error.code == "bad_json" else error from None
    if type(body) is not dict:
        body = {"state": body}
    if "state" in body and _ONE.issuperset(body):
        return _act_once(service, served, request, body["state"], body.get("action_mask"))
    if "states" in body and _BATCH.issuperset(body):
        return _act_on_batch(service, served, request, body["states"], body.get("action_masks"))
    raise _with_example(_wrong_keys(body), served)


def _act_once(service: Service, served: Served, request: Request, state: Any, mask: Any) -> Reply:
    policy = served.policy
    try:
        inputs = policy.space.encode(state)
    except RequestError as error:
        is_batch = type(state) is list and state and _fits(policy.space, state[0])
        raise _hinting(error, 'for a batch, use the key "states"') if is_batch else error from None
    made = policy.decide(inputs, None if mask is None else policy.read_masks([mask], "action_mask"))
    q_values = None if made.q_values is None else made.q_values[0]
    reply: Json = {"action": made.actions.item(), "q_values": q_values, "version": policy.version}
    if unfamiliar := service.record(served, request, made, (state,)):
        reply["unfamiliar"] = unfamiliar
    return json_reply(reply)


def _act_on_batch(
    service: Service, served: Served, request: Request, states: Any, masks: Any
) -> Reply:
    policy = served.policy
    try:
        inputs = policy.space.encode_batch(_listed(service, states, "states", "bad_state"))
    except RequestError as error:
        is_one = error.code == "bad_state" and _fits(policy.space, states)
        raise _hinting(error, 'for one state, use the key "state"') if is_one else error from None
    allowed: Array | None = None
    if masks is not None:
        masks = _listed(service, masks, "action_masks", "bad_mask")
        allowed = policy.read_masks(masks, "action_masks")
    made = policy.decide(inputs, allowed)
    reply: Json = {"actions": made.actions, "q_values": made.q_values, "version": policy.version}
    if unfamiliar := service.record(served, request, made, states):
        reply["unfamiliar"] = unfamiliar
    return json_reply(reply)


def _listed(service: Service, items: Any, key: str, code: str) -> list[Any]:
    if type(items) is not list:
        raise RequestError(f"{key} must be a list, got {shown(items)}", code)
    service.check_batch(len(items))
    return items


def _fits(space: Space, state: Any) -> bool:
    with suppress(RequestError):
        return bool(space.encode(state).size)
    return False


def _wrong_keys(body: dict[str, Any]) -> RequestError:
    if unknown := [key for key in body if key not in _ONE | _BATCH]:
        problem = f"unknown key {shown(unknown[0])}{did_you_mean(unknown[0][:80], _ONE | _BATCH)}"
    elif body.keys() & {"state", "states"}:
        problem = f"the keys {', '.join(body)} do not go together"
    else:
        problem = "the body has no state"
    return RequestError(
        f"{problem}; the keys are state and action_mask, or states and action_masks"
    )


def _with_example(error: RequestError, served: Served) -> RequestError:
    example = served.example if len(served.example) < 400 else f"{served.example[:40]}…}}"
    return _hinting(error, f"a valid body is {example}")


def _hinting(error: RequestError, hint: str) -> RequestError:
    return RequestError(f"{error}; {hint}", error.code)
