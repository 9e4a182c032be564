"""A log's episodes, written as a table to learn from."""

from collections.abc import Iterator
from itertools import groupby, pairwise, takewhile
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from poise.errors import RequestError
from poise.policy.action_form import ActionForm
from poise.policy.metadata import Metadata
from poise.policy.spaces import FLOAT32_MAX, Json, build_space
from poise_training.outcomes.log import Log
from poise_training.outliers import tamed


def write_table(log: Log, path: Path, policy: Metadata | None, since: int = 0) -> list[str]:
    """The episodes from that place on, as the policy takes them. Gives notes on odd decisions."""
    form = _Form(policy)
    strange: list[Json] = []
    rewards: list[float] = []
    decisions: list[str] = []
    with path.open("wb") as file:
        for rows in _episodes(log, since):
            if unknown := [row for row in rows if not form.has_action(row["action"])]:
                strange.append(unknown[0])
                continue
            for row in rows:
                row["state"] = form.state(row["state"])
                file.write(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE))
                rewards.append(row["reward"])
                decisions.append(row["request_id"])
    notes = []
    if strange:
        action, decision = orjson.dumps(strange[0]["action"]).decode(), strange[0]["request_id"]
        notes.append(
            f"Episodes with an action that the policy lacks are left out ({len(strange):,}), such "
            f"as {action[:80]} in the decision {decision}."
        )
    for place in np.flatnonzero(tamed(np.array(rewards)) != rewards):
        notes.append(
            f"The decision {decisions[place]} has a reward of {rewards[place]:.6g}, far beyond all "
            "others, so training takes the nearest of theirs."
        )
    return notes


def _episodes(log: Log, since: int) -> Iterator[list[Json]]:
    for _, found in groupby(log.decisions(since), itemgetter(0)):
        _, parts, writers, rewards, endings, waits, texts = zip(*found, strict=True)
        lines = [
            orjson.loads(text) | {"writer": writer, "reward": reward}
            for text, writer, reward in zip(texts, writers, rewards, strict=True)
        ]
        lines = [a for a, b in pairwise(lines) if not _is_asked_again(a, b)] + lines[-1:]
        if not endings[0]:  # until then, a reward that has not come is unknown, and no 0
            known = sum(1 for _ in takewhile(lambda line: line["reward"] is not None, lines))
            lines = lines[: known + 1]
        rows = [_row(line, lines[0], parts[0]) | {"waiting": waits[0]} for line in lines]
        rows[-1]["done"] = endings[0]
        yield rows


def _is_asked_again(line: Json, following: Json) -> bool:
    """A caller whose worker died before it replied asks another about the same state."""
    is_elsewhere = line["writer"] != following["writer"]
    return is_elsewhere and line["reward"] is None and line["state"] == following["state"]


def _row(line: Json, first: Json, part: int) -> Json:
    episode = first.get("episode")
    return {
        "request_id": line["decision"],
        "version": "joined",
        "episode": episode and f"log {episode} {part}",
        "group": first.get("group") or episode or first["decision"],
        "state": line["state"],
        "action_mask": line.get("action_mask"),
        "action": line["action"],
        "probability": line.get("probability"),
        "reward": max(-FLOAT32_MAX, min(line["reward"] or 0, FLOAT32_MAX)),
        "done": False,
    }


class _Form:
    """The service takes more than a table can hold."""

    def __init__(self, policy: Metadata | None) -> None:
        self._policy = policy
        self._known: dict[bytes, bool] = {}
        if policy:
            self._actions = ActionForm(policy.action_space)
            self._by_name = build_space(policy.state_space, policy.features).by_name

    def state(self, state: Any) -> Any:
        """In one form, though callers may send a list or go by names; and with no unused part."""
        if self._policy is None:
            return state
        if self._by_name and type(state) is list:
            return dict(zip(self._policy.features, _flat(state), strict=False))
        return _used(state, self._policy.state_space)

    def has_action(self, action: Any) -> bool:
        """A caller's own rule may go beyond the policy's actions."""
        if self._policy is None:
            return True
        key = orjson.dumps(action)
        if key not in self._known:
            self._known[key] = self._is_in_bounds(action)
        return self._known[key]

    def _is_in_bounds(self, action: Any) -> bool:
        if self._actions.values:
            return action in self._actions.values
        try:
            numbers = self._actions.read([action]).astype(np.float32)
        except RequestError:
            return False
        low, high = (bound.astype(np.float32) for bound in self._actions.space.bounds)
        return bool(((low <= numbers) & (numbers <= high)).all())


def _flat(value: Any) -> list[Any]:
    return [each for item in value for each in _flat(item)] if type(value) is list else [value]


def _used(value: Any, description: Json) -> Any:
    if description["type"] != "Dict" or type(value) is not dict:
        return value
    members = description["spaces"].items()
    return {
        key: _used(value[key], member)
        for key, member in members
        if key in value and member["type"] != "Unused"
    }
