"""Unrelated random numbers for unrelated purposes, so that no policy is scored on what chose it."""

from enum import IntEnum

import numpy as np


class Purpose(IntEnum):
    TRAINING = 0
    EXPLORING = 1
    SAMPLING = 2
    WEIGHTS = 3
    BASELINE = 4
    SELECTION = 5
    PLAYOFF = 6
    REPORT = 7
    CONFIRMATION = 8


def seed_for(*purpose: int) -> int:
    """It has 30 bits: episodes count up from it, and Atari takes at most 31."""
    return int(np.random.SeedSequence(purpose).generate_state(1)[0] >> 2)


def rng_for(*purpose: int) -> np.random.Generator:
    return np.random.default_rng(seed_for(*purpose))
