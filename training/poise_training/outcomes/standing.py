"""How a trial stands."""

from datetime import UTC, datetime

import numpy as np

from poise.policy.spaces import Json
from poise.stats import Estimate, Verdict
from poise_training.durations import in_words
from poise_training.outcomes import late
from poise_training.outcomes.log import Episodes, Log, Trial
from poise_training.outcomes.sequence import Sides

_FEW = 3  # returns
_LOOKS = 40  # in a plot


def name_of(version: str | None) -> str:
    return "your rule" if version is None else version


class Standing:
    """An episode counts once its window has closed, and those of all that began before it."""

    def __init__(self, trial: Trial, log: Log, after: float = 0) -> None:
        self.trial = trial
        self.begun = log.episodes_in_trial(trial, after)
        self.counted = self.begun.counted()
        self.sides = _sides(self.counted)
        self.candidate_episodes = int(self.counted.are_candidates.sum())
        self.incumbent_episodes = len(self.counted.starts) - self.candidate_episodes
        self.gain = self._unless_late(self.sides.difference(), log)
        self.episodes_needed = self.sides.episodes_needed(self.gain)
        self._outlook = self._outlier(log) or self._needs()
        self._wait = self._waiting(log)

    @property
    def verdict(self) -> Verdict:
        return self.gain.verdict

    def breakage(self) -> str | None:
        """What shows the candidate to be plainly worse, before the windows close.

        Those that ended soonest may mislead, and so may returns so far; so both must show it.
        """
        begun = self.begun
        has_ended = begun.are_done | (begun.ages >= 0) | (begun.totals == 0)
        ripe, so_far = _sides(begun.only(begun.are_ripe & has_ended)), _sides(begun)
        if not ripe.is_plainly_worse() or so_far.ours.mean >= so_far.theirs.mean:
            return None
        return _broken(self.trial, ripe, "episodes")

    def looks(self) -> list[Estimate]:
        """The difference, as more and more episodes counted."""
        counts = np.unique(np.linspace(0, len(self.counted.starts), _LOOKS + 1).astype(int))
        return [_sides(self.counted.only(slice(count))).difference() for count in counts]

    def figures(self) -> Json:
        units = len(self.sides.ours.totals) + len(self.sides.theirs.totals)
        counts = {
            "candidate_episodes": self.candidate_episodes,
            "incumbent_episodes": self.incumbent_episodes,
            "waiting_episodes": len(self.begun.starts) - self.gain.count,
            "reused_ids": self.gain.count - units,
        }
        needed = {"episodes_needed": self.episodes_needed}
        return {"trial": self.trial._asdict() | counts} | self.gain.figures() | needed

    def finding(self) -> str:
        sides = (
            f"{self.trial.candidate} has {self.candidate_episodes:,} episodes that count, "
            f"against {self.incumbent_episodes:,} of {name_of(self.trial.incumbent)}."
        )
        finding = f"{sides} {self.gain.conclusion('candidate')}"
        if self.verdict != Verdict.BETTER:
            return finding
        rarity = max(1, len(self.sides.ours.totals) // 3)  # by the rule of three
        return f"{finding} A loss that comes less than once in {rarity:,} could have gone unseen."

    def summary(self, outlook: str | None = None) -> str:
        return " ".join(filter(None, [self.finding(), outlook or self._outlook, self._wait]))

    def _unless_late(self, gain: Estimate, log: Log) -> Estimate:
        if gain.verdict not in (Verdict.BETTER, Verdict.WORSE):
            return gain
        rewards = log.late_rewards()
        if not len(rewards.starts):
            return gain
        assert gain.interval
        reach = late.reach(rewards, self.counted, len(log.episodes().starts))
        if reach < min(map(abs, gain.interval)):
            return gain
        longest = in_words(log.window + rewards.delays.max())
        return Estimate.unknown(
            gain.count,
            f"{len(rewards.starts):,} rewards came after the window, and more like them could turn "
            f"the verdict; they took up to {longest}, so raise --reward-window",
        )

    def _waiting(self, log: Log) -> str | None:
        waiting = self.begun.waiting()
        words = wait_for(waiting, log)
        if np.count_nonzero(waiting.ages >= 0) > max(self.gain.count, len(waiting.ages) / 2):
            decision = log.decision_in(int(waiting.starts[0]))  # it holds most of the evidence up
            return f"{words} That episode has the decision {decision}."
        return words

    def _needs(self) -> str | None:
        if self.verdict != Verdict.ALIKE:
            return None
        if self.episodes_needed is None:
            return "No end is in sight."
        return f"That needs about {self.episodes_needed:,} more episodes in all."

    def _outlier(self, log: Log) -> str | None:
        if self.verdict != Verdict.ALIKE:
            return None
        totals = self.counted.totals
        squares = np.square(totals - np.median(totals))
        place = squares.argmax()
        if np.sort(squares)[-_FEW:].sum() < 0.9 * squares.sum() or len(totals) < 10 * _FEW:
            return None
        decision = log.decision_in(int(self.counted.starts[place]))
        return (
            f"A return of {totals[place]:.6g} outweighs nearly all others. If the reward of the "
            f"decision {decision} is a mistake, `poise forget --decision` erases it."
        )


def endless_breakage(trial: Trial, log: Log, length: float) -> str | None:
    """The same, decision by decision, where episodes go on beyond that length and never end."""
    sides = Sides(*log.endless_steps(trial, length))
    return _broken(trial, sides, "decisions") if sides.is_plainly_worse() else None


def _broken(trial: Trial, sides: Sides, what: str) -> str:
    return (
        f"{trial.candidate} looks broken: its {what} have earned {sides.ours.mean:.6g} so far, "
        f"against {sides.theirs.mean:.6g} of {name_of(trial.incumbent)}."
    )


def wait_for(waiting: Episodes, log: Log) -> str | None:
    """In words: until when the first of them waits, and what would end that sooner."""
    count = len(waiting.starts)
    if not count:
        return None
    window = in_words(log.window)
    if log.span is not None and log.span < log.window:
        return (
            f"The log holds only {in_words(log.span)}, so no window of {window} can close; "
            "raise --decision-log-bytes, or shorten --reward-window."
        )
    until = f"{datetime.fromtimestamp(log.now - waiting.ages[0], UTC):%F %T} UTC"
    if waiting.are_done[0] or waiting.are_alone[0]:
        return (
            f"{count:,} more may still get rewards, the first of them until {until}. "
            f"If rewards never take {window}, give a shorter --reward-window."
        )
    return (
        f"{count:,} more wait for an episode that is under way: until it has a reward with "
        f'"done": true, or until {until} if it stays silent (--reward-window is {window}).'
    )


def _sides(episodes: Episodes) -> Sides:
    return Sides(episodes.totals, episodes.units, episodes.are_candidates)
