"""Intervals, and the verdicts that rest on them."""

import math

import numpy as np
import pytest

from poise.environments.episodes import Played
from poise.review.comparison import Comparison
from poise.review.confidence import interval, margin
from poise.review.evaluation import Score


def compared(ours, theirs, cut_short=0):
    def score(returns):
        return Score(Played(np.array(returns, float), 9, cut_short), True, False)

    return Comparison(score(ours), score(theirs))


@pytest.mark.parametrize(
    ("count", "t"),
    [(2, 12.706), (3, 4.303), (4, 3.182), (5, 2.776), (6, 2.571), (11, 2.228), (121, 1.980)],
)
def test_the_margin_is_that_of_students_table(count, t):
    values = np.zeros(count)
    values[0] = 2 * count  # the standard error is then 2
    assert margin(values) == pytest.approx(2 * t, rel=0.003)


def test_an_interval_needs_two_values():
    assert interval(np.array([1.0, 5.0])) == pytest.approx([3 - 25.412, 3 + 25.412])
    assert interval(np.ones(1)) is None and margin(np.ones(1)) == math.inf


@pytest.mark.parametrize(
    ("ours", "theirs", "verdict"),
    [
        ([0.5, 90.5], [0, 90], "clearly better"),  # episodes are paired, so their luck cancels
        ([0, 90], [0.5, 90.5], "clearly worse"),
        ([1, 3], [0, 0], "not clearly different"),
        ([0, 0], [1, 3], "not clearly different"),
        ([9], [0], "not clearly different"),
    ],
)
def test_a_verdict_needs_the_whole_interval(ours, theirs, verdict):
    assert compared(ours, theirs).verdict == verdict


def test_the_difference_is_told_only_where_it_is_known():
    known, unknown = (compared([3, 5], [2, 2], cut_short) for cut_short in (0, 1))
    assert known.figures()["difference"] == 2
    assert known.figures()["difference_interval"] == pytest.approx([-10.706, 14.706])
    assert "2 (95% interval -10.706 to 14.706). The policy is not clearly" in known.summary()
    assert unknown.figures()["difference_interval"] is None
    assert "cannot tell" in unknown.summary() and "Difference" not in unknown.summary()
