"""Play episodes with anything that can act: a policy, a client, or a rule of the user's own."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from poise.confidence import in_words, interval
from poise.environments import (
    DEFAULT_EPISODE_LIMIT,
    Env,
    as_number,
    describe_actions,
    mask_reader,
    time_limit,
)
from poise.errors import EnvError, PoiseError, RequestError
from poise.policy.metadata import Metadata
from poise.policy.spaces import Array

Act = Callable[[Any, Any], Any]  # from a state and a mask, or None, to an action


@dataclass(frozen=True)
class Played:
    returns: Array
    steps: int
    cut_short: int

    def figures(self) -> dict[str, Any]:
        return {
            "mean_return": float(self.returns.mean()),
            "interval": interval(self.returns),
            "episodes": len(self.returns),
            "steps": self.steps,
            "cut_short": self.cut_short,
            "returns": self.returns.tolist(),
        }

    def summary(self) -> str:
        count, score = len(self.returns), in_words(self.returns.mean(), interval(self.returns))
        text = f"Mean return over {count:,} episodes" if count > 1 else "Return"
        cut = f"\n{self.cut_short} of {count} never ended, and were cut short."
        return f"{text}: {score}{cut if self.cut_short else ''}"


def play(
    env: Env, act: Act, about: Metadata, seeds: range, on_step: Callable[[], None] | None = None
) -> Played:
    """One episode for each seed. `about` is the policy's metadata."""
    actions = describe_actions(env.action_space)
    if about.action_space not in (None, actions):
        raise EnvError(f"the policy's actions are {about.action_space}, and these are {actions}")
    limit = time_limit(env) or about.settings.get("episode_limit") or DEFAULT_EPISODE_LIMIT
    obeys_masks = about.actions and about.settings.get("use_masks", True)
    read_mask = mask_reader(env) if obeys_masks else lambda _info: None

    returns, steps, cut_short = np.zeros(len(seeds)), 0, 0
    for episode, seed in enumerate(seeds):
        length, total, ended = 0, 0.0, False
        try:
            state, info = env.reset(seed=seed)
            while not ended and length < limit:
                if on_step:
                    on_step()
                length += 1
                state, reward, terminated, truncated, info = env.step(act(state, read_mask(info)))
                total, ended = total + as_number(reward), terminated or truncated
                if not math.isfinite(total):
                    raise ValueError(f"the reward is {reward}")
        except Exception as error:
            if isinstance(error, PoiseError) and not isinstance(error, RequestError):
                raise
            what = (
                "the policy refused a state"
                if isinstance(error, RequestError)
                else type(error).__name__
            )
            raise EnvError(f"at step {length} of episode {episode + 1}, {what}: {error}") from error
        returns[episode], steps, cut_short = total, steps + length, cut_short + (not ended)
    return Played(returns, steps, cut_short)
