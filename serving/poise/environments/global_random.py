"""Python's, NumPy's and torch's global generators, which many environments draw from."""

import pickle
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np


class Generator(NamedTuple):
    get_state: Callable[[], Any]
    set_state: Callable[[Any], object]
    seed: Callable[[int], object]


def generators() -> dict[str, Generator]:
    found = {
        "random": Generator(random.getstate, random.setstate, random.seed),
        "numpy": Generator(np.random.get_state, np.random.set_state, _seed_numpy),
    }
    if torch := sys.modules.get("torch"):
        own = torch.default_generator
        found["torch"] = Generator(own.get_state, own.set_state, own.manual_seed)
    return found


def seed_all(seed: int) -> None:
    for generator in generators().values():
        generator.seed(seed)


def fingerprints() -> dict[str, bytes]:
    """Each changes when its generator is drawn from."""
    states = {name: generator.get_state() for name, generator in generators().items()}
    return {
        name: state.numpy().tobytes() if name == "torch" else pickle.dumps(state)
        for name, state in states.items()
    }


@contextmanager
def preserved() -> Iterator[None]:
    states = [(generator, generator.get_state()) for generator in generators().values()]
    try:
        yield
    finally:
        for generator, state in states:
            generator.set_state(state)


def _seed_numpy(seed: int) -> None:
    np.random.seed(~seed % 2**32)  # with the same seed, it would repeat torch's numbers
