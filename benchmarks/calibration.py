"""How often Poise claims a gain that is not there, how often its intervals hold, and its power."""

import itertools
import tempfile
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
import orjson

import blind_worlds
import worlds
from measure import row
from poise_training import report
from poise_training.improving.step import MIN_EPISODES
from poise_training.outcomes import sequence
from tables import learnt
from worlds import FACTORS, World

START = 1_700_000_000


class Outcome(NamedTuple):
    """Of one table or trial, at any of its looks."""

    can_win: bool
    claims: bool  # "clearly better"
    holds: bool | None  # None, where no interval was printed
    is_kept: bool  # a table's policy gains; a trial's candidate is never taken for broken
    is_false: bool
    is_falsely_promoted: bool = False


def on_table(log, better, **settings):
    result, truth = learnt(log, **settings)
    gain, rounding = truth - log.logged, 1e-9
    holds = None
    if result.difference_interval:
        low, high = result.difference_interval
        holds = low - rounding <= gain <= high + rounding
    claims = result.verdict == "clearly better"
    return Outcome(better, claims, holds, gain > rounding, claims and gain <= rounding)


def lines_of(trial, change_share=False):
    """A trial's log, as (time, line) in order."""
    events = []
    last = max(episode.decisions[0] for episode in trial.episodes)
    for episode in trial.episodes:
        # The sides stay as they were drawn, and Poise must start its count again.
        share = 0.4 if change_share and episode.decisions[0] < last / 4 else trial.share
        about = {"episode": episode.id, "group": episode.group, "state": 0, "action": 0}
        about["version"] = "new" if episode.is_candidate else "old"
        about["side"] = "candidate" if episode.is_candidate else "incumbent"
        about["trial"] = {"candidate": "new", "incumbent": "old", "share": share}
        decisions = [dict(about) for _ in episode.decisions]
        events += zip(episode.decisions, decisions, itertools.repeat(None))
        for time, amount, done in episode.rewards:
            owner = decisions[np.searchsorted(episode.decisions, time, "right") - 1]
            events.append((time, {"reward": float(amount), "done": done, "id": len(events)}, owner))
    events.sort(key=lambda event: event[0])
    numbers = itertools.count(1)
    for time, line, owner in events:
        line["decision"] = owner["decision"] if owner else f"w-{next(numbers)}"
        stamp = datetime.fromtimestamp(START + time, UTC)
        yield time, orjson.dumps(line | {"time": stamp, "policy": "p"}) + b"\n"


def on_trial(trial, looks=5, change_share=False):
    """Through a log, cut off at several times."""
    times, lines = zip(*lines_of(trial, change_share), strict=True)
    last = max(episode.decisions[0] for episode in trial.episodes)
    ends = np.searchsorted(times, [*np.geomspace(last / 16, last, looks - 1), np.inf])
    found = []
    with tempfile.TemporaryDirectory() as folder:
        for start, end in itertools.pairwise([0, *ends]):
            with Path(folder, "decisions.jsonl").open("ab") as file:
                file.writelines(lines[start:end])
            found.append(report(folder, reward_window=timedelta(seconds=trial.window)).standing)
    is_kept = not any(standing.breakage() for standing in found)
    outcome = _outcome([standing.gain for standing in found], trial.gain, is_kept)
    is_promoted = any(
        each.verdict == "clearly better"
        and min(each.candidate_episodes, each.incumbent_episodes) >= MIN_EPISODES
        for each in found
    )
    return outcome._replace(is_falsely_promoted=is_promoted and trial.gain <= 0)


def on_returns(world, seed, better, episodes=4000, looks=30):
    """The statistics alone, which is quick enough for many looks."""
    _, groups, are_candidates, rewards, charged, _, gain = worlds.trial_returns(
        world, seed, better, episodes
    )
    returns = rewards.sum(1) - charged
    counts = np.geomspace(episodes, 20, looks).astype(int)
    sides = [sequence.Sides(returns[:n], groups[:n], are_candidates[:n]) for n in counts]
    is_kept = not any(each.is_plainly_worse() for each in sides)
    return _outcome([each.difference() for each in sides], gain, is_kept)


