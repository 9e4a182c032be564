"""How much of three products should a shop order, when one delivery brings them all?"""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

DAYS, SHELF, MOST_ORDERED = 20, 10, 7
DEMAND = np.array([1.0, 2.0, 3.0])  # the mean number sold in a day
PRICE, COST, STORAGE = np.array([14, 10, 8]), np.array([7, 5, 4]), np.array([0.5, 0.3, 0.3])
DELIVERY = 12


class Shop(gym.Env):
    """What is ordered in the morning arrives at once. What is left after the last day is lost."""

    action_space = spaces.MultiDiscrete([MOST_ORDERED + 1] * 3)
    observation_space = spaces.Dict(
        days_left=spaces.Box(0, DAYS, (1,)), stock=spaces.Box(0, SHELF, (3,))
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day, self.stock = 0, np.zeros(3, int)
        return self._morning()

    def step(self, order):
        sold = np.minimum(self.stock + order, self.np_random.poisson(DEMAND))
        self.stock = self.stock + order - sold
        self.day += 1
        spent = COST @ order + DELIVERY * np.any(order) + STORAGE @ self.stock
        state, info = self._morning()
        return state, PRICE @ sold - spent, self.day == DAYS, False, info

    def _morning(self):
        state = {"days_left": np.float32([DAYS - self.day]), "stock": np.float32(self.stock)}
        fits_on_shelf = self.stock[:, None] + np.arange(MOST_ORDERED + 1) <= SHELF
        return state, {"action_mask": fits_on_shelf.ravel()}


def top_up(state, action_mask):
    """The shopkeeper's own rule: once anything runs low, stock up on all for three days."""
    stock = state["stock"]
    if (stock >= DEMAND).all():
        return [0, 0, 0]
    return np.clip(3 * DEMAND - stock, 0, MOST_ORDERED).astype(int)


gym.register("Shop-v0", Shop)
