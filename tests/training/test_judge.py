"""When a run stops, what it exports, and what it says."""

import math
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import quirks
import toys
from poise.environments.episodes import Played
from poise.errors import UsageError
from poise_training import Result, train
from poise_training.agent.learner import Learner
from poise_training.run import checkpoint
from poise_training.run.history import History
from poise_training.run.judge import Candidate, Judge, Report
from poise_training.run.result import Baseline
from poise_training.settings import Settings
from poise_training.simulator.scorer import Scorer
from poise_training.simulator.start import simulator_for
from runs import QUICK, replayed, run


def played(*returns):
    return Played(np.array(returns, float), len(returns), 0)


class Script:
    """Scoring in which "weights" are a table of what they score for each purpose."""

    def select(self, values, budget):
        self.budget = budget
        return played(*values["select"])

    def play_off(self, values, horizon):
        return played(*values["play_off"])

    def confirm(self, values, steps, goal):
        self.asked = steps, goal
        return values["confirm"] and played(*values["confirm"])

    def report(self, values):
        return Report(played(*values.get("report", [0, 0])), None)


def judge_with(**settings):
    return Judge(Script(), lambda weights: weights, Settings(**settings))


@pytest.mark.parametrize(
    ("select", "confirm", "stops"),
    [
        ([10], [10, 10, 10], True),
        ([9.9], [20, 20, 20], False),
        ([10], None, False),
        ([10], [10.9, 11.4, 11.9], False),  # clearly above 10 for one look, but not for many
        ([10], [11.5, 12, 12.5], True),
    ],
)
def test_a_goal_stops_a_run_only_once_new_episodes_clearly_reach_it(select, confirm, stops):
    judge = judge_with(goal=10)
    judge.evaluate({"select": select, "confirm": confirm}, 100)
    assert judge.goal_met == stops


@pytest.mark.parametrize(("report", "met"), [([11, 11.1], True), ([9, 13], False), ([9, 9], False)])
def test_at_the_end_of_the_budget_the_report_must_clearly_reach_the_goal(report, met):
    assert judge_with(goal=10).conclude(Candidate({"report": report}, 9)).goal_met == met


def test_a_streak_that_stopped_the_run_stands():
    judge, seen = judge_with(goal=0, goal_streak=2), []
    for total in (1, 0, 1, 1, -1):  # the last two end in the same round
        judge.note_episode(total)
        seen.append(judge.goal_met)
    assert seen == [False, False, False, True, True]
    assert judge.conclude(Candidate({"report": [-5, -5]}, 9)).goal_met


@pytest.mark.parametrize(
    ("finalist", "incumbent", "winner"),
    [
        ([6, 6, 6], [0, 0, 0], 100),
        ([9, 1, 9], [0, 0, 0], 200),  # ahead, but not clearly
        ([0, 0, 0], [9, 1, 9], 0),  # the starting weights need not be clearly ahead
        ([0, 0, 0], [5, 5, 5.5], 0),
        ([7, 7, 7], [6, 6, 6], 100),
        ([5, 5, 5], [5, 5, 5], 200),
    ],
)
def test_the_play_off(finalist, incumbent, winner):
    judge = judge_with()
    judge.admit_incumbent({"select": [0], "play_off": incumbent})
    judge.evaluate({"select": [99], "play_off": finalist}, 100)
    assert judge.conclude(Candidate({"play_off": [5, 5, 5]}, 200)).winner.steps == winner


def test_a_policy_that_never_fails_is_not_cut_sooner_than_its_rival_ends():
    class Survival(Script):
        def play_off(self, values, horizon=None):
            if values["lasts"]:
                return Played(np.full(3, values["lasts"]), 0, 0, limit=2 * values["lasts"])
            return Played(np.full(3, horizon or 1000), 0, 3, limit=horizon or 1000)

    judge = Judge(Survival(), lambda weights: weights, Settings())
    judge.evaluate({"select": [0], "lasts": 3000}, 100)
    assert judge.conclude(Candidate({"lasts": None}, 200)).winner.steps == 200


def test_the_best_evaluations_are_the_finalists():
    judge = judge_with()
    for steps, mean in enumerate([5, 1, 9, 7, 3]):
        judge.evaluate({"select": [mean]}, steps)
    assert [finalist.steps for finalist in judge.finalists] == [2, 3, 0]
    assert judge.best_so_far(Candidate({}, 9)).steps == 2


@pytest.mark.parametrize(
    ("settings", "spent", "budget", "due"),
    [({}, 2, 2, 120), ({}, 15, 2, 175), ({"goal": 1}, 2, 2, 122), ({"eval_every": 10}, 15, 1, 110)],
)
def test_costly_evaluations_come_less_often(settings, spent, budget, due):
    judge = judge_with(steps=400, **settings)
    assert judge.due == 10 * budget
    assert judge.evaluate({"select": [2] * spent, "confirm": [0] * 9}, 100) == 2
    assert (judge.scoring.budget, judge.due) == (budget, due)


