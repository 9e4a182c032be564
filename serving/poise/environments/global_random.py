"""Python's, NumPy's and torch's global generators, which many environments draw from.

One more stands in for all of Gymnasium's that were given no seed, and would take the system's.
"""

import pickle
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

import numpy as np
from gymnasium.utils import seeding

Result = TypeVar("Result")

_gymnasiums_own = seeding.np_random
_unseeded = np.random.default_rng()


class Generator(NamedTuple):
    get_state: Callable[[], Any]
    set_state: Callable[[Any], object]
    seed: Callable[[int], object]


def generators() -> dict[str, Generator]:
    found = {
        "random": Generator(random.getstate, random.setstate, random.seed),
        "numpy": Generator(np.random.get_state, np.random.set_state, _seed_numpy),
        "gymnasium": Generator(
            lambda: _unseeded.bit_generator.state, _set_unseeded, _seed_unseeded
        ),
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


def repeatably(call: Callable[..., Result], *arguments: Any) -> Result:
    """An environment or a space that needs a generator in this call, with no seed, gets ours."""
    seeding.np_random = _np_random
    try:
        return call(*arguments)
    finally:
        seeding.np_random = _gymnasiums_own


def _np_random(seed: int | None = None) -> tuple[np.random.Generator, int]:
    return (_unseeded, 0) if seed is None else _gymnasiums_own(seed)


def _set_unseeded(state: Any) -> None:
    """In place, as environments hold on to it."""
    _unseeded.bit_generator.state = state


def _seed_unseeded(seed: int) -> None:
    _set_unseeded(np.random.PCG64([seed, 2]).state)  # apart from what `reset` makes of that seed


def _seed_numpy(seed: int) -> None:
    np.random.seed(~seed % 2**32)  # with the same seed, it would repeat torch's numbers
