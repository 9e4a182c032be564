"""The step that `/act`, the stream and V2 share: from checked states to logged decisions."""

from collections.abc import Sequence
from typing import Any

from poise.policy import Decisions
from poise.policy.spaces import Array, Json
from poise.service.core import Service
from poise.service.messages import Request, TooSlowForLoop
from poise.service.policies.served import Served

_MOST_SECONDS_ON_LOOP = 0.03


def decide(
    service: Service,
    served: Served,
    request: Request,
    states: Array,
    masks: Array | None,
    written: Sequence[Any] | None = None,  # the states as the caller's JSON has them
    notes: Json | None = None,  # for the log
) -> tuple[Decisions, list[str]]:
    """The decisions, and the features that were unfamiliar in them."""
    is_long = len(states) * served.seconds_per_state > _MOST_SECONDS_ON_LOOP
    if request.on_loop and (is_long or service.accounts.would_wait(request)):
        raise TooSlowForLoop
    made = served.policy.decide(states, masks)
    return made, service.accounts.decided(served, request, made, written, notes)
