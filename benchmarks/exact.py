"""The exact expected return of a policy on a small problem, by dynamic programming.

`solve(name, ask)` calls `ask(states, masks)` once, for every state's action. With "best" or
"random" in its place, it gives the optimal or the uniformly random policy's return.
"""

import functools
import itertools
import math

import gymnasium as gym
import numpy as np

import shop as store
from bakery import DAYS, DEMAND, MOST_TRAYS, SHELF, TRAY, Bakery


def solve(name, ask, **env_args):
    special = {"Blackjack-v1": blackjack, "bakery:Bakery-v0": bakery, "shop:Shop-v0": shop}
    return float(special[name](ask, **env_args) if name in special else toy_text(name, ask))


def chooser(ask, states, masks):
    """A function from the action values of some rows of `states` to the values of those states."""
    allowed = None if masks is None else np.array(masks, bool)
    actions = np.array(ask(states, masks)) if callable(ask) else None

    def value(q, rows=slice(None)):
        if actions is not None and actions.ndim == 2:  # each action's probability
            return (q * actions[rows]).sum(1)
        if actions is not None:
            return q[np.arange(len(q)), actions[rows]]
        q = q if allowed is None else np.where(allowed[rows], q, np.nan)
        return np.nanmax(q, 1) if ask == "best" else np.nanmean(q, 1)

    return value


def toy_text(name, ask):
    env = gym.make(name).unwrapped
    count, width = env.observation_space.n, env.action_space.n
    rewards, moves = np.zeros((count, width)), np.zeros((count, width, count))
    for state, action in np.ndindex(count, width):
        for chance, following, reward, ended in env.P[state][action]:
            rewards[state, action] += chance * reward
            moves[state, action, following] += chance * (not ended)
    masks = [env.action_mask(s).tolist() for s in range(count)] if "Taxi" in name else None
    value, values = chooser(ask, list(range(count)), masks), np.zeros(count)
    for _ in range(gym.spec(name).max_episode_steps or 1000):
        values = value(rewards + moves @ values)
    return env.initial_state_distrib @ values


def blackjack(ask):
    """An endless deck; a natural beats any other 21 (Gymnasium's default, `sab=True`)."""
    cards = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 10, 10, 10]
    states = list(itertools.product(range(4, 22), range(1, 11), range(2)))
    value = chooser(ask, [list(state) for state in states], None)

    def hand(points, ace):
        return (points + 10, 1) if ace and points <= 11 else (points, 0)

    @functools.cache
    def against_dealer(mine, points, ace):
        if (total := hand(points, ace)[0]) >= 17:
            return 1 if total > 21 else np.sign(mine - total)
        return np.mean([against_dealer(mine, points + card, ace or card == 1) for card in cards])

    @functools.cache
    def play(points, ace, shown, natural=False):
        total, usable = hand(points, ace)
        if total > 21:
            return -1
        stick = against_dealer(total, shown, shown == 1)
        if natural:
            stick = np.mean([sorted([shown, card]) != [1, 10] for card in cards])
        hit = np.mean([play(points + card, ace or card == 1, shown) for card in cards])
        return value(np.array([[stick, hit]]), [states.index((total, shown, usable))])[0]

    deals = itertools.product(cards, repeat=3)
    return np.mean([play(a + b, 1 in (a, b), up, sorted([a, b]) == [1, 10]) for a, b, up in deals])


def bakery(ask, **env_args):
    shop, stocks, trays = Bakery(**env_args), np.arange(SHELF + 1), np.arange(MOST_TRAYS + 1)
    grid = list(itertools.product(range(DAYS), shop.costs, stocks.tolist()))
    states = [
        {"cost": cost, "days_left": DAYS - day, "stock": stock, "weekday": day % 7}
        for day, cost, stock in grid
    ]
    masks = [(stock + TRAY * trays <= SHELF).tolist() for _, _, stock in grid]
    value, values = chooser(ask, states, masks), np.zeros(SHELF + 1)

    demands = np.arange(400)
    left = np.maximum(stocks[:, None] - demands, 0)
    on_shelf = np.minimum(stocks[:, None] + TRAY * trays, SHELF)
    for day in reversed(range(DAYS)):
        mean = DEMAND[day % 7]
        chances = np.exp([k * math.log(mean) - mean - math.lgamma(k + 1) for k in demands])
        takings = (stocks[:, None] - left) * shop.price - left * shop.storage
        worth = ((takings + values[left]) @ chances)[on_shelf] - shop.oven * (trays > 0)
        q = np.concatenate([worth - trays * TRAY * cost for cost in shop.costs])
        rows = slice(day * len(q), (day + 1) * len(q))
        values = value(q, rows).reshape(len(shop.costs), -1).mean(0)
    return values[0]


def shop(ask):
    levels = np.arange(store.SHELF + 1)
    stocks = np.array(list(itertools.product(levels, repeat=3)))
    orders = np.array(list(itertools.product(range(store.MOST_ORDERED + 1), repeat=3)))
    fits = stocks[:, :, None] + np.arange(store.MOST_ORDERED + 1) <= store.SHELF
    states = [
        {"days_left": store.DAYS - day, "stock": stock}
        for day in range(store.DAYS)
        for stock in stocks.tolist()
    ]
    on_shelf = stocks[:, None] + orders
    allowed = (on_shelf <= store.SHELF).all(2)

    def ask_for_rows(states, _masks):
        chosen = ask(states, fits.reshape(len(stocks), -1).tolist() * store.DAYS)
        return np.ravel_multi_index(np.transpose(chosen), [store.MOST_ORDERED + 1] * 3)

    asking = ask_for_rows if callable(ask) else ask
    value = chooser(asking, states, np.tile(allowed, (store.DAYS, 1)))

    def leftovers(mean):
        """The chance of each stock in the evening, for each in the morning."""
        chances = np.zeros((len(levels), len(levels)))
        for stock, demand in itertools.product(levels, range(60)):
            chances[stock, max(stock - demand, 0)] += mean**demand / math.factorial(demand)
        return chances * math.exp(-mean)

    moves = functools.reduce(np.kron, map(leftovers, store.DEMAND))
    takings = stocks @ store.PRICE - moves @ stocks @ (store.PRICE + store.STORAGE)
    spent = orders @ store.COST + store.DELIVERY * orders.any(1)
    rows = np.ravel_multi_index(on_shelf.transpose(2, 0, 1), [len(levels)] * 3, mode="clip")
    values = np.zeros(len(stocks))
    for day in reversed(range(store.DAYS)):
        q = (takings + moves @ values)[rows] - spent
        values = value(q, slice(day * len(q), (day + 1) * len(q)))
    return values[0]
