"""State spaces: from a state, as an environment or a person gives it, to the network's input.

Training and serving both encode through here, so they cannot disagree. A space is built from the
plain description in a policy's metadata, which spares the service from importing Gymnasium.
"""

from poise.policy.spaces.base import FLOAT32_MAX, Array, Json, Space, shown
from poise.policy.spaces.group import Group, build_space
from poise.policy.spaces.leaf import Leaf

__all__ = ["FLOAT32_MAX", "Array", "Group", "Json", "Leaf", "Space", "build_space", "shown"]
