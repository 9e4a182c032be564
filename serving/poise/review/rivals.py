"""Set a policy against a rival, on the same episode seeds."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from poise.client import Client
from poise.confidence import in_words, interval
from poise.environments import Env, describe_actions, import_user_module
from poise.episodes import Act, Played
from poise.errors import PoiseError, UsageError
from poise.policy import Policy
from poise.policy.metadata import Metadata


@dataclass(frozen=True)
class Comparison:
    ours: Played
    theirs: Played

    @property
    def is_lost(self) -> bool:
        bounds = interval(self.ours.returns - self.theirs.returns)
        return bounds is not None and bounds[1] < 0

    def figures(self) -> dict[str, Any]:
        gains = self.ours.returns - self.theirs.returns
        bounds, verdict = interval(gains), "not clearly different"
        if self.is_lost or (bounds and bounds[0] > 0):
            verdict = "clearly worse" if self.is_lost else "clearly better"
        return self.ours.figures() | {
            "rival": self.theirs.figures(),
            "difference": float(gains.mean()),
            "difference_interval": bounds,
            "verdict": verdict,
        }

    def summary(self) -> str:
        figures = self.figures()
        difference = in_words(figures["difference"], figures["difference_interval"])
        return (
            f"Policy. {self.ours.summary()}\nRival.  {self.theirs.summary()}\n"
            f"Difference: {difference}. The policy is {figures['verdict']}."
        )


@contextmanager
def rival(
    name: str, env: Env, ours: Metadata, seed: int, api_key: str | None, onnx_output: str | None
) -> Iterator[Act]:
    """`random`, a service's URL, a policy file, or `module:function`."""
    actions = describe_actions(env.action_space)
    choices = range(actions["start"], actions["start"] + actions["n"])

    def check_fair(theirs: Metadata) -> None:
        if problem := ours.clash(theirs):
            raise PoiseError(
                f"the rival cannot play these episodes: {problem}; evaluate each alone"
            )

    if name == "random":
        yield random_rule(choices, seed)
    elif "://" in name:
        with Client(name, api_key) as client:
            check_fair(Metadata.from_fields(client.describe()))
            yield _checked(client.act, name, choices)
    elif ":" in name and not Path(name).exists():
        yield _checked(_import_rule(name), name, choices)
    else:
        check_fair((policy := Policy.load(name, onnx_output)).metadata)
        yield _checked(policy.act, name, choices)


def random_rule(choices: range, seed: int) -> Act:
    rng = np.random.default_rng([seed, 1])  # apart from the environment's own numbers

    def act(state: Any, mask: Any) -> int:
        allowed = range(len(choices)) if mask is None else np.flatnonzero(mask)
        return choices[allowed[int(rng.random() * len(allowed))]]

    return act


def _import_rule(name: str) -> Any:
    module, _, function = name.partition(":")
    try:
        return getattr(import_user_module(module), function)
    except Exception as error:
        raise UsageError(
            f"cannot import the rival {name}: {error}; a rival is a policy file, a URL such as "
            "http://127.0.0.1:8000, module:function, or random"
        ) from None


def _checked(act: Act, name: str, choices: range) -> Act:
    def checked(state: Any, mask: Any) -> int:
        try:
            action = act(state, mask)
        except Exception as error:
            raise PoiseError(f"the rival {name} failed: {type(error).__name__}: {error}") from error
        if np.ndim(action) or action not in choices:
            raise PoiseError(f"the rival {name} gave {action!r}, which is not in {choices}")
        if mask is not None and not mask[int(action) - choices.start]:
            raise PoiseError(f"the rival {name} chose action {action}, which the mask forbids")
        return int(action)

    return checked