def test_weights_that_met_the_goal_are_exported_whatever_the_others_scored():
    judge, latest = judge_with(goal=10), Candidate({"select": [10], "confirm": [10, 10]}, 200)
    judge.evaluate({"select": [99], "confirm": None}, 100)
    judge.evaluate(latest.weights, 200)
    assert judge.scoring.asked == (200, 10)
    winner, _, goal_met = judge.conclude(latest)
    assert judge.best_so_far(latest) == winner == latest and goal_met
    judge.reopen()
    assert judge.best_so_far(latest).steps == 100


def test_a_streak_vouches_for_no_weights_and_starts_again_with_a_new_goal():
    judge = judge_with(goal=0, goal_streak=2)
    judge.evaluate({"select": [9], "play_off": [9, 9]}, 100)
    for _ in range(2):
        assert not judge.goal_met
        judge.note_episode(1)
    assert judge.conclude(Candidate({"play_off": [5, 5]}, 200)).winner.steps == 100
    judge.reopen()
    for _ in range(2):
        assert not judge.conclude(Candidate({"report": [9, 9]}, 100)).goal_met
        judge.note_episode(1)
    assert judge.goal_met


def test_a_play_off_pairs_the_episodes_that_both_played():
    judge = judge_with()
    judge.evaluate({"select": [1], "play_off": [0.5, 9.5], "report": [3, 3]}, 100)
    judge.evaluate({"select": [7], "play_off": [0, 9, 99, 99]}, 150)
    winner, report, goal_met = judge.conclude(Candidate({"play_off": [0, 9, 99]}, 200))
    assert (winner.steps, report.played.mean, goal_met) == (100, 3, None)
    assert winner.selection_mean == 7  # what a resumed run must beat


@pytest.mark.parametrize(("start", "best"), [(9, 0), (1, 100)])
def test_a_restored_judge_knows_the_finalists_and_the_starting_weights(start, best):
    old, new = judge_with(), judge_with()
    old.admit_incumbent({"select": [start]})
    old.evaluate({"select": [5]}, 100)
    new.set_state(old.get_state())
    assert (new.best_so_far(Candidate({}, 200)).steps, new.due) == (best, old.due)


@pytest.mark.parametrize(("total", "met"), [(0.7 + 0.1, True), (0.7999, False)])
def test_only_rounding_is_forgiven_at_the_goal(total, met):
    assert judge_with(goal=0.8).conclude(Candidate({"report": [total] * 2}, 9)).goal_met == met


def test_without_goal_streak_no_training_episode_meets_a_goal():
    judge = judge_with(goal=0)
    judge.note_episode(1)
    assert not judge.goal_met


def test_each_purpose_has_episodes_of_its_own():
    settings = Settings(steps=200, final_episodes=20, eval_episodes=20)
    scorer = Scorer(simulator_for(quirks.Lottery, settings), settings)

    def values(states):
        return np.zeros((len(states), 2))

    scores = [
        scorer.select(values, 0),
        scorer.play_off(values),
        scorer.confirm(values, 100, goal=0),
        scorer.confirm(values, 200, goal=0),
        scorer.report(values).played,
    ]
    returns = np.concatenate([score.returns for score in scores])
    assert len(set(returns)) == len(returns) > 80
    assert np.array_equal(scorer.select(values, 0).returns, scores[0].returns)
    scorer.settings = settings.but(seed=1)
    assert not set(scorer.select(values, 0).returns) & set(returns)


def test_the_reported_score_is_not_the_luck_that_met_the_goal(tmp_path):
    settings = QUICK | {"steps": 200, "hidden": [4], "goal": 0.05, "final_episodes": 100}
    results = [train(quirks.Lottery, tmp_path / str(i), seed=i, **settings) for i in range(20)]
    assert sum(result.goal_met for result in results) <= 2
    assert sum(result.interval[0] < 0 < result.interval[1] for result in results) >= 17


@pytest.mark.parametrize(("env", "best_reward"), [("CartPole-v1", 1), ("MountainCar-v0", -1)])
def test_best_reward_changes_no_figure(tmp_path, env, best_reward):
    def evaluations(name, **settings):
        seen = []
        small = {"steps": 2000, "eval_every": 1000, "goal": 30 * best_reward, "eval_episodes": 8}
        result = train(env, tmp_path / name, callback=seen.append, **QUICK | small | settings)
        return [now.evaluation for now in seen], result.mean_return, result.goal_met

    assert evaluations("with", best_reward=best_reward) == evaluations("without", best_reward=None)


def test_confirming_ends_once_the_goal_is_out_of_reach():
    settings = Settings(confirm_episodes=50, final_episodes=9, best_reward=1)
    scorer = Scorer(simulator_for(None, settings), settings)

    def push_left(states):
        return np.zeros((len(states), 2))

    assert scorer.confirm(push_left, 0, goal=499) is None
    assert len(scorer.confirm(push_left, 0, goal=5).returns) == 50


