"""What a policy's file says of the table that it learnt from."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from poise.policy.metadata import Metadata
from poise.policy.spaces import Json
from poise_training.table.keys import decision_keys
from poise_training.table.table import Table

ONE_IN = 5  # of the episodes are held out


class Fold(NamedTuple):
    """The episodes that had no part in making it."""

    one_in: int = ONE_IN  # those whose keys are multiples of this
    group: str | None = None
    digests: Sequence[str] = ()  # of the table's decisions, and of its keys

    @classmethod
    def of(cls, policy: Metadata) -> "Fold":
        return cls(**(policy.data or {}).get("held_out", {}))


def digests_of(table: Table) -> list[str]:
    """Sums, which no order of the rows changes."""
    return [f"{int(keys.sum()):x}" for keys in (decision_keys(table), table.keys)]


def facts_of(table: Table, one_in: int = ONE_IN) -> Json:
    held_out = Fold(one_in, table.group, digests_of(table))._asdict()
    return {"held_out": held_out, "episode_length": len(table) / len(table.lengths)}


def episode_length(policy: Metadata) -> float:
    """The mean of those that it was trained on, in a table or a simulator."""
    if length := (policy.evaluation or policy.data or {}).get("episode_length"):
        return float(length)
    # Version 0.2 recorded none, but only these go with episodes.
    has_episodes = policy.evaluation or policy.history or policy.settings.get("action_gap")
    return math.inf if has_episodes else 1