def _outcome(looks, gain, is_kept):
    intervals = [look.interval for look in looks if look.interval]
    holds = all(low <= gain <= high for low, high in intervals) if intervals else None
    claims = any(look.verdict == "clearly better" for look in looks)
    return Outcome(gain > 0, claims, holds, is_kept, claims and gain <= 0)


def tell(name, outcomes):
    """False claims where nothing can be gained; intervals that held; power; and what was kept."""
    winnable = [each for each in outcomes if each.can_win]
    false = [each for each in outcomes if each.is_false or not each.can_win]
    printed = [each for each in outcomes if each.holds is not None]
    cells = (false, "is_false"), (printed, "holds"), (winnable, "claims"), (winnable, "is_kept")
    first, *rest = (f"{sum(getattr(x, key) for x in some)} of {len(some)}" for some, key in cells)
    promoted = sum(each.is_falsely_promoted for each in outcomes)
    row(name, first + f", {promoted} promoted" * bool(promoted), *rest)


def by_kind(title, job, seeds):
    with ProcessPoolExecutor() as pool:
        outcomes = dict(zip(seeds, pool.map(job, seeds), strict=True))
    tell(f"{title}, all", outcomes.values())
    for factor, levels in FACTORS.items():
        for level in levels:
            own = [x for seed, x in outcomes.items() if getattr(World.drawn(seed), factor) == level]
            tell(f"{title}, {factor}: {level}", own)


def drawn_table(seed):
    """Short runs, as it is the estimate that is on trial."""
    better = seed % 2 == 1
    return on_table(worlds.table(World.drawn(seed), seed, better), better, steps=300)


def drawn_trial(seed):
    world = World.drawn(seed)
    trial = worlds.trial(world, seed, better=seed % 2 == 1)
    return on_trial(trial, change_share=world.probabilities == "changing")


def tables(seeds=range(10_000, 10_300)):
    by_kind("Tables", drawn_table, seeds)


def trials(seeds=range(10_000, 10_300)):
    by_kind("Trials", drawn_trial, seeds)


def every_crossing(seeds=range(10_000, 10_200)):
    """Of the factors that a trial's statistics can see. It names the worst."""
    seen = FACTORS | {
        "length": (1, 5),
        "arrival": ("on time",),
        "probabilities": ("given", "absent"),
    }
    kinds = list(itertools.starmap(World, itertools.product(*seen.values())))
    with ProcessPoolExecutor() as pool:
        found = dict(zip(kinds, pool.map(_crossing, kinds, itertools.repeat(seeds)), strict=True))
    tell(f"All {len(kinds)} crossings", list(itertools.chain(*found.values())))
    for words, count in (
        ("most false claims", lambda each: each.is_false),
        ("most intervals that missed", lambda each: each.holds is False),
        ("least power", lambda each: each.can_win and not each.claims),
    ):
        worst = max(kinds, key=lambda kind: sum(map(count, found[kind])))
        tell(f"The {words}: {', '.join(map(str, worst))}", found[worst])


def _crossing(world, seeds):
    episodes = 60_000 // world.length if world.rewards == "rare and heavy" else 4000
    return [on_returns(world, seed, seed % 2 == 1, episodes, looks=20) for seed in seeds]


def blind(seeds=range(10_000, 10_020)):
    with ProcessPoolExecutor() as pool:
        for world in (*blind_worlds.TRIALS, *blind_worlds.TABLES):
            tell(world.__name__, list(pool.map(_blind, itertools.repeat(world), seeds)))


def _blind(world, seed):
    better = seed % 2 == 1
    if world in blind_worlds.TRIALS:
        return on_trial(world(seed, better), looks=8)
    return on_table(world(seed, better), better, steps=1000)
