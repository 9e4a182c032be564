"""What `/act`, the stream and V2 make of a request: checked states, for a policy to decide on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from poise.policy import Decisions
from poise.policy.spaces import Array, Json
from poise.service.messages import Reply, Request
from poise.service.policies.served import Served

# Makes the reply, from the decisions and the features that were unfamiliar in them.
Wording = Callable[[Request, Served, Decisions, list[str]], Reply]


@dataclass(slots=True)
class Question:
    """Making one has no effect, so it may be thrown away and made again."""

    served: Served
    states: Array
    masks: Array | None
    word: Wording
    written: Sequence[Any] | None = None  # the states as the caller's JSON has them
    notes: Json | None = None  # more fields for the log
    made: Decisions | None = None

    @property
    def seconds(self) -> float:
        """Roughly the most that deciding takes."""
        return len(self.states) * self.served.seconds_per_state

    def decide(self) -> Decisions:
        return self.made or self.served.policy.decide(self.states, self.masks)


def decide_together(questions: list[Question]) -> None:
    """One run of a network costs little more for many states than for one."""
    alike: dict[tuple[Served, bool], list[Question]] = {}
    for question in questions:
        if question.served.shares_runs and len(question.states) == 1:
            alike.setdefault((question.served, question.masks is None), []).append(question)
    for group in alike.values():
        if len(group) > 1:
            _decide_group(group)


def _decide_group(group: list[Question]) -> None:
    sent = [question.masks for question in group if question.masks is not None]
    states = np.concatenate([question.states for question in group])
    try:
        made = group[0].served.policy.decide(states, np.concatenate(sent) if sent else None)
    except Exception:  # each is then decided alone, and only the one at fault is refused
        return
    for i, question in enumerate(group):
        row = slice(i, i + 1)
        masks = None if made.masks is None else made.masks[row]
        q_values = None if made.q_values is None else made.q_values[row]
        question.made = Decisions(question.states, masks, made.actions[row], q_values)
