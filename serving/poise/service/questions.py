"""What `/act`, the stream and V2 make of a request: checked states, for a policy to decide on."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from poise.policy import Decisions, memory
from poise.policy.exploration import explore
from poise.policy.spaces import Array, Json
from poise.service.messages import Reply, Request
from poise.service.policies.served import Served

Wording = Callable[[Request, "Answer"], Reply]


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
    episodes: Sequence[str | None] | None = None  # one for each state, if the caller sent any
    groups: Sequence[str | None] | None = None  # likewise
    explores: float = 0  # the share of its decisions that are random
    side: str | None = None  # of a trial
    is_ruled: bool = False  # the caller's own rule has `made` the decisions
    standby: Callable[[], "Question"] | None = None  # to ask, if a candidate fails
    rest: "Question | None" = None  # the batch's states that are on a trial's other side

    @property
    def seconds(self) -> float:
        """Roughly the most that deciding takes."""
        own = len(self.states) * self.served.seconds_per_state
        return own + self.rest.seconds if self.rest else own

    @property
    def awaits_outcome(self) -> bool:
        """Whether it shows signs of the loop. The other requests need not wait for the log."""
        return bool(self.episodes or self.groups or self.explores or self.is_ruled or self.side)

    @property
    def is_single(self) -> bool:
        """One state, with no mask or memory to spare that could be taken for another caller's."""
        return (
            len(self.states) == 1
            and (self.masks is None or len(self.masks) == 1)
            and (self.memories is None or len(self.memories) == 1)
        )

    def answer(self) -> "Answer":
        policy = self.served.policy
        try:
            made = self.made or policy.decide(self.states, self.masks, self.memories)
        except Exception:
            if self.standby is None:
                raise
            return self.standby().answer()
        probabilities = None
        if self.explores and policy.actions:
            made, probabilities = explore(policy.actions, made, self.explores)
        answer = Answer(self, made, policy.form.to_json(made.actions), probabilities)
        if policy.action_names:
            answer.names = policy.names_of(made)
        if self.rest:
            answer.rest = self.rest.answer()
        return answer

    def state(self, row: int) -> Any:
        """As JSON."""
        if self.written is None:
            return self.served.policy.space.decode(self.states[row])
        return self.written[row]


@dataclass(slots=True)
class Answer:
    asked: Question
    made: Decisions
    actions: list[Any]  # as JSON
    probabilities: list[float] | None  # None, where all are 1
    names: list[Any] | None = None  # if the policy has `action_names`
    rest: "Answer | None" = None
    unfamiliar: Sequence[str] = ()
    ids: list[str] | None = None  # while decisions are logged

    @property
    def version(self) -> str | None:
        return None if self.asked.is_ruled else self.asked.served.policy.version

    def probability(self, row: int) -> float:
        return 1.0 if self.probabilities is None else self.probabilities[row]

    def next_memories(self) -> Iterator[memory.Memory]:
        """What the caller is to send with its next states."""
        asked = self.asked
        history = asked.served.policy.metadata.history
        pairs = zip(asked.memories or (), self.actions, strict=False)
        for row, (earlier, action) in enumerate(pairs):
            yield memory.extended(earlier, asked.state(row), action, history) if history else None


def decide_together(questions: list[Question]) -> None:
    """One run of a network costs little more for many states than for one."""
    alike: dict[tuple[Served, bool], list[Question]] = {}
    for question in questions:
        if question.served.shares_runs and question.made is None and question.is_single:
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
