"""Each kind of environment is learnt, and what is exported acts as training did."""

import csv
from functools import partial

import gymnasium as gym
import numpy as np
import onnx
import pytest

import toys
from poise import Policy
from poise.environments.stored import setup_for
from poise.errors import EnvError, PolicyError, RequestError
from poise.review.evaluation import Evaluation
from poise_training import train
from poise_training.run import checkpoint
from poise_training.run.export import check_parity
from runs import QUICK, replayed


@pytest.mark.parametrize("kind", toys.CUES)
def test_every_kind_of_state(tmp_path, kind):
    result = train("toys:Cue-v0", tmp_path, env_args={"kind": kind}, **QUICK)
    assert result.mean_return == replayed(result, lambda: toys.Cue(kind)) == 4
    assert result.beats_random and 1 < result.random_return < 3


@pytest.mark.parametrize(
    "settings",
    [
        {"double": False, "dueling": False, "layer_norm": False, "n_step": 1},
        {"prioritized": True, "huber": True},
        {"tau": 0.1, "target_every": 1, "explore_hold": 5},
        {"quantiles": 8, "huber": True, "prioritized": True},
        {"quantiles": 8, "replay_on_disk": True, "replay_size": 500},
    ],
    ids=str,
)
@pytest.mark.parametrize("pay", [1e-4, 1e5])
def test_the_family_with_masks_at_any_scale_of_reward(tmp_path, settings, pay):
    maker = partial(toys.Cue, masked=True, pay=pay)
    result = train(maker, tmp_path, **QUICK | settings)
    assert replayed(result, maker) == pytest.approx(4 * pay)
    policy = Policy.load(tmp_path)
    q_values = policy.decide(policy.space.encode([0, 7]), np.ones((1, 3), bool)).q_values[0]
    assert q_values[0] - q_values[1] == pytest.approx(pay, rel=0.4)  # in the reward's own units
    with pytest.raises(RequestError, match="trained with action masks"):
        policy.act([0, 7])


@pytest.mark.parametrize(("terminates", "expected"), [(False, 10), (True, 1 / (1 - 0.9 * 0.8))])
def test_truncation_bootstraps_and_termination_does_not(tmp_path, terminates, expected):
    settings = QUICK | {
        "gamma": 0.9,
        "n_step": 1,
        "target_every": 3,
        "update_every": 2,
        "learning_rate": 0.01,
    }
    train(partial(toys.Treadmill, terminates), tmp_path, **settings)
    assert Policy.load(tmp_path).decide(np.zeros((1, 1), "f")).q_values == pytest.approx(
        expected, rel=0.1
    )


def test_no_return_spans_a_reset_even_if_the_environment_reuses_its_array(tmp_path):
    train(
        toys.Counter,
        tmp_path,
        **QUICK | {"steps": 400, "envs": 4, "n_step": 3, "cut_returns": False},
    )
    replay = checkpoint.load(tmp_path).run.trainer["replay"]
    states = replay["states"]["frames"].numpy().reshape(-1, 4, 2)
    rows, copies = np.nonzero(replay["spans"].numpy()[:-4])
    assert len(rows) > 300
    for row, copy in zip(rows, copies, strict=True):
        (age, length), span = states[row, copy], int(replay["spans"][row, copy])
        assert states[row + span, copy].tolist() == [length, length]
        assert replay["returns"][row, copy] == sum((age + 1 + k) / 2**k for k in range(span))


def test_taxi_never_takes_a_forbidden_action(tmp_path):
    class Strict(gym.Wrapper):
        def step(self, action):
            assert self.unwrapped.action_mask(self.unwrapped.s)[action]
            return super().step(action)

    seen = []
    train(lambda: Strict(gym.make("Taxi-v4")), tmp_path, callback=seen.append, **QUICK)
    assert Policy.load(tmp_path).metadata.masked and np.isfinite(seen[-1].loss)


