"""What `/act`, the stream and V2 make of a request: checked states, for a policy to decide on."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from poise.policy import Decisions, memory
from poise.policy.spaces import Array, Json
from poise.service.messages import Reply, Request
from poise.service.policies.served import Served

# Makes the reply, from the decisions and the features that were unfamiliar in them.
Wording = Callable[[Request, "Question", Decisions, list[str]], Reply]


@dataclass(slots=True)
class Question:
    """Making one has no effect, so it may be thrown away and made again."""

    served: Served
    states: Array
    masks: Array | None
    word: Wording
    written: Sequence[Any] | None = None  # the states as the caller's JSON has them
    memories: Sequence[Any] | None = None  # one for each state, if the caller sent any
    notes: Json | None = None  # more fields for the log
    made: Decisions | None = None

    @property
    def seconds(self) -> float:
        """Roughly the most that deciding takes."""
        return len(self.states) * self.served.seconds_per_state

    @property
    def is_single(self) -> bool:
        """One state, with no mask or memory to spare that could be taken for another caller's."""
        return (
            len(self.states) == 1
            and (self.masks is None or len(self.masks) == 1)
            and (self.memories is None or len(self.memories) == 1)
        )

    def decide(self) -> Decisions:
        return self.made or self.served.policy.decide(self.states, self.masks, self.memories)

    def state(self, row: int) -> Any:
        """As JSON."""
        if self.written is None:
            return self.served.policy.space.decode(self.states[row])
        return self.written[row]

    def next_memories(self, actions: list[Any]) -> Iterator[memory.Memory]:
        """What the caller is to send with its next states, after these actions."""
        history = self.served.policy.metadata.history
        for row, (earlier, action) in enumerate(zip(self.memories or (), actions, strict=False)):
            yield memory.extended(earlier, self.state(row), action, history) if history else None


def decide_together(questions: list[Question]) -> None:
    """One run of a network costs little more for many states than for one."""
    alike: dict[tuple[Served, bool], list[Question]] = {}
    for question in questions:
        if question.served.shares_runs and question.is_single:
            alike.setdefault((question.served, question.masks is None), []).append(question)
    for group in alike.values():
        if len(group) > 1:
            _decide_group(group)


def _decide_group(group: list[Question]) -> None:
    sent = [question.masks for question in group if question.masks is not None]
    states = np.concatenate([question.states for question in group])
    masks = np.concatenate(sent) if sent else None
    memories = [each for question in group for each in question.memories or ()]
    try:
        made = group[0].served.policy.decide(states, masks, memories)
    except Exception:  # each is then decided alone, and only the one at fault is refused
        return
    for row, question in enumerate(group):
        question.made = made.row(row)
