"""A Box is learnt coarsely first, as in Growing Q-Networks (Seyde et al., arXiv 2404.04253).

Bold actions find out what can be done. Gentle ones, tried too soon, settle for standing still.
"""

import numpy as np

from poise.policy.actions import Actions
from poise.policy.spaces import Array


def coarse_levels(levels: int) -> list[int]:
    """Both ends, and the middle."""
    return sorted({0, levels // 2, levels - 1})


def coarse_mask(actions: Actions) -> Array:
    """A flag for each column: true for a Box's coarse levels, and for every other choice."""
    flags = [
        np.isin(range(block.size), coarse_levels(block.size)) | (not block.ordered)
        for block in actions.blocks
        for _ in range(block.branches)
    ]
    return np.concatenate(flags)
