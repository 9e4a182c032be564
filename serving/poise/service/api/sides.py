"""Hand each state of a request to its side of a trial: a version, or the caller's own rule."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import Any

from poise.errors import RequestError
from poise.policy.spaces import Json, shown
from poise.service.api.wording import word_sides
from poise.service.policies.lineup import Lineup
from poise.service.policies.served import Served
from poise.service.questions import Question

Ask = Callable[[Served, Json], Question]

_SEND_DEFAULT = (
    "no version of this policy has been promoted, so your own rule is the other side of its trial: "
    'send what the rule would do as "default_action" ("default_actions" in a batch)'
)


def assign(checked: Question, body: Json, ask: Ask, lineup: Lineup, share: float) -> Question:
    """`checked` is what `ask` made of the whole body, for the lineup's face."""
    sides = _Sides(ask, lineup, lineup.trial(share), checked.explores)
    incumbents = sides.for_incumbent(body, checked)  # so a bad request fails on both sides alike
    if "state" in body:
        is_candidates = lineup.is_candidates(_unit(checked, 0), share)
        return sides.for_candidate(body) if is_candidates else incumbents

    if lineup.candidate is None:
        return incumbents
    count = len(checked.states)
    for key in ("action_masks", "memories"):
        if body.get(key) is not None:
            check_one_each(body[key], key, count)
    are_candidates = [lineup.is_candidates(_unit(checked, row), share) for row in range(count)]
    if any(are_candidates):
        incumbents = sides.for_incumbent(_only(body, [not each for each in are_candidates]))
        incumbents.rest = sides.for_candidate(_only(body, are_candidates))
    incumbents.word = partial(word_sides, are_candidates)
    return incumbents


def check_one_each(items: Any, key: str, states: int) -> None:
    if type(items) is not list or len(items) != states:
        raise RequestError(
            f"{key} must be a list of {states}, one for each state; got {shown(items)}"
        )


@dataclass(slots=True)
class _Sides:
    ask: Ask
    lineup: Lineup
    trial: Json | None
    explores: float

    def for_incumbent(self, body: Json, checked: Question | None = None) -> Question:
        question = checked or self.ask(self.lineup.face, body)
        if self.lineup.incumbent is None:
            policy = question.served.policy
            question.made = policy.impose(question.states, question.masks, _defaults(body))
            question.is_ruled = True
        return self._marked(question, "incumbent")

    def for_candidate(self, body: Json) -> Question:
        assert self.lineup.candidate
        try:
            question = self._marked(self.ask(self.lineup.candidate, body), "candidate")
        except RequestError:  # such as a mask for other levels than its own
            return self._standing_in(body)
        question.standby = partial(self._standing_in, body)
        return question

    def _standing_in(self, body: Json) -> Question:
        """The episode stays the candidate's, or its failures would pick its episodes for it."""
        return self._marked(self.for_incumbent(body), "candidate")

    def _marked(self, question: Question, side: str) -> Question:
        question.explores = self.explores
        if self.trial:
            question.side = side
            question.notes = {"side": side, "trial": self.trial}
        return question


def _unit(question: Question, row: int) -> str | None:
    """The unit of randomisation: the state's group, or else its episode."""
    group = question.groups[row] if question.groups else None
    episode = question.episodes[row] if question.episodes else None
    return group or episode


def _defaults(body: Json) -> list[Any]:
    is_single = "state" in body
    given = body.get("default_action" if is_single else "default_actions")
    if given is None:
        raise RequestError(_SEND_DEFAULT, "bad_action")
    if not is_single:
        check_one_each(given, "default_actions", len(body["states"]))
    return [given] if is_single else given


def _only(batch: Json, rows: list[bool]) -> Json:
    return {k: list(compress(v, rows)) for k, v in batch.items() if type(v) is list}
