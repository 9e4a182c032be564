"""Another tool's ONNX file: its signature stands in for the metadata, and nothing is guessed."""

from collections.abc import Callable

import numpy as np
import onnxruntime

from poise.errors import PolicyError, RequestError
from poise.policy.foreign.inputs import CARRIED, Inputs
from poise.policy.foreign.outputs import Outputs
from poise.policy.metadata import Metadata
from poise.policy.spaces import Array

Network = Callable[[Array], Array]
_Run = Callable[[Array], list[Array]]


def adopt(
    session: onnxruntime.InferenceSession, content: bytes, choice: str | None
) -> tuple[Metadata, Network]:
    """The network gives Q-values, or the actions themselves as `Decisions.actions` has them."""
    inputs = Inputs(session.get_inputs())
    outputs = Outputs(session.get_outputs(), choice)

    def run(states: Array) -> list[Array]:
        return _run(session, outputs.names, inputs.feed(states))

    def run_singly(states: Array) -> list[Array]:
        results = [run(state[None]) for state in states]
        return [np.stack(parts) for parts in zip(*results, strict=True)]

    # A batch of 1 may be fixed anywhere in the graph, whatever the signature says.
    trial = np.zeros((3, *inputs.space.input_shape), np.float32)
    samples = run_singly(trial)
    runner = run if inputs.take_batches and _gives(run, trial, samples) else run_singly
    _refuse_recurrence(session, inputs, trial[:1])
    reading = outputs.read([sample[0] for sample in samples], content)
    metadata = Metadata(
        state_space=inputs.space.description,
        action_space=reading.action_space,
        features=inputs.space.feature_names(),
        actions=[str(action) for action in range(reading.q_values)],
    )
    return metadata, lambda states: reading.join(runner(states), len(states))


def _run(
    session: onnxruntime.InferenceSession, names: list[str], feed: dict[str, Array]
) -> list[Array]:
    try:
        return session.run(names, feed)  # type: ignore[no-any-return]
    except Exception as error:  # onnxruntime's errors share no narrower base
        raise RequestError(f"the network cannot take this state: {error}", "bad_state") from None


def _gives(run: _Run, states: Array, samples: list[Array]) -> bool:
    try:
        pairs = zip(run(states), samples, strict=True)
    except RequestError:
        return False
    return all(got.size == sample.size and got.shape[:1] == (len(states),) for got, sample in pairs)


def _refuse_recurrence(session: onnxruntime.InferenceSession, inputs: Inputs, state: Array) -> None:
    """A network without memory hands these inputs back as they came."""
    feed = inputs.feed(state, carried=1)
    offered = [output.name for output in session.get_outputs()]
    for name, returned in CARRIED.items():
        if name in feed and returned in offered and (_run(session, [returned], feed)[0] != 1).any():
            raise PolicyError(
                f"it is recurrent, and Poise cannot carry {returned!r} back to {name!r}; "
                "export a policy without a recurrent layer"
            )
