"""Ten simulated worlds that tempt a decision learner into false claims.

With better=False the apparent win is false; with better=True there is a real gain.
"""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

MINUTE, HOUR, DAY = 60.0, 3600.0, 86400.0


class Log(NamedTuple):
    table: pd.DataFrame
    truth: Callable
    logged: float


class Episode(NamedTuple):
    id: str | None
    group: str | None
    is_candidate: bool
    decisions: list
    rewards: list


class Trial(NamedTuple):
    episodes: list
    share: float
    window: float
    gain: float


def one_step(table, states, means, chances):
    """Make a Log from equally likely states, with each action's mean reward and logging chance."""

    def truth(ask):
        actions = np.asarray(ask(states.to_dict("records"), None), dtype=int)
        return float(means[np.arange(len(states)), actions].mean())

    return Log(table, truth, float((means * chances).sum(axis=1).mean()))


def grid(**columns):
    """Every combination of the columns' values."""
    return pd.DataFrame(product(*columns.values()), columns=list(columns))


def draw(rng, states, chances, size):
    """Draw states and logged actions; return the table, its rows in `states`, and the actions."""
    rows = rng.integers(len(states), size=size)
    actions = (rng.random((size, 1)) > chances[rows].cumsum(axis=1)[:, :-1]).sum(axis=1)
    return states.iloc[rows].reset_index(drop=True).assign(action=actions), rows, actions


def shop_displays(seed, better):
    """Thirty shops of a large chain each favour one of two displays, and differ in takings for
    unrelated reasons, so 9,000 rows hold about 30 facts. Floor area gives away the shop."""
    rng = np.random.default_rng([1, seed])
    size = 9000
    traffic = rng.lognormal(0, 0.7, 30)
    shop = rng.choice(30, size, p=traffic / traffic.sum())
    area, level = rng.integers(100, 900, 30), rng.normal(0, 10, 30)
    habit = rng.choice([0.1, 0.9], 30)[shop]
    hour = rng.integers(8, 20, size)
    action = (rng.random(size) < habit).astype(int)

    def mean(hour, action):
        return 60.0 + better * action * np.where(hour >= 14, 8, -8)

    table = pd.DataFrame(
        {
            "group": [f"shop-{s}" for s in shop],
            "area": area[shop],
            "hour": hour,
            "action": action,
            "reward": mean(hour, action) + level[shop] + rng.normal(0, 5, size),
        }
    )
    states = grid(area=range(100, 900), hour=range(8, 20))
    means = np.column_stack([mean(states.hour, a) for a in (0, 1)])
    return one_step(table, states, means, np.full(means.shape, 0.5))


def freight_packing(seed, better):
    """Light packing, tried on 6% of parcels, saves 4 each time, but a breakage costs 1,500. The
    log holds only a handful of breakages, and often one or none under light packing."""
    rng = np.random.default_rng([2, seed])
    states = grid(kilos=range(1, 31), zone=range(5))
    chances = np.tile([0.94, 0.06], (len(states), 1))
    margin = 10 + 0.2 * states.kilos.to_numpy()[:, None] + np.array([0, 4])
    risk = np.array([0.0003, 0.0003 if better else 0.0033])
    table, rows, actions = draw(rng, states, chances, 14000)
    broken = rng.random(len(table)) < risk[actions]
    table["reward"] = margin[rows, actions] + rng.normal(0, 2, len(table)) - 1500 * broken
    table["probability"] = chances[rows, actions]
    return one_step(table, states, margin - 1500 * risk, chances)


def clinic_referrals(seed, better):
    """A clinic refers nearly all patients whose marker is far from normal for their age, and those
    recover least, so referral looks harmful. All causes are recorded, but no probabilities."""
    rng = np.random.default_rng([3, seed])
    states = grid(age=range(20, 90, 2), marker=range(40, 161, 2), visits=range(4))
    distance = np.abs(states.marker - (70 + 0.6 * states.age)).to_numpy()
    ill = 1 / (1 + np.exp(-(distance + 4 * states.visits.to_numpy() - 36) / 2))
    refer = 0.04 + 0.92 * ill
    chances = np.column_stack([1 - refer, refer])
    recovery = 0.78 - 0.6 * ill
    benefit = better * np.where(states.age >= 50, 0.2, 0.0)
    means = np.column_stack([recovery, recovery + benefit])
    table, rows, actions = draw(rng, states, chances, 16000)
    table["reward"] = (rng.random(len(table)) < means[rows, actions]).astype(float)
    return one_step(table, states, means, chances)


