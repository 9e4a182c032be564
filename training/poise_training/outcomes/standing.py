"""How a trial stands."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from poise.policy.spaces import Json
from poise.review.comparison import Verdict
from poise.review.confidence import in_words
from poise_training.outcomes import sequence
from poise_training.outcomes.log import Log, Returns, Trial

_NEGLIGIBLE_OF_MEAN = 0.01
_NEGLIGIBLE_OF_SPREAD = 0.03

END_THEM = 'End each with a reward that has "done": true, and send 0 where nothing came.'


def name_of(version: str | None) -> str:
    return "your rule" if version is None else version


@dataclass(frozen=True)
class Standing:
    trial: Trial
    returns: Returns
    reused_ids: int

    @classmethod
    def of(cls, trial: Trial, log: Log) -> "Standing":
        return cls(trial, log.returns_in_trial(trial), log.reused_ids(trial))

    @cached_property
    def differences(self) -> sequence.Sequence:
        return sequence.of_difference(self.returns.totals, self.returns.are_candidates)

    @cached_property
    def look(self) -> sequence.Look | None:
        return self.differences.narrowest()

    @property
    def verdict(self) -> Verdict:
        if self.look is None:
            return Verdict.UNDECIDED
        if self.look.low > 0:
            return Verdict.BETTER
        return Verdict.WORSE if self.look.high < 0 else Verdict.ALIKE

    @property
    def episodes_needed(self) -> int | None:
        """On both sides together. None, where it has no end in sight."""
        if self.look:
            return self.look.episodes_needed()
        shares = (self.trial.share, 1 - self.trial.share)
        if not all(shares) or self._has_many_unknown:
            return None
        lacking = (sequence.FEWEST - count for count in self._whole_by_side)
        return round(max(count / share for count, share in zip(lacking, shares, strict=True)))

    @property
    def is_negligible(self) -> bool:
        """Whether all that the candidate may still gain is too little to ever show."""
        if self.look is None:
            return False
        mean = np.nanmean(self.returns.totals)
        # Where rewards are rare, the standard deviation is many times all that there is to earn.
        spread = np.nanmean(np.abs(self.returns.totals - mean))
        little = max(_NEGLIGIBLE_OF_MEAN * abs(mean), _NEGLIGIBLE_OF_SPREAD * spread)
        # Returns that have never varied may still hide a rare difference.
        return bool(self.look.high < little and self.look.size >= 1 / _NEGLIGIBLE_OF_MEAN)

    def figures(self) -> Json:
        look = self.look
        candidates, incumbents = self._whole_by_side
        counts = {"candidate_episodes": candidates, "incumbent_episodes": incumbents}
        counts["reused_ids"] = self.reused_ids
        return {
            "trial": self.trial._asdict() | counts,
            "difference": look and look.mean,
            "difference_interval": look and [look.low, look.high],
            "verdict": self.verdict,
            "episodes_needed": self.episodes_needed,
        }

    def summary(self) -> str:
        candidates, incumbents = self._whole_by_side
        sides = (
            f"{self.trial.candidate} has {candidates:,} whole episodes, "
            f"against {incumbents:,} of {name_of(self.trial.incumbent)}."
        )
        if self.reused_ids:
            sides += f" {self.reused_ids:,} more do not count: give each episode an id of its own."
        return f"{sides} {self._finding()}{self._outlook()}"

    def _finding(self) -> str:
        if self.look:
            difference = in_words(self.look.mean, [self.look.low, self.look.high])
            return f"Difference: {difference}. The candidate is {self.verdict}."
        if self._has_many_unknown:
            why = "too many episodes are unfinished or lack lines"
            return f"Poise cannot tell while {why}. {END_THEM}"
        return f"Poise cannot tell before each side has {sequence.FEWEST}."

    def _outlook(self) -> str:
        if self.episodes_needed:
            return f" That needs about {self.episodes_needed:,} more episodes in all."
        return " No end is in sight." if self.verdict == Verdict.ALIKE else ""

    @property
    def _whole_by_side(self) -> tuple[int, int]:
        are_whole = ~np.isnan(self.returns.totals)
        candidates = int((are_whole & self.returns.are_candidates).sum())
        return candidates, int(are_whole.sum()) - candidates

    @property
    def _has_many_unknown(self) -> bool:
        """Enough have begun for an interval, so only that can be why there is none."""
        candidates = int(self.returns.are_candidates.sum())
        fewest = min(candidates, len(self.returns.totals) - candidates)
        likely_whole = fewest * (1 - sequence.MOST_UNKNOWN)
        return max(likely_whole, min(self._whole_by_side)) >= sequence.FEWEST
