"""`/act`: states in, actions out."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from poise.errors import RequestError, did_you_mean
from poise.policy.spaces import Array, Json, Space, shown
from poise.service.api import sides
from poise.service.api.wording import word_batch, word_one
from poise.service.core import Service
from poise.service.messages import Request, read_id
from poise.service.policies.served import Served
from poise.service.questions import Question

_ONE = frozenset({"state", "action_mask", "memory", "episode", "group", "default_action"})
_BATCH = frozenset({"states", "action_masks", "memories", "episodes", "groups", "default_actions"})
_SEND_MEMORY = (
    'this policy has memory: send "memory": null at the start of an episode, and then each '
    'reply\'s memory with the next state (in a batch, "memories" has one for each state); '
    "in Python, client.episode() does that"
)


def act(service: Service, request: Request) -> Question:
    lineup = service.registry.lineup(request.args)
    served = lineup.face
    try:
        body = service.limits.read_json(served, request.body, request)
    except RequestError as error:
        if error.code == "bad_json":
            raise _with_example(error, served) from None
        raise
    if type(body) is not dict:
        body = {"state": body}
    ask: Callable[[Served, Json], Question]
    if "state" in body and _ONE.issuperset(body):
        ask = _ask_once
    elif "states" in body and _BATCH.issuperset(body):
        ask = partial(_ask_of_batch, service)
    else:
        raise _with_example(_wrong_keys(body, served), served)
    question = ask(served, body)
    if request.is_made_up:
        return question
    question.explores = service.options.explore
    if lineup.incumbent and not lineup.candidate:
        return question
    return sides.assign(question, body, ask, lineup, service.options.candidate_share)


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
    question = Question(served, inputs, masks, word_one, (state,))
    if "memory" in body:
        question.memories = (body["memory"],)
    elif policy.window:
        raise RequestError(_SEND_MEMORY, "bad_memory")
    if "episode" in body:
        question.episodes = (read_id(body["episode"], "episode"),)
    if "group" in body:
        question.groups = (read_id(body["group"], "group"),)
    return question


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
    question = Question(served, inputs, allowed, word_batch, states, body.get("memories"))
    question.episodes = _read_ids(body, "episodes")
    question.groups = _read_ids(body, "groups")
    return question


def _read_ids(batch: Json, key: str) -> list[str | None] | None:
    if (ids := batch.get(key)) is None:
        return None
    sides.check_one_each(ids, key, len(batch["states"]))
    return [read_id(each, f"{key}[{i}]") for i, each in enumerate(ids)]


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
    keys = "state, action_mask, episode, group and default_action, or their plurals"
    more = ", with memory or memories" if served.policy.window else ""
    return RequestError(f"{problem}; the keys are {keys}{more}")


def _with_example(error: RequestError, served: Served) -> RequestError:
    whole = served.example.decode()
    example = whole if len(whole) < 400 else f"{whole[:40]}…}}"
    return _hinting(error, f"a valid body is {example}")


def _hinting(error: RequestError, hint: str) -> RequestError:
    return RequestError(f"{error}; {hint}", error.code)
