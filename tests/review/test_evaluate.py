"""`poise evaluate`: which episodes are played, and what is concluded from them."""

import json
from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces

import quirks
import toys
from poise import Policy, evaluate
from poise.environments import episodes
from poise.environments.episodes import Played
from poise.environments.recipe import Recipe
from poise.environments.stored import Setup, setup_for
from poise.errors import EnvError, UsageError
from poise.policy.policy import BUNDLED
from poise.review.comparison import Comparison
from poise.review.evaluation import Evaluation, Score
from poise.review.rivals import random_rule
from poise_training import train
from policies import untrained
from runs import QUICK, run

CARTPOLE = Policy.load(BUNDLED).metadata
RESCALED = [{"name": "RescaleObservation", "min_obs": 5, "max_obs": 6}]


def spender(path, **metadata):
    """A policy for the pension that always takes the money now."""
    for seed in range(99):
        policy = untrained(path, spaces.Box(0, np.inf, (1,)), seed=seed, **metadata)
        if not policy.decide(np.arange(1300, dtype="f")[:, None]).actions.any():
            break
    return path


def verdict(*arguments):
    ended = run("evaluate", *arguments, "--episodes=3", "--json")
    return ended.exit_code, json.loads(ended.stdout)


@pytest.mark.parametrize(
    "metadata", [{}, {"format": 1, "settings": {"episode_limit": 1000}}], ids=["new", "released"]
)
def test_the_gate_plays_whole_episodes(tmp_path, metadata):
    policy = spender(tmp_path / "p.onnx", **metadata)
    status, found = verdict(policy, "--env=quirks:Pension", "--against=quirks:always_1")
    assert (status, found["mean_return"], found["rival"]["mean_return"]) == (3, 1200, 3600)


@pytest.mark.parametrize("setting", ["env_args.years = 0", "episode_limit = 1000"])
def test_the_gate_gives_no_verdict_that_a_cut_could_decide(tmp_path, monkeypatch, setting):
    (tmp_path / "s.toml").write_text(f'env = "quirks:Pension"\n{setting}')
    arguments = spender(tmp_path / "p.onnx"), "--env", tmp_path / "s.toml"
    monkeypatch.setattr(episodes, "PATIENCE", 3000)
    status, found = verdict(*arguments, "--against=quirks:always_1")
    assert (status, found["verdict"], found["difference"]) == (4, "cannot tell", None)
    assert (found["returns"], found["cut_short"]) == ([1000] * 3, 3)


@pytest.mark.parametrize(
    ("ours", "theirs", "cut", "rewards", "expected"),
    [
        (-13, -1000, "theirs", "loss", "clearly better"),
        (-1000, -13, "ours", "loss", "clearly worse"),
        (1000, 20, "ours", "gain", "clearly better"),
        (20, 1000, "theirs", "gain", "clearly worse"),
        (1000, 20, "theirs", "gain", "cannot tell"),
        (20, 1000, "ours", "gain", "cannot tell"),
        (-13, -1000, "ours", "loss", "cannot tell"),
        (-1000, -13, "theirs", "loss", "cannot tell"),
        (90, -1000, "theirs", "gain loss", "cannot tell"),
        (0, 0, "ours theirs", "", "cannot tell"),
        (5, 5, "", "gain", "not clearly different"),
    ],
)
def test_a_cut_spoils_only_the_verdicts_that_it_could_turn(ours, theirs, cut, rewards, expected):
    def score(mean, side, rewards):
        played = Played(np.full(3, mean), 9, side in cut)
        return Score(played, "gain" in rewards, "loss" in rewards)

    assert (
        Comparison(score(ours, "ours", rewards), score(theirs, "theirs", "")).gain.verdict
        == expected
    )
    assert (
        Comparison(score(ours, "ours", ""), score(theirs, "theirs", rewards)).gain.verdict
        == expected
    )


@pytest.mark.long
def test_the_gate_seldom_fails_an_equal():
    setup, failed = Setup(Recipe("CartPole-v1"), None), 0
    for trial in range(200):
        evaluation = Evaluation(CARTPOLE, setup, range(20 * trial, 20 * trial + 20))
        rules = [random_rule(evaluation.actions(), 2 * trial + side) for side in (0, 1)]
        failed += (
            Comparison(*(evaluation.score(lambda: rule) for rule in rules)).verdict
            == "clearly worse"
        )
    assert failed <= 10


def test_a_policy_equals_itself_whatever_generator_the_environment_uses(tmp_path):
    untrained(policy := tmp_path / "p.onnx", toys.Cue().observation_space, start=1)
    _, found = verdict(policy, "--env=quirks:Unseeded", "--against", policy)
    assert found["difference_interval"] == [0, 0] and len(set(found["returns"])) > 1


