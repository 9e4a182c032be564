"""Intervals, and the verdicts that rest on them."""

import math

import numpy as np
import pytest
from scipy import stats

from poise.environments.episodes import Played
from poise.review.comparison import Comparison
from poise.review.evaluation import Score
from poise.stats import margin, mean_of

DRAWS = {
    "normal": (lambda rng, count: rng.normal(size=count), 0),
    "clicks": (lambda rng, count: 1.0 * (rng.random(count) < 0.1), 0.1),
    "purchases": (lambda rng, n: (rng.random(n) < 0.03) * rng.lognormal(-0.5, size=n), 0.03),
}


def compared(ours, theirs, cut_short=0):
    def score(returns):
        return Score(Played(np.array(returns, float), 9, cut_short), True, False)

    return Comparison(score(ours), score(theirs))


@pytest.mark.parametrize(
    ("count", "excess"), [(2, 0.001), (3, 0.001), (6, 0.015), (11, 0.003), (121, 0.0001)]
)
def test_the_margin_is_just_over_students(count, excess):
    values = np.zeros(count)
    values[0] = count  # the standard error is then 1
    assert 0.9999 <= margin(values) / stats.t.ppf(0.975, count - 1) <= 1 + excess


def test_for_clicks_it_is_wilsons_interval():
    clicks = 1.0 * (np.arange(4000) < 400)
    wilson = stats.binomtest(400, 4000).proportion_ci(method="wilson")
    assert mean_of(clicks).interval[1] == pytest.approx(wilson.high, abs=2e-5)


@pytest.mark.parametrize("count", [5, 100])
@pytest.mark.parametrize("kind", DRAWS)
def test_what_is_called_95_percent_holds(kind, count):
    rng, (draw, truth) = np.random.default_rng(0), DRAWS[kind]
    intervals = [mean_of(draw(rng, count)).interval for _ in range(400)]
    assert np.mean([low <= truth <= high for low, high in filter(None, intervals)]) > 0.92


def test_copies_within_a_group_are_no_more_evidence():
    values = np.random.default_rng(0).normal(size=30)
    copied = mean_of(values.repeat(9), np.arange(30).repeat(9))
    assert copied.interval == pytest.approx(mean_of(values).interval) and copied.count == 270


def test_one_value_or_equal_ones_give_no_interval():
    assert mean_of(np.ones(1)).interval is None and margin(np.ones(1)) == math.inf
    assert str(mean_of(np.full(5, 0.1))) == "0.1 (they were all the same)"


@pytest.mark.parametrize(
    ("ours", "theirs", "verdict"),
    [
        ([1, 91.1, 1] * 3, [0, 90, 0.1] * 3, "clearly better"),  # the pairs' luck cancels
        ([0, 90, 0.1] * 3, [1, 91.1, 1] * 3, "clearly worse"),
        ([1, 3], [0, 0], "not clearly different"),
        ([0, 0], [1, 3], "not clearly different"),
        ([1, 3], [1, 3], "not clearly different"),
        ([1] * 2, [0] * 2, "cannot tell"),
        ([1] * 3, [0] * 3, "clearly better"),
    ],
)
def test_a_verdict_needs_the_whole_interval(ours, theirs, verdict):
    assert compared(ours, theirs).gain.verdict == verdict


def test_the_difference_is_told_only_where_it_is_known():
    known, unknown = (compared([3, 5], [2, 2], cut_short) for cut_short in (0, 1))
    low, high = known.figures()["difference_interval"]
    assert known.figures()["difference"] == 2 == pytest.approx((low + high) / 2)
    assert f"2 (95% interval {low:.6g} to {high:.6g}). The policy is not clearly" in known.summary()
    assert unknown.figures()["difference_interval"] is None
    assert "cannot tell" in unknown.summary() and "Difference" not in unknown.summary()
