"""`/act`: states in, actions out."""

from contextlib import suppress
from typing import Any

from poise.errors import RequestError, did_you_mean
from poise.policy import Decisions
from poise.policy.spaces import Array, Json, Space, shown
from poise.service.core import Service
from poise.service.messages import Reply, Request, json_reply
from poise.service.policies.served import Served
from poise.service.questions import Question

_ONE = frozenset({"state", "action_mask", "memory"})
_BATCH = frozenset({"states", "action_masks", "memories"})
_SEND_MEMORY = (
    'this policy has memory: send "memory": null at the start of an episode, and then each '
    'reply\'s memory with the next state (in a batch, "memories" has one for each state); '
    "in Python, client.episode() does that"
)


def act(service: Service, request: Request) -> Question:
    served = service.registry.find(request.args)
    try:
        body = service.limits.read_json(served, request.body, request)
    except RequestError as error:
        if error.code == "bad_json":
            raise _with_example(error, served) from None
        raise
    if type(body) is not dict:
        body = {"state": body}
    if "state" in body and _ONE.issuperset(body):
        return _ask_once(served, body)
    if "states" in body and _BATCH.issuperset(body):
        return _ask_of_batch(service, served, body)
    raise _with_example(_wrong_keys(body, served), served)


def _ask_once(served: Served, body: Json) -> Question:
    policy = served.policy
    state = body["state"]
    try:
        inputs = policy.space.encode(state)
    except RequestError as error:
        if type(state) is list and state and _fits(policy.space, state[0]):
            raise _hinting(error, 'for a batch, use the key "states"') from None
        raise
    mask = body.get("action_mask")
    masks = None if mask is None else policy.masks.read(mask)
    if "memory" in body:
        return Question(served, inputs, masks, _word_one, (state,), (body["memory"],))
    if policy.window:
        raise RequestError(_SEND_MEMORY, "bad_memory")
    return Question(served, inputs, masks, _word_one, (state,))


def _ask_of_batch(service: Service, served: Served, body: Json) -> Question:
    policy = served.policy
    states = body["states"]
    try:
        _check_list(service, served, states, "states", "bad_state")
        inputs = policy.space.encode_batch(states)
    except RequestError as error:
        if error.code == "bad_state" and _fits(policy.space, states):
            raise _hinting(error, 'for one state, use the key "state"') from None
        raise
    allowed: Array | None = None
    if (masks := body.get("action_masks")) is not None:
        _check_list(service, served, masks, "action_masks", "bad_mask")
        allowed = policy.masks.read_batch(masks)
    if "memories" in body:
        _check_list(service, served, body["memories"], "memories", "bad_memory")
    elif policy.window:
        raise RequestError(_SEND_MEMORY, "bad_memory")
    return Question(served, inputs, allowed, _word_batch, states, body.get("memories"))


def _word_one(request: Request, asked: Question, made: Decisions, unfamiliar: list[str]) -> Reply:
    policy = asked.served.policy
    actions = policy.form.to_json(made.actions)
    fields = {"action": actions[0]}
    if policy.action_names:
        fields["action_name"] = policy.names_of(made)[0]
    fields["q_values"] = None if made.q_values is None else made.q_values[0]
    if asked.memories is not None:
        fields["memory"] = next(asked.next_memories(actions))
    return _reply(fields, request, asked.served, unfamiliar)


def _word_batch(request: Request, asked: Question, made: Decisions, unfamiliar: list[str]) -> Reply:
    policy = asked.served.policy
    actions = policy.form.to_json(made.actions)
    fields: Json = {"actions": actions}
    if policy.action_names:
        fields["action_names"] = policy.names_of(made)
    fields["q_values"] = made.q_values
    if asked.memories is not None:
        fields["memories"] = list(asked.next_memories(actions))
    return _reply(fields, request, asked.served, unfamiliar)


def _reply(fields: Json, request: Request, served: Served, unfamiliar: list[str]) -> Reply:
    fields["version"] = served.policy.version
    if unfamiliar:
        fields["unfamiliar"] = unfamiliar
    if request.id and request.is_message:
        fields["request_id"] = request.id
    return json_reply(fields)


def _check_list(service: Service, served: Served, items: Any, key: str, code: str) -> None:
    if type(items) is not list:
        raise RequestError(f"{key} must be a list, got {shown(items)}", code)
    service.limits.check_batch(served, len(items))


def _fits(space: Space, state: Any) -> bool:
    with suppress(RequestError):
        return bool(space.encode(state).size)
    return False


def _wrong_keys(body: Json, served: Served) -> RequestError:
    if unknown := [key for key in body if key not in _ONE | _BATCH]:
        problem = f"unknown key {shown(unknown[0])}{did_you_mean(unknown[0][:80], _ONE | _BATCH)}"
    elif body.keys() & {"state", "states"}:
        problem = f"the keys {', '.join(body)} do not go together"
    else:
        problem = "the body has no state"
    keys = "state and action_mask, or states and action_masks"
    more = ", with memory or memories" if served.policy.window else ""
    return RequestError(f"{problem}; the keys are {keys}{more}")


def _with_example(error: RequestError, served: Served) -> RequestError:
    whole = served.example.decode()
    example = whole if len(whole) < 400 else f"{whole[:40]}…}}"
    return _hinting(error, f"a valid body is {example}")


def _hinting(error: RequestError, hint: str) -> RequestError:
    return RequestError(f"{error}; {hint}", error.code)
