"""Which of a source's columns has which role, and which are the state."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from poise.errors import UsageError, did_you_mean
from poise.policy.spaces import shown
from poise_training.table.reading.source import Name, Source, TableError, folded, label, listed

ROLES = {
    "action": "the action",
    "reward": "the reward",
    "episode": "the episode's id",
    "group": "the group, whose rows are held out together",
    "time": "the time, which orders the rows",
    "done": "whether the episode ended there",
    "probability": "the probability of the action",
    "action_mask": "which actions were allowed",
}

_OTHER_NAMES = {
    "episode": r"(episode|trajectory)(id|number)?",
    "time": r"t|(time)?step|timestamp",
    "done": r"(is)?(dones?|terminal|terminated)",
    "probability": r"(action)?prob(ability)?|propensity(score)?|pscore",
    "action_mask": r"(action)?masks?",
}

Key = str | Name  # a role, or a part of the state


def likely_role(name: str) -> str | None:
    """The role that a column of this name often has. It is only ever suggested."""
    return next((r for r, names in _OTHER_NAMES.items() if re.fullmatch(names, folded(name))), None)


@dataclass(frozen=True)
class Roles:
    columns: Mapping[str, str]
    ignore: Collection[str]

    def __post_init__(self) -> None:
        for role, name in self.columns.items():
            if role not in ROLES:
                raise UsageError(
                    f"{role!r} is no role{did_you_mean(role, ROLES)}; they are {', '.join(ROLES)}"
                )
            if name in self.ignore or list(self.columns.values()).count(name) > 1:
                raise UsageError(f"the column {name!r} is given two uses; it can have only one")

    def keys(self, source: Source) -> dict[Key, Name]:
        """The source's name for each role that it has, and for each part of its state."""
        found: dict[Key, Name] = {}
        for role in ROLES:
            if name := self._find(source, role):
                found[role] = name
        rest = [name for name in source.fields if name not in found.values()]
        if source.is_log:
            books = {key: (key,) for key in ("request_id", "policy", "waiting") if (key,) in rest}
            return found | books | {name[1:]: name for name in rest if name[0] == "state"}
        if "action" not in found and ("request_id",) in rest:
            if "reward" not in found:
                raise self._lacking(source, "reward")
            return found | {"request_id": ("request_id",)}  # the outcomes of a log's decisions
        for role in ("action", "reward"):
            if role not in found:
                raise self._lacking(source, role)
        return found | {name: name for name in rest}

    def check_used(self, names: set[str]) -> None:
        """Every column that an option names must be in some source."""
        alike = set(map(folded, names))
        wrong = [(f"--column {r}=", n) for r, n in self.columns.items() if folded(n) not in alike]
        wrong += [("--ignore ", name) for name in self.ignore if name not in names]
        if wrong:
            option, name = wrong[0]
            raise UsageError(f"{option}{name}: there is no such column{did_you_mean(name, names)}")

    def _find(self, source: Source, role: str) -> Name | None:
        """A log's fields keep their own names, whatever a table beside it calls them."""
        wanted = [self.columns.get(role, role), *([role] if source.is_log else [])]
        taken = {name for other, name in self.columns.items() if other != role}
        free = [name for name in source.fields if label(name) not in {*taken, *self.ignore}]
        for text in wanted:
            exact = [name for name in free if label(name) == text]
            alike = exact or [name for name in free if folded(label(name)) == folded(text)]
            if len(alike) > 1:
                raise TableError(
                    f"{source.name}: {label(alike[0])!r} and {label(alike[1])!r} could both be "
                    f"the {role}; choose with --column {role}=NAME"
                )
            if alike:
                return alike[0]
        return None

    def _lacking(self, source: Source, role: str) -> UsageError:
        wanted = self.columns.get(role, role)
        names = [label(name) for name in source.fields]
        columns = listed([*map(shown, names)], 12)
        return UsageError(
            f"{source.name} has no column {wanted!r}{did_you_mean(wanted, names)}; "
            f"name the {role}'s with --column {role}=NAME. Its columns are {columns}"
        )