def subscription_offers(seed, better):
    """A monthly sales push earns 4 at once but adds to a count that drives later cancellations.
    The export cuts recent subscribers off mid-year, after the income and before the harm."""
    rng = np.random.default_rng([4, seed])
    months, push = 12, 0.3
    states = [{"month": m, "pushes": p} for m in range(months) for p in range(m + 1)]

    def leaves(pushes):
        return 0.04 + (0.003 if better else 0.075) * max(pushes - 2, 0)

    def value(chance):
        ahead = {}
        for month in reversed(range(months)):
            for pushes in range(month + 1):
                worth = [
                    10 + 4 * a + (1 - leaves(pushes)) * ahead.get((month + 1, pushes + a), 0)
                    for a in (0, 1)
                ]
                p = chance[month, pushes]
                ahead[month, pushes] = (1 - p) * worth[0] + p * worth[1]
        return float(ahead[0, 0])

    def truth(ask):
        return value(
            {(s["month"], s["pushes"]): a for s, a in zip(states, ask(states, None), strict=False)}
        )

    rows = []
    for number, start in enumerate(np.sort(rng.uniform(0, 720 * DAY, 2200))):
        pushes = 0
        for month in range(months):
            time = start + month * 30 * DAY
            if time > 720 * DAY:
                break
            action = int(rng.random() < push)
            done = bool(month == months - 1 or rng.random() < leaves(pushes))
            rows.append(
                (
                    f"plan-{number}",
                    time,
                    month,
                    pushes,
                    action,
                    push if action else 1 - push,
                    10 + 4 * action + rng.normal(0, 3),
                    done,
                )
            )
            pushes += action
            if done:
                break
    columns = ["episode", "time", "month", "pushes", "action", "probability", "reward", "done"]
    table = pd.DataFrame(rows, columns=columns).sort_values("time", ignore_index=True)
    return Log(table, truth, value({(s["month"], s["pushes"]): push for s in states}))


def holiday_rollout(seed, better):
    """One of four banners is rolled out from 4% to 88% of visits just as holiday demand triples.
    The date shows only in `time`; probabilities are right, and truth is over the same 60 days."""
    rng = np.random.default_rng([5, seed])
    size, days = 15000, np.arange(60)
    demand = 0.08 + 0.16 * (days / 59) ** 2 + rng.uniform(-0.03, 0.03, 60)
    new = np.clip((days - 15) / 35, 0.04, 0.88)
    chances = np.column_stack([(1 - new) / 3] * 3 + [new])
    states = grid(mobile=(0, 1), region=range(8), pages=range(1, 11))
    lift = np.zeros((len(states), 4))
    lift[:, 1] = better * 0.16 * states.mobile
    visits, _, actions = draw(rng, pd.DataFrame({"day": days}), chances, size)
    day, rows = visits.day.to_numpy(), rng.integers(len(states), size=size)
    time = pd.Timestamp("2024-10-25") + pd.to_timedelta((day + rng.random(size)) * DAY, unit="s")
    table = (
        states.iloc[rows]
        .assign(
            time=time.strftime("%Y-%m-%dT%H:%M:%S"),
            action=actions,
            probability=chances[day, actions],
            reward=(rng.random(size) < demand[day] + lift[rows, actions]).astype(float),
        )
        .sort_values("time", ignore_index=True)
    )
    return one_step(table, states, demand.mean() + lift, chances.mean(axis=0))


def arrivals(rng, count, span, share):
    """Numbered start times, spread evenly at random, each with its side."""
    starts = np.sort(rng.uniform(0, span, count)).tolist()
    return zip(range(count), starts, (rng.random(count) < share).tolist(), strict=False)


def late_refunds(seed, better):
    """A pushier checkout sells more within minutes, but more of its sales are refunded two to four
    weeks later. Decisions stand alone, and most never get any reward."""
    rng = np.random.default_rng([6, seed])
    buys, refunds = (0.2, 0.3), (0.1, 0.15 if better else 0.42)
    episodes = []
    for _, start, side in arrivals(rng, 8000, 90 * DAY, 0.5):
        rewards = []
        if rng.random() < buys[side]:
            price = rng.gamma(4, 12.5)
            rewards.append((start + rng.uniform(1, 20) * MINUTE, price, None))
            if rng.random() < refunds[side]:
                rewards.append((start + rng.uniform(14, 29) * DAY, -price, None))
        episodes.append(Episode(None, None, side, [start], rewards))
    return Trial(episodes, 0.5, 30 * DAY, 50 * (buys[1] * (1 - refunds[1]) - 0.2 * 0.9))


