"""One version of a policy, under its name, with all that the routes need of it."""

import time

import orjson

from poise.errors import PolicyError
from poise.policy import Policy
from poise.policy.spaces import Json
from poise.service.monitoring.familiarity import Familiarity

_SECONDS_PER_NUMBER = 1e-7  # to write it in a reply and in the log


class Served:
    """Whatever an odd file could break is done here, where it refuses that file alone."""

    def __init__(self, name: str, policy: Policy) -> None:
        self.name = name
        self.policy = policy
        self.familiarity = Familiarity(policy)
        self.description = _describe(name, policy)
        self.example = _example_body(policy)
        self.seconds_per_state = _time_one_state(policy)

    def check_may_follow(self, old: "Served") -> None:
        """Requests must go on working, and mean the same. It holds both ways, for a rollback."""
        ours = self.policy
        theirs = old.policy
        problem = theirs.metadata.clash(ours.metadata)
        if ours.space.layout != theirs.space.layout:
            problem = "its state space differs"
        elif ours.metadata.action_space != theirs.metadata.action_space:
            problem = "its action space differs"
        elif ours.metadata.masked != theirs.metadata.masked:
            problem = "only one of it and the old one was trained with masks"
        if problem:
            raise PolicyError(f"{problem}; restart, or give it another name")


def _describe(name: str, policy: Policy) -> Json:
    columns = policy.masks.columns
    about = {"name": name, "version": policy.version, **vars(policy.metadata.public())}
    return about | {"mask_column": columns.start if columns else None}


def _example_body(policy: Policy) -> bytes:
    states, masks = policy.example()
    body = {"state": policy.space.decode(states[0])}
    if masks is not None:
        body["action_mask"] = masks[0].tolist()
    return orjson.dumps(body)


def _time_one_state(policy: Policy) -> float:
    """A batch takes at most this for each of its states."""
    example = policy.example()
    times = []
    for _ in range(3):
        started = time.thread_time()
        policy.decide(*example)
        times.append(time.thread_time() - started)
    return min(times) + _SECONDS_PER_NUMBER * (policy.space.size + len(policy.metadata.actions))
