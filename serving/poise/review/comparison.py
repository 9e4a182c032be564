"""The verdict on a policy and a rival that have played the same episodes."""

from dataclasses import dataclass
from enum import StrEnum

from poise.policy.spaces import Array, Json
from poise.review.confidence import in_words, interval
from poise.review.evaluation import Score

AFTER_THE_CUT = (
    "what comes after the cut could decide it. Raise episode_limit; or, if episodes never end, "
    "give them a length with the wrapper TimeLimit."
)


class Verdict(StrEnum):
    BETTER = "clearly better"
    WORSE = "clearly worse"
    ALIKE = "not clearly different"
    UNDECIDED = "cannot tell"


@dataclass(frozen=True)
class Comparison:
    ours: Score
    theirs: Score

    @property
    def differences(self) -> Array:
        differences: Array = self.ours.played.returns - self.theirs.played.returns
        return differences

    @property
    def verdict(self) -> Verdict:
        """An episode that was cut short might have gone on to any reward that either side saw."""
        can_gain = self.ours.saw_gain or self.theirs.saw_gain
        can_lose = self.ours.saw_loss or self.theirs.saw_loss
        if not (can_gain or can_lose):  # all that they pay may come after the cut
            can_gain = can_lose = True
        ours_cut, theirs_cut = self.ours.played.cut_short, self.theirs.played.cut_short
        may_rise = (ours_cut and can_gain) or (theirs_cut and can_lose)
        may_fall = (ours_cut and can_lose) or (theirs_cut and can_gain)

        low, high = interval(self.differences) or (0, 0)
        if low > 0 and not may_fall:
            return Verdict.BETTER
        if high < 0 and not may_rise:
            return Verdict.WORSE
        return Verdict.UNDECIDED if may_rise or may_fall else Verdict.ALIKE

    def figures(self) -> Json:
        is_known = self.verdict != Verdict.UNDECIDED
        return self.ours.figures() | {
            "rival": self.theirs.figures(),
            "difference": float(self.differences.mean()) if is_known else None,
            "difference_interval": interval(self.differences) if is_known else None,
            "verdict": self.verdict,
        }

    def summary(self) -> str:
        difference = in_words(self.differences.mean(), interval(self.differences))
        conclusion = f"Difference: {difference}. The policy is {self.verdict}."
        if self.verdict == Verdict.UNDECIDED:
            conclusion = f"Poise cannot tell which is better: {AFTER_THE_CUT}"
        return f"Policy. {self.ours.summary()}\nRival.  {self.theirs.summary()}\n{conclusion}"