def test_a_policy_that_never_finishes_is_cut_short_and_looks_poor(tmp_path):
    result = train("CliffWalking-v1", tmp_path, **QUICK | {"steps": 100, "final_episodes": 2})
    assert result.cut_short == 2 and "cut short" in result.summary()
    assert result.cause == "endless episodes"


def test_a_policy_no_better_than_random_says_so(tmp_path):
    assert (
        "NOT clearly better" in train(toys.Treadmill, tmp_path, **QUICK | {"steps": 200}).summary()
    )


@pytest.mark.parametrize(
    ("fault", "words"),
    [("state", "nan"), ("reward", "nan"), ("exception", r"broke \(toys.py, line \d+\)")],
)
def test_a_failing_environment_names_the_step_and_the_checkpoint_stays(tmp_path, fault, words):
    settings = QUICK | {"envs": 2, "checkpoint_every": 200, "eval_every": 10**6}
    with pytest.raises(EnvError, match=rf"at step \d+: .*{words}"):
        train(lambda: toys.Treadmill(fault=fault, after=200), tmp_path, **settings)
    assert checkpoint.load(tmp_path).run.trainer["experience"]["steps"] > 100


def test_cartpole_is_solved_and_the_same_seed_gives_the_same_policy(tmp_path):
    first, again = (train(out=tmp_path / name, seed=5, progress=False) for name in "ab")
    assert first.goal_met and replayed(first, "CartPole-v1") == 500
    assert first.version == again.version
    assert str(tmp_path).encode() not in first.policy.read_bytes()
    with (tmp_path / "a/episodes.csv").open() as file:
        episodes = list(csv.DictReader(file))
    assert float(episodes[0]["epsilon"]) > 0.9 > float(episodes[-1]["epsilon"])


def test_the_best_policy_is_exported_and_not_the_last(tmp_path, monkeypatch):
    from poise_training.agent.learner import Learner

    update = Learner.update

    def learn_then_unlearn(self, batch, rate):
        return update(
            self, batch._replace(returns=-batch.returns) if self.updates > 150 else batch, 0.01
        )

    monkeypatch.setattr(Learner, "update", learn_then_unlearn)
    seen = []
    result = train(toys.Cue, tmp_path, callback=seen.append, **QUICK | {"steps": 3000})
    assert [now.evaluation for now in seen if now.evaluation is not None][-1] == 0
    assert replayed(result, toys.Cue) == 4


def test_an_export_that_differs_from_torch_is_refused(tmp_path):
    train(toys.Cue, tmp_path, **QUICK | {"steps": 200})
    policy, states = Policy.load(tmp_path), np.float32([[0, 7], [1, 7]])
    with pytest.raises(PolicyError, match="differ from torch"):
        check_parity(policy, policy.decide(states).q_values * 1.001, states)


@pytest.mark.parametrize("env", ["ALE/Pong-v5", "MinAtar/Breakout-v1"])
def test_games_train_export_and_play(tmp_path, env):
    small = {
        "steps": 120,
        "warmup": 100,
        "envs": 2,
        "replay_size": 200,
        "episode_limit": 20,
        "final_episodes": 1,
        "parallel": False,
    }
    train(env, tmp_path, progress=False, checkpoint_every=100, **small)
    policy = Policy.load(tmp_path)
    evaluation = Evaluation(policy.metadata, setup_for(policy.metadata, None), range(1))
    assert policy.space.is_image and evaluation.score(lambda: policy.act).played.steps > 3


def test_convolutions_state_their_kernels_as_opencv_needs(tmp_path):
    train(partial(toys.Cue, "pixels"), tmp_path, **QUICK | {"steps": 100})
    (node,) = (n for n in onnx.load(tmp_path / "policy.onnx").graph.node if n.op_type == "Conv")
    assert onnx.helper.get_node_attr_value(node, "kernel_shape") == [3, 3]


def test_tensorboard_gets_the_curves(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    train(toys.Cue, tmp_path, tensorboard=True, **QUICK | {"steps": 300})
    assert {"loss", "mean_q", "evaluation"} < set(
        EventAccumulator(str(tmp_path)).Reload().Tags()["scalars"]
    )
