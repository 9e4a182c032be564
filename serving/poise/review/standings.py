"""`evaluate`: one policy or several, on the same episodes or the same table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from importlib.metadata import entry_points
from os import PathLike
from typing import Any, NamedTuple, Protocol

from poise.environments.stored import setup_for
from poise.errors import EnvError, UsageError, needing_extra
from poise.policy import Policy
from poise.policy.spaces import Json
from poise.review.comparison import Comparison
from poise.review.evaluation import Evaluation, Score
from poise.review.layout import number, span, table
from poise.review.rivals import rival
from poise.stats import Estimate, Verdict


class Finding(Protocol):
    @property
    def gain(self) -> Estimate | None:
        """Over a rival, if there is one."""

    def figures(self) -> Json: ...

    def summary(self) -> str: ...


class Entry(NamedTuple):
    name: str
    policy: Policy


@dataclass(frozen=True)
class Standings:
    entries: list[Entry]
    findings: Sequence[Finding]  # one for each
    caption: str

    def rows(self) -> list[Json]:
        """Each policy's figures, in the order given."""
        return [
            {"policy": name, "version": policy.version} | finding.figures()
            for (name, policy), finding in zip(self.entries, self.findings, strict=True)
        ]

    def figures(self) -> Json:
        rows = self.rows()
        return {"policies": rows} if len(rows) > 1 else rows[0]

    def summary(self) -> str:
        if len(self.findings) == 1:
            return self.findings[0].summary()
        rows = self.rows()
        cells = [_cells(row) for row in rows]
        lines = [self.caption, table(list(cells[0]), [list(each.values()) for each in cells])]
        gains = filter(None, (finding.gain for finding in self.findings))
        doubts = dict.fromkeys(gain.doubt for gain in gains if gain.verdict == Verdict.UNDECIDED)
        lines += [f"Where Poise cannot tell, {doubt}." for doubt in doubts]
        return "\n".join(lines)


def evaluate(
    *policies: str | PathLike[str],
    env: str | None = None,
    episodes: int = 100,
    seed: int = 0,
    against: str | None = None,
    data: Any = None,
    columns: Mapping[str, str] | None = None,
    ignore: Sequence[str] = (),
    reward_window: str | timedelta | None = None,
    onnx_output: str | None = None,
    api_key: str | None = None,
) -> Standings:
    """Score policy files in the first one's environment, or on `data`, as `poise evaluate` does."""
    if not policies or episodes < 1:
        raise UsageError("evaluate needs a policy, and an episode")
    if against == "" or (episodes < 2 and (against or len(policies) > 1)):
        raise UsageError("a comparison needs a rival, and at least 2 episodes")
    if (env or against) if data is not None else (columns or ignore or reward_window):
        raise UsageError(
            "give --data, with the options that say how to read it; or --env and --against"
        )
    entries = [Entry(str(path), Policy.load(path, onnx_output)) for path in policies]

    if data is not None:
        with needing_extra("train", "reading a table"):
            review = entry_points(group="poise.training")["review_table"].load()
        loaded = [entry.policy for entry in entries]
        found = review(loaded, data, columns or {}, ignore, reward_window)
        return Standings(entries, found, "Against the decisions in the table:")

    first = entries[0].policy.metadata
    evaluation = Evaluation(first, setup_for(first, env), range(seed, seed + episodes))
    caption = f"On the same {episodes:,} episodes of {evaluation.setup.recipe.id}, against"
    if not against:
        ours, *others = _scores(entries, evaluation)
        findings: list[Finding] = [ours, *(Comparison(score, ours) for score in others)]
        return Standings(entries, findings, f"{caption} the first:")
    with rival(against, evaluation, api_key, onnx_output) as agent:
        theirs = evaluation.score(agent)
    findings = [Comparison(score, theirs) for score in _scores(entries, evaluation)]
    return Standings(entries, findings, f"{caption} {against}, at {theirs.played.mean:.6g}:")


def _scores(entries: list[Entry], evaluation: Evaluation) -> list[Score]:
    if len(entries) == 1:
        return [_score(entries[0].policy, evaluation)]
    scores = []
    for name, policy in entries:
        try:
            scores.append(_score(policy, evaluation))
        except EnvError as error:
            raise EnvError(f"{name}: {error}") from error
    return scores


def _score(policy: Policy, evaluation: Evaluation) -> Score:
    if problem := evaluation.policy.clash(policy.metadata):
        raise EnvError(f"it cannot play the first one's episodes: {problem}; evaluate each alone")
    own = Evaluation(policy.metadata, evaluation.setup, evaluation.seeds)
    return own.score(lambda: policy.episode().act)


def _cells(row: Json) -> dict[str, str]:
    agreement = row.get("agreement")
    return {
        "Policy": row["policy"],
        "Version": row["version"],
        "Mean return": number(row.get("mean_return")),
        "95% interval": span(row.get("interval")),
        "Cut short": number(row.get("cut_short") or None),
        "Agreement": "" if agreement is None else f"{agreement:.1%}",
        "Difference": number(row.get("difference")),
        "Its 95% interval": span(row.get("difference_interval")),
        "Verdict": row.get("verdict", ""),
    }
