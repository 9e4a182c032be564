"""A policy, run in this process."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from poise.errors import PoiseError, PolicyError, RequestError
from poise.policy.action_form import ActionForm
from poise.policy.actions import Actions
from poise.policy.foreign import Network, adopt
from poise.policy.masks import Masks
from poise.policy.memory import Memory, extended, windows
from poise.policy.metadata import METADATA_KEY, Metadata
from poise.policy.model_file import ModelFile
from poise.policy.seals import check_seal
from poise.policy.spaces import Array, build_space, shown
from poise.policy.window import Window

BUNDLED = Path(__file__).with_name("cartpole.onnx")

# Larger batches run in parts, which bounds the memory that the network's activations take. They
# grow with a state's numbers, and with a layer's width, which the size of the weights bounds.
_NUMBERS_PER_RUN = 1 << 19
_WEIGHT_BYTES_PER_RUN = 1 << 25
_FEWEST_ROWS = 16  # or reading a large network's weights would take all the time


class Decisions(NamedTuple):
    states: Array
    masks: Array | None
    actions: Array  # [batch] for a Discrete; else each branch's number, [batch, branches]
    q_values: Array | None  # None, unless a network gave them
    choices: Array | None  # each branch's place among its Q-values, [batch, branches]

    def row(self, index: int) -> "Decisions":
        """One of them, as a batch of one."""
        parts: list[Any] = [None if part is None else part[index : index + 1] for part in self]
        return Decisions(*parts)


class Policy:
    """Picks the allowed action with the highest Q-value."""

    def __init__(self, file: ModelFile, onnx_output: str | None = None) -> None:
        session = file.session()
        stored = session.get_modelmeta().custom_metadata_map.get(METADATA_KEY)
        self._network: Network
        if stored is None:
            self.metadata, self._network = adopt(session, file.content, onnx_output)
        else:
            check_seal(file.content)
            self.metadata = Metadata.from_json(stored)
            self._network = lambda states: session.run(["q_values"], {"state": states})[0]
        self.file = file
        self.version = file.version
        self.space = build_space(self.metadata.state_space, self.metadata.features)
        described = self.metadata.action_space
        self.actions = Actions(described) if described and self.metadata.actions else None
        self.form = self.actions or ActionForm(described)
        self.action_names = self.metadata.settings.get("action_names") and self.metadata.actions
        self.masks = Masks(self.metadata, self.space, self.actions)
        self.window = None
        if self.actions and self.metadata.history:
            self.window = Window(self.space, self.actions, self.metadata.history)
        by_weights = max(_FEWEST_ROWS, _WEIGHT_BYTES_PER_RUN // file.size)
        self.input_size = (self.window or self.space).size
        self.output_size = len(self.metadata.actions) or self.form.branches
        self._rows_per_run = max(1, min(by_weights, _NUMBERS_PER_RUN // self.input_size))
        self._try_out()

    @classmethod
    def load(cls, path: str | PathLike[str], onnx_output: str | None = None) -> "Policy":
        """Open a policy file, or a run's folder. `onnx_output` picks among another tool's."""
        path = Path(path)
        if path.is_dir():
            path /= "policy.onnx"
        with refusing(f"cannot load the policy {path}: "):
            return cls(ModelFile.read(path), onnx_output)

    def act(self, state: Any, action_mask: Any = None) -> Any:
        """What `env.step` takes. A policy with memory acts through `episode()`."""
        return self.actions_of(self._decide_once(state, action_mask, None))[0]

    def episode(self) -> "Episode":
        """Something with the same `act`, which carries the memory of one episode."""
        return Episode(self)

    def decide(
        self, states: Array, masks: Array | None = None, memories: Sequence[Any] | None = None
    ) -> Decisions:
        """Act on a batch of encoded states."""
        masks = self.masks.allowed(states, masks)
        output = self.run(self._inputs(states, memories))
        finite = np.isfinite(output)
        if np.count_nonzero(finite) < finite.size:
            which = "the state" if len(states) == 1 else f"states[{finite.all(axis=1).argmin()}]"
            raise RequestError(f"{which} is so large that the network overflows", "bad_state")
        if self.actions is None:
            return Decisions(states, masks, output, None, None)
        choices = self.actions.best(output, masks)
        return Decisions(states, masks, self.actions.chosen(choices), output, choices)

    def impose(self, states: Array, masks: Array | None, given: list[Any]) -> Decisions:
        """Someone else's actions, as JSON, checked and in the form of its own."""
        masks = self.masks.allowed(states, masks)
        try:
            numbers = self.form.read(given)
        except RequestError as error:
            raise RequestError(f"default_{error}", "bad_action") from None
        choices = self.actions.nearest(numbers) if self.actions else None
        if self.actions and masks is not None and choices is not None:
            is_allowed = self.actions.allows(masks, choices).all(axis=1)
            if not is_allowed.all():
                problem = f"default_action {shown(given[is_allowed.argmin()])} is forbidden"
                raise RequestError(f"{problem} by its own mask", "bad_action")
        actions = numbers[:, 0].astype(int) if self.form.is_discrete else numbers
        return Decisions(states, masks, actions, None, choices)

    def actions_of(self, made: Decisions) -> list[Any]:
        """As `env.step` takes them."""
        form = self.form
        return form.to_json(made.actions) if form.is_discrete else form.from_numbers(made.actions)

    def names_of(self, made: Decisions) -> list[Any]:
        """By `action_names`: a name for each of a Discrete's, else a list with each branch's."""
        assert self.actions and self.action_names and made.choices is not None
        names = self.action_names
        if self.actions.is_discrete:
            return [names[choice] for (choice,) in made.choices.tolist()]
        rows = (made.choices + self.actions.offsets).tolist()
        return [[names[column] for column in row] for row in rows]

    def example(self) -> tuple[Array, Array | None]:
        """A state that it answers, as a batch of one, and the mask that must go with it."""
        states = self.space.encode(self.space.example())
        if self.masks.columns is not None:
            states[:, self.masks.columns] = 1
        anything = np.ones((1, len(self.metadata.actions)), bool)
        return states, anything if self.masks.are_needed else None

    def run(self, states: Array) -> Array:
        """The network's own output, for rows of its own input."""
        if not len(states):
            return np.empty((0, self.output_size), np.float32)
        if len(states) <= self._rows_per_run:
            return self._network(states)
        starts = range(0, len(states), self._rows_per_run)
        return np.concatenate([self._network(states[i : i + self._rows_per_run]) for i in starts])

    def _decide_once(self, state: Any, mask: Any, memories: Sequence[Any] | None) -> Decisions:
        masks = None if mask is None else self.masks.read(mask)
        return self.decide(self.space.encode(state), masks, memories)

    def _inputs(self, states: Array, memories: Sequence[Any] | None) -> Array:
        if self.window is None:
            return states
        if memories is None:
            raise RequestError(
                "this policy has memory; act through policy.episode(), which carries it",
                "bad_memory",
            )
        return windows(self.window, states, memories)

    def _try_out(self) -> None:
        q_values = self.decide(*self.example(), memories=[None]).q_values
        width = 0 if q_values is None else q_values.shape[1]
        if width != len(self.metadata.actions):
            raise PolicyError(f"it gives {width} Q-values for {len(self.metadata.actions)} actions")
        if len(self.metadata.features) not in (0, len(self.space.feature_names())):
            raise PolicyError("its features are not one for each number of a state")


class Episode:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self.memory: Memory = None

    def act(self, state: Any, action_mask: Any = None) -> Any:
        policy = self._policy
        made = policy._decide_once(state, action_mask, [self.memory])
        if policy.window:  # as copies: an environment may change its arrays
            state = policy.space.decode(made.states[0])
            (action,) = policy.form.to_json(made.actions)
            self.memory = extended(self.memory, state, action, policy.window.history)
        return policy.actions_of(made)[0]


@contextmanager
def refusing(preface: str = "") -> Iterator[None]:
    """Whatever goes wrong with a file, foreseen or not, becomes a `PolicyError` of one line."""
    try:
        yield
    except Exception as error:
        reason = str(error) if isinstance(error, PoiseError) else f"it cannot be used ({error!r})"
        raise PolicyError(preface + " ".join(reason.split())) from None
