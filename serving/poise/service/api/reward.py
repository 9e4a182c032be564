"""`/reward`: what came of decisions. The service only stores it, and readers of the log join it."""

from collections import Counter
from typing import Any

from poise.errors import RequestError, did_you_mean
from poise.policy.spaces import FLOAT32_MAX, Json, shown
from poise.service.core import Service
from poise.service.messages import Reply, Request, json_reply, read_id

_IDS = ("decision", "episode", "id")
_KEYS = frozenset({"reward", "done", *_IDS})
_EXAMPLE = 'a valid body is {"decision": "…", "reward": 1.5}, or a list of such objects'


def reward(service: Service, request: Request) -> Reply:
    served = service.registry.find(request.args)
    if not service.accounts.is_logging:
        raise RequestError("nothing stores outcomes; serve with --decision-log DIR", "no_log")
    body = service.limits.read_outcomes(request)
    if type(body) is list:
        outcomes = [_read(item, f"[{i}].") for i, item in enumerate(body)]
        _number_twins(outcomes)
    else:
        outcomes = [_read(body, "")]
    reply = json_reply({"stored": len(outcomes)})
    reply.receipt = service.accounts.rewarded(request, served.name, outcomes)
    return reply


def _read(item: Any, where: str) -> Json:
    """Its line in the log."""
    if type(item) is not dict:
        raise RequestError(f"an outcome must be an object, got {shown(item)}; {_EXAMPLE}")
    if not _KEYS.issuperset(item):
        key = next(key for key in item if key not in _KEYS)
        raise RequestError(
            f"unknown key {shown(where + key)}{did_you_mean(key[:80], _KEYS)}; "
            "the keys are reward, decision or episode, done and id"
        )
    if "reward" not in item:
        raise RequestError(f"{where}reward is missing; send 0 where nothing came", "bad_reward")
    value = item["reward"]
    if not isinstance(value, int | float) or abs(value) > FLOAT32_MAX:
        raise RequestError(
            f"{where}reward must be a number that fits a float32, got {shown(value)}", "bad_reward"
        )
    outcome: Json = {"reward": float(value)}
    for key in _IDS:
        if item.get(key) is not None:
            outcome[key] = read_id(item[key], where + key)
    if "decision" not in outcome and "episode" not in outcome:
        raise RequestError(f"{where}reward needs the decision or the episode that it is for")
    if (done := item.get("done")) is not None:
        if done not in (True, False):
            raise RequestError(f"{where}done must be true or false, got {shown(done)}")
        outcome["done"] = bool(done)
    return outcome


def _number_twins(outcomes: list[Json]) -> None:
    """Equal outcomes with no id count once, as one is taken for a retry. Not so within a list."""
    seen: Counter[tuple[Any, ...]] = Counter()
    for outcome in outcomes:
        if "id" not in outcome:
            content = tuple(outcome.items())
            if earlier := seen[content]:
                outcome["twin"] = earlier
            seen[content] += 1
