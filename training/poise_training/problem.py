"""What there is to learn. It needs no environment."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from poise.errors import EnvError, UsageError
from poise.policy.actions import Actions
from poise.policy.metadata import Metadata
from poise.policy.spaces import Array, Space, build_space
from poise.policy.window import Window
from poise_training.settings import Settings

Values = Callable[[Array], Array]  # from encoded states to each choice's value

_MOST_WEIGHTS = 20_000_000


class Stack(NamedTuple):
    """A state is the last `depth` frames. `padding`, or else the first frame, fills the start."""

    depth: int
    padding: Array | None = None


@dataclass(frozen=True)
class Problem:
    states: Space
    actions: Actions
    masked: bool = False
    stack: Stack | None = None
    history: int = 0

    @cached_property
    def window(self) -> Window | None:
        """What the network takes in place of a state, if it has memory."""
        return Window(self.states, self.actions, self.history) if self.history else None

    def example(self) -> Array:
        """An input for the network, as a batch of one."""
        state = self.states.encode(self.states.example())
        return self.window.opening(state) if self.window else state

    def features(self, inputs: Array) -> Array:
        """The columns that have names."""
        return inputs.reshape(len(inputs), -1)[:, : self.states.size][:, self.states.featured]

    @classmethod
    def of(cls, policy: Metadata) -> "Problem":
        assert policy.action_space  # only another tool's file lacks one
        states, actions = build_space(policy.state_space), Actions(policy.action_space)
        return cls(states, actions, policy.masked, history=policy.history)

    def has_spaces_of(self, other: "Problem") -> bool:
        same_actions = self.actions.description == other.actions.description
        return same_actions and self.states.layout == other.states.layout

    def check(self, settings: Settings) -> None:
        """Refuse settings that do not suit it, before anything is built."""
        _check_names("feature_names", settings.feature_names, len(self.states.feature_names()))
        _check_names("action_names", settings.action_names, self.actions.width)
        leaves = [leaf for leaf in (self.window or self.states).leaves if leaf.categorical]
        categories = sum((leaf.high - leaf.low + 1).sum() for leaf in leaves)
        outputs = self.actions.width * settings.quantiles
        weights = categories * settings.hidden[0] + outputs * settings.hidden[-1]
        if weights > _MOST_WEIGHTS:
            raise EnvError(
                f"{categories:,.0f} categories of state and {self.actions.width:,} actions need "
                f"{weights:,.0f} weights, and the limit is {_MOST_WEIGHTS:,}; "
                "use a MultiDiscrete or a Box for states"
            )


def _check_names(setting: str, names: list[str] | None, wanted: int) -> None:
    if names is not None and (len(names), len(set(names))) != (wanted, wanted):
        raise UsageError(f"{setting} must be {wanted} different names, got {names}")
