"""Replay a decision log through another policy, a bounded number of lines at a time."""

import heapq
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import orjson

from poise.errors import PoiseError, RequestError
from poise.files import open_text
from poise.policy import Policy
from poise.policy.spaces import Json

_CHARACTERS_AT_ONCE = 1 << 20


class Diff:
    """A change matters by how much the new policy expects to gain from it, in Q-value."""

    def __init__(self, policy: Policy, keep: int, name: str | None = None) -> None:
        self._policy = policy
        self._keep = keep
        self._name = name
        self._decisions = self._unreadable = 0
        self._changes: Counter[tuple[int, int]] = Counter()
        self._largest: list[Json] = []

    def read(self, log: Path) -> "Diff":
        names: set[str] = set()
        with ExitStack() as stack:
            # All are opened first, as a live log rotates.
            paths = sorted(log.glob("*.jsonl"), reverse=True) if log.is_dir() else [log]
            files = [stack.enter_context(open_text(path)) for path in paths]
            for entries in chain.from_iterable(map(self._entries, files)):
                names |= {entry.get("policy") for entry in entries} - {None}  # type: ignore[arg-type]
                if self._name is None and len(names) > 1:
                    raise PoiseError(f"the log has {', '.join(sorted(names))}; choose with --name")
                self._compare([e for e in entries if self._name in (None, e.get("policy"))])
        if not self._decisions:
            others = f" by {self._name}, only by {', '.join(sorted(names))}" if names else ""
            raise PoiseError(f"{log} holds no decisions{others}")
        return self

    def figures(self) -> Json:
        changed = self._changes.total()
        return {
            "decisions": self._decisions,
            "changed": changed,
            "share": changed / self._decisions,
            "unreadable_lines": self._unreadable,
            "changes": [
                {"from": a, "to": b, "count": n} for (a, b), n in self._changes.most_common()
            ],
            "largest": self._largest,
        }

    def summary(self) -> str:
        lines = [
            "{changed:,} of {decisions:,} decisions would change ({share:.1%}).".format(
                **self.figures()
            )
        ]
        if self._unreadable:
            lines.append(f"Unreadable lines, left out: {self._unreadable:,}.")
        if self._largest:
            common = (f"{a} → {b} ({count:,})" for (a, b), count in self._changes.most_common(5))
            lines += [
                f"Most often: {', '.join(common)}.",
                "",
                f"{'gain':>10}  action   request, state",
            ]
        for entry in self._largest:
            change, gain = f"{entry['action']} → {entry['new_action']}", entry["gain"]
            where = orjson.dumps([entry.get("request_id"), entry["state"]]).decode()[1:-1]
            lines.append(f"{gain:10.4g}  {change:8} {where[:120]}")
        return "\n".join(lines)

    def _entries(self, file: TextIO) -> Iterator[list[Json]]:
        while lines := file.readlines(_CHARACTERS_AT_ONCE):
            parsed = [_parse(line) for line in lines if not line.isspace()]
            self._unreadable += parsed.count(None)
            yield [entry for entry in parsed if entry and not entry.get("made_up")]

    def _compare(self, entries: list[Json]) -> None:
        policy = self._policy
        masks = [entry.get("action_mask") for entry in entries]
        try:
            allowed = None
            if any(masks):
                anything = None if policy.masks.are_needed else [1] * len(policy.metadata.actions)
                allowed = policy.masks.read_batch([mask or anything for mask in masks])
            made = policy.decide(policy.space.encode_batch([e["state"] for e in entries]), allowed)
        except RequestError as error:
            raise PoiseError(f"the policy cannot take what is logged: {error}") from None

        first = (policy.metadata.action_space or {}).get("start", 0)
        changed = []
        q_values: Any = [] if made.q_values is None else made.q_values
        for i in np.flatnonzero(made.actions != [e["action"] for e in entries]).tolist():
            old = entries[i]["action"]
            new = int(made.actions[i])
            gain = 0.0
            if len(q_values):
                if not 0 <= old - first < len(q_values[i]):
                    raise PoiseError(f"the log has the action {old}, which the policy lacks")
                gain = float(q_values[i][new - first] - q_values[i][old - first])
            self._changes[old, new] += 1
            changed.append((gain, new, i))
        leaders = [entries[i] | {"new_action": new, "gain": gain} for gain, new, i in changed]
        distinct = {orjson.dumps(entry["state"]): entry for entry in leaders + self._largest}
        self._largest = heapq.nlargest(self._keep, distinct.values(), lambda entry: entry["gain"])
        self._decisions += len(entries)


def _parse(line: str) -> Any:
    """None for a line that was torn when its writer was killed."""
    try:
        entry = orjson.loads(line)
    except orjson.JSONDecodeError:
        return None
    is_decision = type(entry) is dict and "state" in entry and type(entry.get("action")) is int
    return entry if is_decision else None
