"""Policies from tables, judged by what wrote the table; and what Poise says of them."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
import tritonclient.http as triton

import exact
import logs
import toys
from poise import Client, Policy
from poise.errors import PoiseError, UsageError
from poise_training import presets, train
from poise_training.table import models
from poise_training.table.estimate import Estimator
from poise_training.table.source import Reading
from poise_training.table.split import Split
from runs import QUICK, run
from servers import Server
from tables import learnt

SHORT = {"steps": 200, "hidden": [32], "batch_size": 64, "progress": False}
SETTINGS = presets.resolve({"env": None}, "table")


@pytest.fixture(autouse=True)
def no_plot(monkeypatch):
    monkeypatch.setattr("poise_training.run.plots.plot", lambda *_: None)
    monkeypatch.setattr("poise_training.run.plots.plot_table", lambda *_: None)
    monkeypatch.setattr("poise_training.run.plots.plot_seeds", lambda *_: None)


@pytest.fixture(autouse=True)
def one_thread():
    """As in a run, for the tests that call its parts."""
    torch.set_num_threads(1)


@pytest.fixture
def rough_critic(monkeypatch):
    """For the tests in which it does not matter how good an estimate is."""
    monkeypatch.setattr(models, "_UPDATES", (40, 40))


def table_of(frame):
    return Reading(frame, {}, ()).table(None)


def holds(result, gain):
    return result.difference_interval[0] <= gain <= result.difference_interval[1]


@pytest.mark.parametrize("with_probabilities", [True, False])
def test_one_step_decisions(with_probabilities):
    log = logs.offers(0, rows=8000, with_probabilities=with_probabilities)
    result, truth = learnt(log, steps=400)
    assert truth > log.logged + 0.1 and not result.keeps_to_log
    assert result.verdict == "clearly better" and holds(result, truth - log.logged)


def test_episodes_with_masks():
    log = logs.bakery(0)
    result, truth = learnt(log, steps=1000)
    assert truth > exact.bakery(logs.bakers_rule) + 30_000 and result.agreement < 0.7


def test_a_rule_that_never_varied_is_kept_to():
    result, truth = learnt(logs.bakery(0, episodes=100, random_share=0), steps=1000)
    assert truth > exact.bakery(logs.bakers_rule) - 2800 and result.agreement > 0.9
    assert result.cause == "untried actions"


def test_a_small_table_cannot_tell_and_is_kept_to(tmp_path, rough_critic):
    result = train(data=logs.maze(0, episodes=20).table, out=tmp_path, **SHORT)
    assert (result.verdict, result.difference, result.keeps_to_log) == ("cannot tell", None, True)
    assert "keeps to what was done" in result.summary() and "A trial can" in result.summary()
    assert result.cause == "small table" and result.summary().endswith("more outcomes.")


def test_an_unfinished_episode_bootstraps_and_has_no_return():
    frame = pd.DataFrame({"episode": [1, 1, 2, 2, 2], "x": [1.5, 2.5, 3.5, 4.5, 5.5]})
    frame = frame.assign(action=[0, 1, 0, 1, 0], reward=[1, 2, 3, 4, 5], done=[0, 1, 0, 0, 0])
    table = table_of(frame)
    replay = Split.holding_out(table, np.array([False, False])).replay(SETTINGS.but(gamma=0.5))
    batch = replay.sample(200)
    seen = {*zip(batch.states[:, 0], batch.discounts, strict=True)}
    assert seen == {(1.5, 0.5), (2.5, 0), (3.5, 0.5), (4.5, 0.5)}
    assert (batch.next_states == batch.states + 1).all()
    assert Split.holding_out(table, np.array([True, True])).held_out_rows().tolist() == [0, 1]


def test_no_held_out_row_is_learnt_from():
    split = Split.of(table_of(logs.maze(0).table))
    held_out = set(split.held_out_rows().tolist())
    assert 0.1 < len(held_out) / len(split.table) < 0.3
    assert held_out.isdisjoint(split.replay(SETTINGS).sample(10**5).slots.tolist())


def always(choice):
    return lambda inputs, _masks: np.full((len(inputs), 1), choice)


def test_the_estimate_by_hand(monkeypatch):
    """Action 1 was taken half of the time, and paid 3 and 5 where the critic expects 2."""
    monkeypatch.setattr(models, "critic", lambda *_: lambda rows: np.tile([7, 2], (len(rows), 1)))
    frame = pd.DataFrame({"action": [1, 0, 1, 0, 0], "reward": [3, 1, 5, 1, 99]})
    table = table_of(frame.assign(x=frame.index / 2, probability=0.5))
    found = Estimator(Split.holding_out(table, table.rewards < 99), SETTINGS).estimate(always(1))
    assert (found.agreement, found.logged_return, found.gain) == (0.5, 2.5, 4 - 2.5)


def test_no_gain_is_claimed_for_an_action_that_was_never_tried_there(monkeypatch):
    monkeypatch.setattr(models, "critic", lambda *_: lambda rows: np.tile([0, 9], (len(rows), 1)))
    x = np.random.default_rng(0).normal(size=2000)
    table = table_of(pd.DataFrame({"x": x, "action": 1 * (x > 0), "reward": x, "probability": 1}))
    with_probabilities, without = (
        Estimator(Split.of(each), SETTINGS).estimate(always(1))
        for each in (table, replace(table, probabilities=None))
    )
    assert with_probabilities.verdict == "not clearly different"
    assert without.verdict == "cannot tell"


def test_evaluate_scores_only_what_the_policy_never_learnt_from(tmp_path, rough_critic):
    frame = logs.offers(0, rows=2000).table
    result = train(data=frame, out=tmp_path, **SHORT)
    frame.sort_values("a").to_csv(tmp_path / "sorted.csv", index=False)
    ended = run("evaluate", tmp_path, "--data", tmp_path / "sorted.csv", "--json")
    found = json.loads(ended.stdout)
    assert (found["episodes"], found["agreement"]) == (result.episodes, result.agreement)
    assert 300 < result.episodes < 500


def test_half_of_the_held_out_rows_choose_a_seed_and_the_others_report(
    tmp_path, rough_critic, monkeypatch
):
    monkeypatch.setattr("poise_training.repeats.repeat.cpu_count", lambda: 1)
    estimate, used = Estimator.estimate, []

    def noting(self, rule):
        used.append(set(self.split.held_out))
        return estimate(self, rule)

    monkeypatch.setattr(Estimator, "estimate", noting)
    frame = logs.offers(0, rows=2000).table
    result = train(data=frame, out=tmp_path, seeds=2, **SHORT | {"steps": 100})
    *_, choosing, reporting = used
    assert choosing.isdisjoint(reporting) and choosing | reporting == used[0]
    assert Policy.load(tmp_path).metadata.data["episodes"] == result.episodes == len(reporting)

    frame.to_csv(tmp_path / "t.csv", index=False)
    ended = run("evaluate", *sorted(tmp_path.glob("seeds/*")), "--data", tmp_path / "t.csv")
    assert ended.stdout.count("%  ") == 2 and "Agreement" in ended.stdout


def test_equal_rows_fall_on_both_sides():
    frame = pd.DataFrame({"x": [0, 1] * 500, "action": [0, 1] * 500, "reward": [0, 1] * 500})
    table = table_of(frame)
    assert 0.4 < table.rewards[Split.of(table).held_out].mean() < 0.6


def test_tables_that_show_nothing(tmp_path, rough_critic):
    frame = logs.offers(0, rows=100).table
    with pytest.raises(PoiseError, match="too few steps to learn from"):
        train(data=frame.assign(episode=frame.index, done=False), out=tmp_path / "no", **SHORT)
    train(data=frame, out=tmp_path, **SHORT)
    frame.assign(reward=0).to_csv(tmp_path / "none.csv", index=False)
    assert run("evaluate", tmp_path, "--data", tmp_path / "none.csv").exit_code == 4
    with pytest.raises(UsageError, match="n_step does not apply"):
        train(data=frame, out=tmp_path / "other", n_step=3)


def test_names_stay_from_a_simulator_to_a_table(tmp_path, rough_critic):
    names = {"feature_names": ["cue", "seven"], "action_names": ["left", "right"]}
    train(toys.Cue, tmp_path / "first", **QUICK | names | {"steps": 100})
    frame = pd.DataFrame(
        {"cue": [0, 1] * 30, "seven": 7, "action": [1, 1, 2] * 20, "reward": range(60)}
    )
    train(data=frame, out=tmp_path / "next", start_from=tmp_path / "first", steps=20)
    about = Policy.load(tmp_path / "next").metadata
    assert [about.features, about.actions] == [*names.values()]


@pytest.mark.parametrize("values", [["no", "=1+1"], [9.99, 12.5], [10, 500]], ids=str)
def test_the_service_answers_with_the_action_as_the_table_wrote_it(tmp_path, rough_critic, values):
    rng = np.random.default_rng(0)
    sky, chosen = rng.choice(["rain", "sun"], 500), rng.integers(2, size=500)
    frame = pd.DataFrame({"sky": sky, "action": np.take(values, chosen)})
    train(data=frame.assign(reward=1 * (chosen == (sky == "sun"))), out=tmp_path, **SHORT)
    with Server(tmp_path / "policy.onnx", decision_log=tmp_path / "log") as server:
        assert [Client(server.url).act({"sky": sky}) for sky in ("rain", "sun")] == values
        assert server.post({"state": {"sky": "hail"}}).json["unfamiliar"] == ["sky"]
        assert server.metric("poise_actions_total", action=str(values[1])) >= 1
        state = triton.InferInput("state", [1], "BYTES")
        state.set_data_from_numpy(np.array([b'{"sky": "sun"}'], object))
        answer = triton.InferenceServerClient(server.url[7:]).infer("policy", [state])
        assert answer.as_numpy("action")[0] in (values[1], str(values[1]).encode())
    assert run("diff", tmp_path / "log", tmp_path).stdout.startswith("0 of 4 decisions")


def test_a_flag_may_be_sent_as_the_table_spelt_it():
    frame = pd.DataFrame({"member": ["Yes", "no"], "action": [0, 1], "reward": [1, 2]})
    space = table_of(frame).problem.states
    sent = [{"member": value} for value in ("Yes", "no", True, 0)]
    assert space.encode_batch(sent).ravel().tolist() == [1, 0, 1, 0]


def test_from_goes_both_ways(tmp_path, rough_critic):
    table = logs.bakery(0, episodes=60).table
    train(data=table, out=tmp_path / "table", **SHORT)
    brief = {"steps": 200, "progress": False}
    from_table = brief | {"start_from": tmp_path / "table", "final_episodes": 16}
    onward = train("bakery:Bakery-v0", tmp_path / "sim", **from_table)
    assert onward.beats_random

    train("bakery:Bakery-v0", tmp_path / "first", **QUICK)
    train(data=table, out=tmp_path / "back", start_from=tmp_path / "first", **brief)
    spaces = [Policy.load(tmp_path / name).metadata.state_space for name in ("first", "back")]
    assert spaces[0] == spaces[1]
    with pytest.raises(UsageError, match="other state or action spaces"):
        train(toys.Cue, tmp_path / "other", start_from=tmp_path / "table")


def test_a_table_with_memory(tmp_path, rough_critic):
    rng = np.random.default_rng(0)
    cues, actions = rng.integers(2, size=(2, 400, 3))
    rewards = (actions == np.roll(cues, 1, axis=1)) * [0, 1, 1]
    columns = {"cue": cues, "action": actions, "reward": rewards}
    frame = pd.DataFrame({name: column.ravel() for name, column in columns.items()})
    train(data=frame.assign(episode=frame.index // 3), out=tmp_path, history=1, **SHORT)
    episode = Policy.load(tmp_path).episode()
    assert [episode.act({"cue": cue}) for cue in (1, 0, 0)][1:] == [1, 0]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["train", "CartPole-v1", "--data=t.csv"], "takes no ENV"),
        (["train", "--column=action=a"], "need --data"),
        (["train", "--data=t.csv", "--column=action"], "ROLE=NAME"),
        (["train", "t.csv"], "--data t.csv"),
        (["evaluate", "p.onnx", "--data=t.csv", "--against=random"], "give --data"),
    ],
)
def test_wrong_usage(arguments, words):
    ended = run(*arguments)
    assert ended.exit_code == 2 and words in ended.stderr
