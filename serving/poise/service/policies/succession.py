"""Whether one policy may take another's place: requests must go on working, and mean the same."""

from typing import Any

from poise.policy import Policy
from poise.policy.action_form import without_levels


def obstacle(old: Policy, new: Policy) -> str | None:
    """It is the same both ways, so that any swap can be undone."""
    if problem := old.metadata.clash(new.metadata):
        return problem
    promised = _promises(old)
    return next((broken for broken, now in _promises(new).items() if now != promised[broken]), None)


def _promises(policy: Policy) -> dict[str, Any]:
    """What callers count on, under the words for a change in it."""
    about = policy.metadata
    space = policy.space
    return {
        "its state space differs": (space.layout, space.root.outline),
        "its action space differs": without_levels(about.action_space),
        "only one of it and the old one was trained with masks": about.masked,
        "its levels differ, and so would its masks": about.masked and len(about.actions),
        "only one of it and the old one has memory": about.history > 0,
        "its feature_names differ, and callers may send states by them": (
            space.by_name and space.by_name.needed
        ),
        "its action_names differ, and callers may act on them": policy.action_names,
    }