def test_checkpoints_cut_no_episode(tmp_path):
    settings = {"steps": 8000, "envs": 2, "checkpoint_every": 500, "final_episodes": 2}
    result = train(quirks.Tightrope, tmp_path, **QUICK | settings)
    lengths = np.loadtxt(tmp_path / "episodes.csv", delimiter=",", skiprows=1)[:, 3]
    assert (result.mean_return, result.cut_short, lengths.max()) == (1600, 0, 1600)


@pytest.mark.parametrize("length", [1500, math.inf])
def test_scoring_takes_a_bounded_share_however_long_a_good_policy_lasts(tmp_path, length):
    quirks.Tightrope.steps = 0
    settings = {"steps": 20_000, "final_episodes": None, "update_every": 100}
    maker = partial(quirks.Tightrope, length=length, slips=1)
    result = train(maker, tmp_path, **QUICK | settings)
    assert result.mean_return > 700 and result.random_return < 2
    assert quirks.Tightrope.steps < 6 * 20_000


def test_the_starting_weights_compete(tmp_path, monkeypatch):
    train(toys.Cue, tmp_path / "old", **QUICK)
    update = Learner.update

    def unlearn(self, batch, rate):
        return update(self, batch._replace(returns=-batch.returns), 0.1)

    monkeypatch.setattr(Learner, "update", unlearn)
    seen = []
    settings = {"start_from": tmp_path / "old", "eval_every": 500, "callback": seen.append}
    result = train(toys.Cue, tmp_path / "new", **QUICK | settings)
    assert max(now.evaluation or 0 for now in seen) < 3
    assert result.mean_return == replayed(result, toys.Cue) == 4


@pytest.mark.parametrize(("given", "kept"), [(None, 8), (2, 2)])
def test_from_does_not_hurry_over_a_few_new_steps(tmp_path, given, kept):
    old, new = tmp_path / "old", tmp_path / "new"
    train(toys.Cue, old, **QUICK | {"steps": 40, "update_every": given})
    train(toys.Cue, new, start_from=old, progress=False)
    assert checkpoint.load(new).run.settings.update_every == kept


def test_from_applies_a_new_reward_scale_and_refuses_what_it_cannot_apply(tmp_path):
    train(toys.Cue, tmp_path / "old", **QUICK)
    starting = {"start_from": tmp_path / "old", "steps": 40, "progress": False}
    train(toys.Cue, tmp_path / "new", reward_scale=1, **starting)
    old, new = (checkpoint.load(tmp_path / name).policy.candidate for name in ("old", "new"))
    assert new.weights["layers.3.unit"] == old.weights["layers.3.unit"] / 2
    with pytest.raises(UsageError, match="need normalize = True"):
        train(toys.Cue, tmp_path / "other", normalize=False, **starting)


def test_training_and_evaluate_cut_at_the_same_episode_limit(tmp_path):
    result = train(out=tmp_path, seed=1, episode_limit=30, steps=6000, progress=False)
    assert (result.mean_return, result.cut_short) == (30, result.episodes)
    assert "Mean return over 100 episodes: 30 " in run("evaluate", tmp_path).stdout


@pytest.mark.parametrize(
    ("figures", "words", "not_words"),
    [
        ({"goal": 5, "goal_met": True}, "goal of 5 was met", "rising"),
        ({"goal": 5.5, "goal_met": False}, "NOT clearly met", "MISSED"),
        ({"goal": 7, "goal_met": False}, "MISSED", "was met"),
        ({"beats_random": False, "cause": "noise", "advice": "Try this."}, "Try this.", "rising"),
        ({"still_rising": True}, "still rising; more --steps", "NOT"),
    ],
)
def test_the_words_fit(figures, words, not_words):
    usual = {"goal": None, "goal_met": None, "mean_return": 5, "interval": [4, 6]}
    result = Result(Path(), "", 9, 9, 1.0, 0, **usual | {"beats_random": True} | figures)
    assert words in result.summary() and not_words not in result.summary()


@pytest.mark.parametrize(
    ("returns", "rising"),
    [([1, 2, 3, 4], True), ([1, 2, 9, 9], False), ([5, 6, 6, 5], False), ([1, 2, 3], None)],
)
def test_whether_the_return_still_rises(returns, rising):
    history = History()
    for steps, mean in enumerate(returns):
        history.evaluations.append(steps, mean)
    assert history.still_rising(gain=5) == rising


@pytest.mark.parametrize(
    ("ours", "random", "beats"),
    [
        ([-13] * 4, [-500, -90_000, -3000, -20_000], True),
        ([1, 3, 1, 3], [0, 2, 0, 2], False),
        ([0.1] * 7, [0.1] * 4, False),
        ([1, 3] * 50, [0, 2] * 50, True),
    ],
)
def test_whether_random_play_is_beaten(ours, random, beats):
    assert Baseline.of(played(*random)).is_beaten_by(played(*ours)) == beats
