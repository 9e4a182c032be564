"""What a policy's file says of the table that it learnt from."""

from typing import NamedTuple

from poise.policy.metadata import Metadata
from poise.policy.spaces import Json
from poise_training.table.table import Table

ONE_IN = 5  # of the episodes are held out


class Fold(NamedTuple):
    """The episodes that had no part in making it."""

    one_in: int = ONE_IN  # those whose keys are multiples of this
    group: str | None = None

    @classmethod
    def of(cls, policy: Metadata) -> "Fold":
        return cls(**(policy.data or {}).get("held_out", {}))


def facts_of(table: Table, one_in: int = ONE_IN) -> Json:
    held_out = Fold(one_in, table.group)._asdict()
    return {"held_out": held_out, "episode_length": len(table) / len(table.lengths)}


def is_for_episodes(policy: Metadata) -> bool:
    """Whether it was trained on more than single decisions, on a table or in a simulator."""
    if length := (policy.evaluation or policy.data or {}).get("episode_length"):
        return bool(length > 1)
    # Version 0.2 recorded no length, but only these go with episodes.
    return bool(policy.evaluation or policy.history or policy.settings.get("action_gap"))