@pytest.mark.parametrize(
    ("env", "rival"), [("quirks:Exits", "random"), ("toys:Cue", "quirks:exits")]
)
def test_an_exit_does_not_pass_the_gate(tmp_path, env, rival):
    quirks.Exits.steps = 0
    untrained(policy := tmp_path / "p.onnx", toys.Cue().observation_space, start=1)
    ended = run("evaluate", policy, "--env", env, "--against", rival)
    assert ended.exit_code == 1 and "sys.exit(" in ended.stderr


@pytest.mark.parametrize(
    "arguments",
    [
        ["evaluate", BUNDLED, "--against=random", "--against", "random"],
        ["evaluate", BUNDLED, "--seed=1", "--seed=2"],
        ["train", "--seed=1", "--seed=2"],
        ["train", "--seed=1", "--set=seed=2"],
        ["train", "--set=n_step=1", "--set=n-step=2"],
    ],
)
def test_no_value_is_dropped_silently(arguments):
    ended = run(*arguments)
    assert ended.exit_code == 2 and "takes one value" in ended.stderr


def setup_with(tmp_path, text, **env):
    (tmp_path / "s.toml").write_text(text)
    stored = {"id": "CartPole-v1", "args": {"a": 1, "b": 2}, "wrappers": RESCALED} | env
    policy = replace(CARTPOLE, env=stored, settings={"episode_limit": 70})
    return setup_for(policy, str(tmp_path / "s.toml"))


@pytest.mark.parametrize(
    ("text", "recipe", "limit"),
    [
        ('env = "CartPole-v1"\nenv_args.b = 3', ("CartPole-v1", {"a": 1, "b": 3}), 70),
        ("episode_limit = 9\nsteps = 5", ("CartPole-v1", {"a": 1, "b": 2}), 9),
        ('env = "Other-v0"\nepisode_limit = "none"', ("Other-v0", {}), None),
    ],
)
def test_a_settings_file_changes_only_what_it_names(tmp_path, text, recipe, limit):
    assert setup_with(tmp_path, text) == (Recipe(*recipe, RESCALED), limit)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('wrappers = [{name = "TimeLimit"}]', "trained behind RescaleObservation"),
        ("env_arg = {}", "did you mean 'env_args'"),
        ("episode_limit = 0", "episode_limit = 0"),
        ('wrappers = ["TimeLimit"]', "not what that setting takes"),
    ],
)
def test_a_settings_file_that_would_mislead_is_refused(tmp_path, text, words):
    with pytest.raises((EnvError, UsageError), match=words):
        setup_with(tmp_path, text)


@pytest.mark.parametrize(
    "env",
    [
        {"id": "toys:Cue-v0", "args": {}, "wrappers": []},
        {"id": "CartPole-v1", "args": {}, "wrappers": [{"name": "toys:Cue"}]},
        {"id": "CartPole-v1", "args": {}, "wrappers": [{"name": "RecordVideo"}]},
    ],
)
def test_metadata_cannot_choose_code_to_run(env):
    with pytest.raises(EnvError, match="may not choose"):
        setup_for(replace(CARTPOLE, env=env), None)


def test_text_among_the_arguments_stays_out_of_the_policy_and_is_asked_for(tmp_path):
    train("toys:Cue-v0", tmp_path, env_args={"kind": "thousand", "pay": 2}, **QUICK)
    assert b"thousand" not in (tmp_path / "policy.onnx").read_bytes()
    assert "value of 'kind'" in run("evaluate", tmp_path, "--env=toys:Cue-v0").stderr
    assert verdict(tmp_path, "--env", tmp_path / "config.toml")[1]["mean_return"] == 8


@pytest.fixture
def pair(tmp_path):
    """Two policies for CartPole: the bundled one, and one that has learnt nothing."""
    untrained(tmp_path / "poor.onnx", spaces.Box(-9, 9, (4,)))
    return BUNDLED, tmp_path / "poor.onnx"


def test_several_policies_play_the_episodes_that_each_would_alone(pair):
    status, found = verdict(*pair)
    good, poor = found["policies"]
    assert poor["returns"] == verdict(pair[1], "--env=CartPole-v1")[1]["returns"]
    assert (status, poor["verdict"], "verdict" in good) == (0, "clearly worse", False)
    assert poor["difference"] == pytest.approx(poor["mean_return"] - 500)

    _, headings, *rows = evaluate(*pair, episodes=3).summary().splitlines()
    assert rows[0][headings.index("Mean return") :].startswith("500")
    assert rows[1][headings.index("Verdict") :] == "clearly worse"


def test_one_policy_that_is_worse_than_the_rival_fails_the_gate(pair):
    status, found = verdict(*pair, "--against", BUNDLED)
    verdicts = [row["verdict"] for row in found["policies"]]
    assert (status, verdicts) == (3, ["not clearly different", "clearly worse"])


def test_a_policy_that_cannot_play_with_the_others_is_named(tmp_path):
    untrained(tmp_path / "odd.onnx", spaces.Box(-9, 9, (4,)), 3)
    ended = run("evaluate", BUNDLED, tmp_path / "odd.onnx", "--episodes=2")
    assert ended.exit_code == 1 and "odd.onnx: the policy's actions" in ended.stderr
