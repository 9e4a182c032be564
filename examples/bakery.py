"""How many trays of bread should a bakery bake for tomorrow?"""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

DAYS, TRAY, SHELF, MOST_TRAYS = 28, 20, 200, 8
DEMAND = [40, 35, 45, 50, 80, 130, 20]  # the mean number of loaves sold, Monday to Sunday


class Bakery(gym.Env):
    """Four weeks. Money is in cents, and the cost of a loaf changes from day to day."""

    def __init__(self, price=350, costs=(90, 130, 170), oven=6000, storage=40):
        self.price, self.costs, self.oven, self.storage = price, costs, oven, storage
        self.action_space = spaces.Discrete(MOST_TRAYS + 1)
        self.observation_space = spaces.Dict(
            cost=spaces.Box(0, np.inf, (1,)),
            days_left=spaces.Box(0, DAYS, (1,)),
            stock=spaces.Box(0, SHELF, (1,)),
            weekday=spaces.Discrete(7),
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day, self.stock = 0, 0
        return self._morning()

    def step(self, trays):
        baked = trays * TRAY
        sold = min(self.stock + baked, self.np_random.poisson(DEMAND[self.day % 7]))
        self.stock += baked - sold
        self.day += 1
        spent = baked * self.cost + (self.oven if trays else 0) + self.stock * self.storage
        state, info = self._morning()
        return state, sold * self.price - spent, self.day == DAYS, False, info

    def _morning(self):
        self.cost = self.costs[int(self.np_random.random() * len(self.costs))]
        state = {
            "cost": np.float32([self.cost]),
            "days_left": np.float32([DAYS - self.day]),
            "stock": np.float32([self.stock]),
            "weekday": self.day % 7,
        }
        fits_on_shelf = self.stock + TRAY * np.arange(MOST_TRAYS + 1) <= SHELF
        return state, {"action_mask": fits_on_shelf}


def bake_for_today(state, action_mask):
    """The baker's own rule: enough for an average day."""
    missing = DEMAND[state["weekday"]] - state["stock"][0]
    return int(np.clip(round(missing / TRAY), 0, sum(action_mask) - 1))


gym.register("Bakery-v0", Bakery)
