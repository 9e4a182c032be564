"""State spaces: from a state, as an environment or a person gives it, to the network's input.

Training and serving both encode through here, so they cannot disagree. A space is built from the
plain description in a policy's metadata, which spares the service from importing Gymnasium.

Groups and leaves know a state's structure, and flatten it. `Rules` knows which numbers may stand in
each column. `Space` puts the two together.
"""

from poise.policy.spaces.group import Group
from poise.policy.spaces.leaf import Leaf
from poise.policy.spaces.space import Space, build_space
from poise.policy.spaces.text import Category, Unused
from poise.policy.spaces.values import FLOAT32_MAX, Array, Json, shown

__all__ = [
    "FLOAT32_MAX",
    "Array",
    "Category",
    "Group",
    "Json",
    "Leaf",
    "Space",
    "Unused",
    "build_space",
    "shown",
]
