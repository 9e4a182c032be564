"""The loop's schedule: when it learns, at what rate, and when it evaluates."""

import math
from unittest.mock import create_autospec

import pytest

from poise.errors import PoiseError
from poise_training.agent.learner import Learner
from poise_training.replay import Replay, Uniform
from poise_training.run.history import Episode, Progress
from poise_training.run.judge import Judge
from poise_training.run.loop import Trainer
from poise_training.settings import Settings


class Treadmill:
    """Experience in which each round is an episode of 10 steps, whose return is the step count."""

    epsilon = 0.25

    def __init__(self, pays_from, pauses_from):
        self.pays_from = pays_from
        self.pauses_from = pauses_from
        self.steps = 0
        self.given = []

    def advance(self, values, progress):
        self.given.append((values, progress))
        self.steps += 10
        return [Episode(self.steps, self.steps, 10, self.epsilon)]

    def typical_reward(self):
        return 3 * (self.steps >= self.pays_from)

    def can_pause(self):
        return self.steps >= self.pauses_from


def trainer_with(pays_from=0, pauses_from=0, due=math.inf, loss=1.0, **settings):
    """Four rounds, around parts that only note what they are asked."""
    usual = {"steps": 40, "warmup": 20, "update_every": 5}
    settings = Settings(**usual | settings).fitted(envs=1, checkpoint_every=99)
    replay, learner, judge = (create_autospec(k, instance=True) for k in (Replay, Learner, Judge))

    def update(batch, learning_rate):
        learner.updates += 1
        return "errors" if settings.prioritized else None

    replay.sampler = create_autospec(Uniform, instance=True)
    learner.updates = 0
    learner.update.side_effect = update
    learner.latest.return_value = loss, 2.0
    judge.configure_mock(goal_met=False, incumbent=None, due=due)
    judge.evaluate.return_value = 7
    return Trainer(Treadmill(pays_from, pauses_from), replay, learner, judge, settings)


@pytest.mark.parametrize(
    ("given", "updates"),
    [({}, [0, 1, 3, 5]), ({"pays_from": 30}, [0, 0, 1, 3]), ({"update_every": 20}, [0, 1, 1, 2])],
)
def test_learning_keeps_its_pace_from_the_warm_up_and_the_first_reward_on(given, updates):
    trainer = trainer_with(**given)
    assert [trainer.learner.updates for _ in trainer.rounds()] == updates
    trainer.learner.calibrate.assert_called_once_with(trainer.replay.visited(), 3)


def test_the_schedules_end_with_the_budget():
    trainer = trainer_with(update_every=10, learning_rate=1, learning_rate_floor=0.25, batch_size=8)
    list(trainer.rounds())
    values, batch = trainer.learner.values, trainer.replay.sample.return_value
    acted_by = [(None, 0), (None, 0.25), (values, 0.5), (values, 0.75)]
    assert trainer.experience.given == acted_by
    drawn = [call.args for call in trainer.replay.sample.call_args_list]
    assert drawn == [(8, 0.5), (8, 0.75), (8, 1)]
    learnt = [call.args for call in trainer.learner.update.call_args_list]
    assert learnt == [(batch, rate) for rate in (0.625, 0.4375, 0.25)]


def test_each_update_sets_its_batchs_priorities():
    trainer = trainer_with(prioritized=True)
    list(trainer.rounds())
    told = [call.args for call in trainer.replay.sampler.update.call_args_list]
    assert told == [(trainer.replay.sample.return_value.slots, "errors")] * 5


def test_starting_weights_act_at_once_and_keep_their_scales():
    trainer = trainer_with(pays_from=99)
    trainer.start_from("weights", 0.5)
    trainer.learner.start_from.assert_called_once_with("weights", 0.5)
    trainer.judge.admit_incumbent.assert_called_once_with(trainer.learner.weights())
    trainer.judge.incumbent = "admitted"
    assert [trainer.learner.updates for _ in trainer.rounds()] == [0, 1, 3, 5]
    assert trainer.experience.given[0] == (trainer.learner.values, 0)
    trainer.learner.calibrate.assert_not_called()


@pytest.mark.parametrize(
    ("given", "steps"),
    [({"due": 30}, [30, 40]), ({"due": 0}, [20, 30, 40]), ({"due": 0, "pauses_from": 40}, [40])],
)
def test_an_evaluation_waits_until_it_is_due_and_possible(given, steps):
    trainer = trainer_with(**given)
    assert list(trainer.rounds()) == [None] * (4 - len(steps)) + [7] * len(steps)
    assert trainer.history.evaluations.rows().tolist() == [[step, 7] for step in steps]
    trainer.judge.evaluate.assert_called_with(trainer.learner.weights(), 40)


def test_the_judge_hears_of_each_episode_and_stops_the_run():
    trainer = trainer_with()
    trainer.judge.note_episode.side_effect = lambda total: setattr(
        trainer.judge, "goal_met", total == 30
    )
    assert len(list(trainer.rounds())) == 3
    assert trainer.latest() == (trainer.learner.weights(), 30, -math.inf)


def test_progress_has_the_mean_of_the_last_twenty_episodes():
    trainer = trainer_with(steps=210, update_every=999)
    assert trainer.progress(None).recent_return is None
    list(trainer.rounds())
    assert trainer.progress(7) == Progress(210, 21, 0.25, (20 + 210) / 2, 1, 2, 7)


@pytest.mark.parametrize("loss", [math.nan, math.inf])
def test_weights_that_diverged_are_not_evaluated(loss):
    trainer = trainer_with(due=0, loss=loss)
    with pytest.raises(PoiseError, match="diverged by step 20"):
        list(trainer.rounds())
    trainer.judge.evaluate.assert_not_called()
