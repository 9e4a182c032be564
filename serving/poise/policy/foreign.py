"""Another tool's ONNX file: its signature stands in for the metadata, and nothing is guessed."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnxruntime

from poise.errors import PolicyError, RequestError
from poise.policy.metadata import Metadata
from poise.policy.spaces import Array, build_space

Network = Callable[[Array], Array]

_WHOLE_LIMIT = 2**24 - 1  # states pass through float32
_DTYPES = {
    "tensor(float)": "float32",
    "tensor(double)": "float64",
    **{f"tensor({name})": name for name in ("float16", "uint8", "int32", "int64", "bool")},
}


def adopt(session: onnxruntime.InferenceSession, output: str | None) -> tuple[Metadata, Network]:
    """The network gives Q-values, [batch, actions], or the actions themselves, [batch]."""
    tensor = _only_input(session)
    output = _chosen_output(session, output)
    dtype = _DTYPES[tensor.type]
    batch, shape = _split_shape(tensor)
    low, high = {"uint8": (0, 255), "bool": (0, 1)}.get(dtype, (None, None))
    least, most = (0, high) if high else (-_WHOLE_LIMIT, _WHOLE_LIMIT)
    box = {"type": "Box", "shape": shape, "dtype": dtype, "low": low, "high": high}

    def run(states: Array) -> Array:
        if np.dtype(dtype).kind in "iu" and not least <= states.min() <= states.max() <= most:
            raise RequestError(f"a state's numbers must be from {least} to {most}", "bad_state")
        try:
            result: Array = session.run([output], {tensor.name: states.astype(dtype)})[0]
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise RequestError(
                f"the network cannot take this state: {error}", "bad_state"
            ) from None
        return result

    def run_singly(states: Array) -> Array:
        return np.stack([run(state[None] if batch else state) for state in states])

    # A batch of 1 may be fixed anywhere in the graph, whatever the signature says.
    trial = np.zeros((3, *shape), np.float32)
    sample = run_singly(trial).reshape(3, -1)
    runner = run if batch and _gives(run, trial, sample.size) else run_singly
    gives_action = sample.dtype.kind in "iu" and sample.shape[1] == 1
    if not gives_action and (sample.dtype.kind != "f" or sample.shape[1] < 2):
        raise PolicyError(
            f"its output {output!r} is {sample.shape[1]} {sample.dtype} per state; Poise serves "
            "one integer action, or one float for each of two or more actions"
        )

    def network(states: Array) -> Array:
        results = runner(states).reshape(len(states), -1)
        return results[:, 0] if gives_action else results.astype(np.float32)

    count = 0 if gives_action else sample.shape[1]
    metadata = Metadata(
        state_space=box,
        action_space={"n": count, "start": 0} if count else None,
        features=build_space(box).feature_names(),
        actions=[str(action) for action in range(count)],
    )
    return metadata, network


def _only_input(session: onnxruntime.InferenceSession) -> Any:
    inputs = session.get_inputs()
    if len(inputs) != 1 or inputs[0].type not in _DTYPES:
        raise PolicyError(
            f"its inputs are {_listed(inputs)}; Poise needs one array of numbers, the state"
        )
    return inputs[0]


def _chosen_output(session: onnxruntime.InferenceSession, name: str | None) -> str:
    outputs = session.get_outputs()
    chosen = [output for output in outputs if name in (None, output.name)]
    if len(chosen) != 1:
        lack = f"it has no output {name!r}: " if name is not None else ""
        raise PolicyError(
            f"{lack}its outputs are {_listed(outputs)}; "
            "name the Q-values or the action with --onnx-output"
        )
    if not chosen[0].type.startswith("tensor("):
        raise PolicyError(
            f"its output {_listed(chosen)} is no array; export it with a plain one "
            "(for skl2onnx, with the option zipmap=False)"
        )
    return str(chosen[0].name)


def _split_shape(tensor: Any) -> tuple[bool, list[int]]:
    """Whether the input has a batch axis, and the shape of one state."""
    first, *rest = tensor.shape or [0]
    if all(isinstance(length, int) for length in rest):
        if first == 1 or not isinstance(first, int):
            return True, rest
        if first and not rest:
            return False, [first]
    raise PolicyError(
        f"its input is {_listed([tensor])}; Poise needs a batch axis that is free or 1, "
        "then the state's fixed shape"
    )


def _gives(network: Network, states: Array, size: int) -> bool:
    try:
        result = network(states)
    except RequestError:
        return False
    return result.size == size and len(result) == len(states)


def _listed(tensors: list[Any]) -> str:
    return ", ".join(f"{t.name!r} ({t.type}, {t.shape})" for t in tensors) or "none"
