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
from poise.policy import Decisions, Policy
from poise.policy.spaces import Array, Json

_CHARACTERS_AT_ONCE = 1 << 20
_NUMBERS_AT_ONCE = 1 << 22  # a short line may stand for a long window, or many Q-values

Change = tuple[tuple[str, Any], ...]  # the fields of an entry in `changes`


class Diff:
    """A change matters by how much the new policy expects to gain from it, in Q-value."""

    def __init__(self, policy: Policy, keep: int, name: str | None = None) -> None:
        self._policy = policy
        self._keep = keep
        self._name = name
        self._decisions = self._changed = self._unreadable = 0
        self._changes: Counter[Change] = Counter()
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
        return {
            "decisions": self._decisions,
            "changed": self._changed,
            "share": self._changed / self._decisions,
            "unreadable_lines": self._unreadable,
            "changes": [dict(change, count=n) for change, n in self._changes.most_common()],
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
            common = (f"{_in_words(change)} ({n:,})" for change, n in self._changes.most_common(5))
            lines += [
                f"Most often: {', '.join(common)}.",
                "",
                f"{'gain':>10}  action   request, state",
            ]
        for entry in self._largest:
            change = " → ".join(orjson.dumps(entry[k]).decode() for k in ("action", "new_action"))
            where = orjson.dumps([entry.get("request_id"), entry["state"]]).decode()[1:-1]
            lines.append(f"{entry['gain']:10.4g}  {change:8} {where[:120]}")
        return "\n".join(lines)

    def _entries(self, file: TextIO) -> Iterator[list[Json]]:
        while lines := file.readlines(_CHARACTERS_AT_ONCE):
            parsed = [_parse(line) for line in lines if not line.isspace()]
            self._unreadable += parsed.count(None)
            entries = [e for e in parsed if e and "state" in e and not e.get("made_up")]
            policy = self._policy
            size = max(1, _NUMBERS_AT_ONCE // (policy.input_size + policy.output_size))
            yield from (entries[start : start + size] for start in range(0, len(entries), size))

    def _compare(self, entries: list[Json]) -> None:
        if not entries:
            return
        form = self._policy.form
        made = self._replay(entries)
        try:
            old = form.space.encode_batch([entry["action"] for entry in entries])
        except RequestError as error:
            raise PoiseError(f"the log has an action which the policy lacks: {error}") from None
        old = old.reshape(len(entries), -1)
        new = made.actions.reshape(old.shape).astype(old.dtype)
        differs = self._differs(old, new)
        gains = self._gains(old, made).tolist()
        actions = form.to_json(made.actions)
        changed = np.flatnonzero(differs.any(axis=1)).tolist()
        leaders = [entries[i] | {"new_action": actions[i], "gain": gains[i]} for i in changed]
        distinct = {_situation(entry): entry for entry in leaders + self._largest}
        self._largest = heapq.nlargest(self._keep, distinct.values(), lambda entry: entry["gain"])
        self._changes.update(self._described(old, new, differs))
        self._changed += len(changed)
        self._decisions += len(entries)

    def _replay(self, entries: list[Json]) -> Decisions:
        policy = self._policy
        if policy.window and not all("memory" in entry for entry in entries):
            raise PoiseError("the policy has memory, and the one that wrote the log had none")
        masks = [entry.get("action_mask") for entry in entries]
        try:
            allowed = None
            if any(masks):
                anything = None if policy.masks.are_needed else [1] * len(policy.metadata.actions)
                allowed = policy.masks.read_batch([mask or anything for mask in masks])
            states = policy.space.encode_batch([entry["state"] for entry in entries])
            return policy.decide(states, allowed, [entry.get("memory") for entry in entries])
        except RequestError as error:
            raise PoiseError(f"the policy cannot take what is logged: {error}") from None

    def _differs(self, old: Array, new: Array) -> Array:
        """A network's own floats vary in their last digits with the size of the batch."""
        if self._policy.actions or self._policy.form.is_discrete:
            return np.asarray(old != new)
        return ~np.isclose(old, new, rtol=1e-5, atol=1e-5)

    def _gains(self, old: Array, made: Decisions) -> Array:
        """An action's Q-value is the mean of its choices'. An old one has its nearest levels'."""
        actions = self._policy.actions
        if actions is None or made.q_values is None or made.choices is None:
            return np.zeros(len(old))
        before = np.take_along_axis(made.q_values, actions.nearest(old) + actions.offsets, 1)
        after = np.take_along_axis(made.q_values, made.choices + actions.offsets, 1)
        return np.asarray((after - before).mean(axis=1))

    def _described(self, old: Array, new: Array, differs: Array) -> Iterator[Change]:
        """For each branch that changes. A real number has too many values to count each."""
        form = self._policy.form
        names = form.branch_names()
        are_whole = [leaf.whole for leaf in form.space.leaves for _ in range(leaf.size)]
        columns = differs.nonzero()[1].tolist()
        for column, a, b in zip(columns, old[differs].tolist(), new[differs].tolist(), strict=True):
            branch = () if form.is_discrete else (("branch", names[column]),)
            if form.values:
                yield ("from", form.values[int(a)]), ("to", form.values[int(b)])
            elif are_whole[column]:
                yield (*branch, ("from", int(a)), ("to", int(b)))
            else:
                yield (*branch, ("direction", "higher" if b > a else "lower"))


def _in_words(change: Change) -> str:
    fields = dict(change)
    what = fields.get("direction") or f"{fields['from']} → {fields['to']}"
    return f"{fields.get('branch', '')} {what}".lstrip()


def _situation(entry: Json) -> bytes:
    return orjson.dumps([entry["state"], entry.get("memory")])


def _parse(line: str) -> Any:
    """None for a line that was torn when its writer was killed."""
    try:
        entry = orjson.loads(line)
    except orjson.JSONDecodeError:
        return None
    if type(entry) is not dict:
        return None
    if "forgotten" in entry:  # a tombstone, which `poise forget` left
        return entry
    is_whole = entry.get("action") is not None if "state" in entry else "reward" in entry
    return entry if is_whole else None
