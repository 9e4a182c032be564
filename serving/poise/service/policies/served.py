"""One version of a policy, under its name, with all that the routes need of it."""

import time
import timeit

import numpy as np
import orjson

from poise.errors import PolicyError, RequestError
from poise.policy import Decisions, Policy
from poise.policy.action_form import with_few_digits
from poise.policy.spaces import Array, Json
from poise.service.monitoring.familiarity import Familiarity
from poise.service.policies.succession import obstacle

_SECONDS_PER_NUMBER = 1e-7  # to write it in a reply and in the log
_SECONDS_PER_MEMORY = 3e-5  # to check one, beyond its numbers
_MOSTLY_OVERHEAD_SECONDS = 2e-4


class Served:
    """Whatever an odd file could break is done here, where it refuses that file alone."""

    def __init__(self, name: str, policy: Policy) -> None:
        self.name = name
        self.policy = policy
        self.familiarity = Familiarity(policy)
        self.description = _describe(name, policy)
        self.example = _example_body(policy)
        self.seconds_per_state = _time_one_state(policy)
        self.shares_runs = _answers_alike_in_company(policy)

    def check_may_follow(self, old: "Served") -> None:
        if problem := obstacle(old.policy, self.policy):
            raise PolicyError(f"{problem}; restart, or give it another name")


def _describe(name: str, policy: Policy) -> Json:
    columns = policy.masks.columns
    about = {"name": name, "version": policy.version, **vars(policy.metadata.public())}
    return about | {
        "mask_column": columns.start if columns else None,
        "branches": _branches(policy),
    }


def _branches(policy: Policy) -> list[Json]:
    """Another tool's file has no choices, unless it gives Q-values."""
    form = policy.form
    are_ordered = [
        "levels" in leaf.description or not leaf.whole
        for leaf in form.space.leaves
        for _ in range(leaf.size)
    ]
    levels = policy.actions.levels if policy.actions else [np.empty(0)] * form.branches
    return [
        {"name": name, "choices": form.values or with_few_digits(own).tolist(), "ordered": ordered}
        for name, own, ordered in zip(form.branch_names(), levels, are_ordered, strict=True)
    ]


def _example_body(policy: Policy) -> bytes:
    states, masks = policy.example()
    body = {"state": policy.space.decode(states[0])}
    if masks is not None:
        body["action_mask"] = masks[0].tolist()
    if policy.window:
        body["memory"] = None
    return orjson.dumps(body)


def _answers_alike_in_company(policy: Policy) -> bool:
    """To the last bit. A quantised network does not: it scales by the batch's largest number."""
    if policy.metadata.format is None:
        return False
    example, mask = policy.example()
    low, high = np.clip(policy.space.bounds, -100, 100)
    states = np.rint([0.6 * low + 0.4 * high, high]).astype(example.dtype)
    if policy.masks.columns is not None:
        states[:, policy.masks.columns] = 1
    states = np.concatenate([example, states.reshape(2, *example.shape[1:])])
    try:
        together = _decide(policy, states, mask)
        alone = [_decide(policy, state[None], mask).q_values for state in states]
    except RequestError:
        return False
    return np.array_equal(np.array(alone)[:, 0], np.array(together.q_values))


def _time_one_state(policy: Policy) -> float:
    """A large batch takes at most this for each of its states."""
    seconds = _time_batch(policy, 1)
    if seconds < _MOSTLY_OVERHEAD_SECONDS:
        seconds = _time_batch(policy, 8) / 8
    seconds += _SECONDS_PER_NUMBER * (policy.input_size + policy.output_size)
    return seconds + (_SECONDS_PER_MEMORY if policy.window else 0)


def _time_batch(policy: Policy, size: int) -> float:
    example, mask = policy.example()
    states = example.repeat(size, 0)
    runs = timeit.repeat(
        lambda: _decide(policy, states, mask), timer=time.thread_time, repeat=2, number=1
    )
    return min(runs)


def _decide(policy: Policy, states: Array, mask: Array | None) -> Decisions:
    """All with one mask, and at the start of an episode."""
    masks = None if mask is None else mask.repeat(len(states), 0)
    return policy.decide(states, masks, [None] * len(states))