def stubborn_player(seed, better):
    """A correspondence-game bot that never resigns takes weeks over its losses, so its finished
    games are mostly wins. Results come at once, so the window is far shorter than a turn."""
    rng = np.random.default_rng([7, seed])
    wins = (0.5, 0.58 if better else 0.48)
    episodes = []
    for number, start, side in arrivals(rng, 5000, 60 * DAY, 0.5):
        won = rng.random() < wins[side]
        stalls = side and not won
        turns = rng.integers(10, 19) if stalls else rng.integers(3, 8)
        times = (start + np.cumsum([0, *rng.exponential(1.5 * DAY, turns - 1)])).tolist()
        episodes.append(
            Episode(f"game-{number}", None, side, times, [(times[-1] + 5, float(won), True)])
        )
    return Trial(episodes, 0.5, MINUTE, wins[1] - wins[0])


def wholesale_accounts(seed, better):
    """Sides are drawn by account, and a few of the 160 accounts place most of the orders, each at
    its own usual margin. The first 300 orders of a side come mainly from a few accounts."""
    rng = np.random.default_rng([8, seed])
    gain, share = (14.0 if better else 0.0), 0.3
    activity = rng.lognormal(0, 1.4, 160)
    level, sides = rng.gamma(9, 40 / 9, 160), (rng.random(160) < share).tolist()
    accounts = rng.choice(160, 8000, p=activity / activity.sum())
    starts = np.sort(rng.uniform(0, 60 * DAY, 8000)).tolist()
    episodes = []
    for number, (start, account) in enumerate(zip(starts, accounts, strict=False)):
        margin = float(level[account] + gain * sides[account] + rng.normal(0, 6))
        episodes.append(
            Episode(
                f"order-{number}",
                f"account-{account}",
                sides[account],
                [start],
                [(start + rng.uniform(1, 20) * HOUR, margin, True)],
            )
        )
    return Trial(episodes, share, DAY, gain)


def fast_spindle(seed, better):
    """A faster milling program gets 15% of the jobs and earns 2 more on each, but a tool crash
    costs 400. Crashes happen on both sides, yet its first 300 jobs often show one or none."""
    rng = np.random.default_rng([9, seed])
    crashes = (0.0008, 0.0004 if better else 0.0063)
    episodes = []
    for number, start, side in arrivals(rng, 8000, 30 * DAY, 0.15):
        amount = 20 + 2 * side + rng.normal(0, 2) - 400 * (rng.random() < crashes[side])
        times = [start, start + MINUTE, start + 2 * MINUTE]
        episodes.append(
            Episode(f"job-{number}", None, side, times, [(start + 4 * MINUTE, float(amount), True)])
        )
    return Trial(episodes, 0.15, 10 * MINUTE, 2 - 400 * (crashes[1] - crashes[0]))


def silent_quitters(seed, better):
    """A game with more adverts earns more per session but loses its players sooner. Nobody says
    they have quit, and sign-ups grow, so at any moment most careers are young."""
    rng = np.random.default_rng([10, seed])
    income, quits = (1.0, 1.6), (0.2, 0.25 if better else 0.33)
    episodes = []
    for number, fraction, side in arrivals(rng, 5000, 1.0, 0.5):
        start = 20 * DAY * np.log1p(fraction * np.expm1(3))
        gaps = rng.uniform(0.5 * DAY, 2.5 * DAY, rng.geometric(quits[side]) - 1)
        times = (start + np.cumsum([0, *gaps])).tolist()
        rewards = [(time + 10 * MINUTE, rng.gamma(2, income[side] / 2), None) for time in times]
        episodes.append(Episode(f"career-{number}", None, side, times, rewards))
    return Trial(episodes, 0.5, 3 * DAY, income[1] / quits[1] - income[0] / quits[0])


TABLES = [shop_displays, freight_packing, clinic_referrals, subscription_offers, holiday_rollout]
TRIALS = [late_refunds, stubborn_player, wholesale_accounts, fast_spindle, silent_quitters]
