"""The verdict on a policy and a rival that have played the same episodes."""

from dataclasses import dataclass
from functools import cached_property

from poise.policy.spaces import Json
from poise.review.evaluation import Score
from poise.stats import Estimate, Verdict, mean_of

_AFTER_THE_CUT = (
    "what comes after the cut could decide it. Raise episode_limit; or, if episodes never end, "
    "give them a length with the wrapper TimeLimit"
)


@dataclass(frozen=True)
class Comparison:
    """The mean of paired differences. It assumes that episodes with other seeds are independent."""

    ours: Score
    theirs: Score

    @cached_property
    def gain(self) -> Estimate:
        gain = mean_of(self.ours.played.returns - self.theirs.played.returns)
        if self._cut_could_turn(gain.verdict):
            return Estimate.unknown(gain.count, _AFTER_THE_CUT)
        return gain

    def figures(self) -> Json:
        return self.ours.figures() | {"rival": self.theirs.figures()} | self.gain.figures()

    def summary(self) -> str:
        conclusion = self.gain.conclusion("policy")
        return f"Policy. {self.ours.summary()}\nRival.  {self.theirs.summary()}\n{conclusion}"

    def _cut_could_turn(self, verdict: Verdict) -> bool:
        """An episode that was cut short might have gone on to any reward that either side saw."""
        can_gain = self.ours.saw_gain or self.theirs.saw_gain
        can_lose = self.ours.saw_loss or self.theirs.saw_loss
        if not (can_gain or can_lose):  # all that they pay may come after the cut
            can_gain = can_lose = True
        ours_cut, theirs_cut = self.ours.played.cut_short, self.theirs.played.cut_short
        may_rise = bool((ours_cut and can_gain) or (theirs_cut and can_lose))
        may_fall = bool((ours_cut and can_lose) or (theirs_cut and can_gain))
        if verdict == Verdict.BETTER:
            return may_fall
        return may_rise if verdict == Verdict.WORSE else may_rise or may_fall
