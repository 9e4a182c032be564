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
from poise import Client, Policy, evaluate
from poise.errors import PoiseError, UsageError
from poise_training import presets, train
from poise_training.table import balance, choice, models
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


@pytest.fixture(autouse=True)
def few_updates(monkeypatch):
    monkeypatch.setattr(models, "_UPDATES", (300, 300))


@pytest.fixture
def rough_models(monkeypatch, few_updates):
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
    result, truth = learnt(logs.bakery(0, episodes=100, random_share=0), steps=750)
    assert truth > exact.bakery(logs.bakers_rule) - 2800 and result.agreement > 0.9
    assert result.cause == "untried actions"


def test_a_small_table_cannot_tell_and_is_kept_to(tmp_path):
    result = train(data=logs.maze(0, episodes=20).table, out=tmp_path, **SHORT)
    assert (result.verdict, result.difference, result.keeps_to_log) == ("cannot tell", None, True)
    assert (
        "keeps to what was usually done" in result.summary() and "A trial can" in result.summary()
    )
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
    assert Split.holding_out(table, np.array([True, True])).held_out.tolist() == [0]


def test_no_held_out_row_is_learnt_from():
    split = Split.of(table_of(logs.maze(0).table))
    held_out = set(split.table.rows_of(split.held_out).tolist())
    assert 0.1 < len(held_out) / len(split.table) < 0.3
    assert held_out.isdisjoint(split.replay(SETTINGS).sample(10**5).slots.tolist())


def always(action):
    return lambda inputs: np.tile(np.eye(2)[action], (len(inputs), 1))


def estimator_of(frame, guesses):
    """Every episode is scored, and each action's return is guessed to be so."""
    table = table_of(frame)
    everything = np.ones(len(table.lengths), bool)
    estimator = Estimator(Split.holding_out(table, ~everything).scoring(everything))
    estimator.logger.values = lambda rows: np.tile(guesses, (len(rows), 1))
    return estimator


def test_the_estimate_by_hand():
    """Every way to take two actions comes equally often. Taking 1 twice earns 3 more than usual."""
    ways = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (40, 1))
    rewards = np.column_stack([-ways[:, 0], 2 * ways[:, 0] + ways[:, 1] + 8 * ways.prod(1) / 3])
    frame = pd.DataFrame({"action": ways.ravel(), "reward": rewards.ravel()})
    frame = frame.assign(episode=frame.index // 2, x=frame.index % 2, probability=0.5)
    for guesses in ([0, 0], [7, -20]):
        estimator = estimator_of(frame, guesses)
        found = estimator.finding(always(1))
        assert (found.agreement, found.gain.mean) == (0.5, pytest.approx(3))
        first_order = estimator.first_order(estimator.steps(always(1))).mean()
        assert first_order == pytest.approx(1 + 4 / 3)
    assert (
        "too few of the table's whole episodes"
        in estimator_of(frame[:200], [0, 0]).finding(always(1)).summary()
    )


@pytest.mark.parametrize("roles", [{"probability": 1}, {}])
def test_no_gain_is_claimed_for_an_action_that_was_never_tried_there(roles):
    x = np.random.default_rng(0).normal(size=2000)
    frame = pd.DataFrame({"x": x, "action": 1 * (x > 0), "reward": x, **roles})
    found = estimator_of(frame, [0, 9]).finding(always(1))
    assert "cannot tell" in found.summary() and "seldom or never shows" in found.summary()


def test_a_policy_that_does_as_the_log_did_gains_0(tmp_path):
    step = np.arange(3000)
    frame = pd.DataFrame({"episode": step // 5, "x": step % 5, "action": step % 5 // 3})
    result = train(data=frame.assign(reward=np.sin(step)), out=tmp_path, **SHORT)
    assert (result.agreement, result.difference, result.verdict) == (1, 0, "not clearly different")


def test_a_late_cost_is_seen_and_nothing_is_claimed_for_long_episodes():
    log = logs.wear(0, episodes=300, days=60, random_share=0.4)
    result, truth = learnt(log, steps=450)
    assert result.verdict == "cannot tell" and truth > log.logged + 10


def test_a_short_sighted_policy_is_not_kept_though_its_own_values_promise_a_gain():
    estimator = Estimator(Split.of(table_of(logs.wear(0, days=20).table)))
    assert estimator.mean_of(estimator.bootstrapped(always(1))).verdict == "clearly better"
    assert choice._objection(estimator, always(1)).name == "no gain"


def arms(rows, rng, **columns):
    actions = rng.integers(2, size=rows)
    return pd.DataFrame({"x": rng.integers(3, size=rows), "action": actions, **columns})


def test_probabilities_that_follow_the_date_mislead_nobody(tmp_path):
    """The new arm is rolled out as sales rise, and is worse throughout."""
    rng = np.random.default_rng(0)
    week = np.arange(8000) // 4000
    chance = 0.1 + 0.8 * week
    frame = arms(8000, rng, date=np.take(["2026-03-02", "2026-03-09"], week))
    frame["action"] = 1 * (rng.random(8000) < chance)
    frame["reward"] = rng.random(8000) < 0.2 + 0.4 * week - 0.1 * frame.action
    result = train(data=frame, out=tmp_path / "without", **SHORT)
    assert result.verdict == "cannot tell" and "changes over time" in result.summary()
    frame["probability"] = np.where(frame.action, chance, 1 - chance)
    train(data=frame, out=tmp_path, **SHORT)
    assert [Policy.load(tmp_path).act({"x": x}) for x in range(3)] == [0, 0, 0]


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (None, "Difference"),
        ("lost rows", "counts of the actions do not fit"),
        ("leak", "'opened' predicts the action"),
        ("drawn once", "'shop' predicts the action"),
    ],
)
def test_actions_that_do_not_fit_their_probabilities_get_no_verdict(fault, words):
    rng = np.random.default_rng(0)
    frame = arms(9000, rng, reward=rng.random(9000) < 0.2, shop=rng.integers(300, size=9000))
    frame = frame.assign(probability=0.5, opened=rng.random(9000) < 0.2)
    if fault == "lost rows":
        frame = frame[frame.reward | (frame.action == 0) | (rng.random(9000) > 0.4)]
    if fault == "leak":
        frame["opened"] &= frame.action == 1
    if fault == "drawn once":
        frame["action"] = rng.integers(2, size=300)[frame.shop]
    assert words in estimator_of(frame, [0, 0]).finding(always(1)).summary()


def test_a_third_may_be_written_as_0_33():
    rng = np.random.default_rng(0)
    frame = arms(50_000, rng, reward=rng.random(50_000), probability=0.33)
    table = table_of(frame.assign(action=frame.index % 3))
    assert balance.misfit(table, np.arange(50_000), table.probabilities) is None


def test_a_customers_rows_are_one_piece_of_evidence():
    rng = np.random.default_rng(0)
    customers = arms(400, rng, reward=rng.normal(size=400), group=range(400), probability=0.5)
    once, often = (
        estimator_of(customers.loc[customers.index.repeat(times)], [0, 0]).finding(always(1)).gain
        for times in (1, 9)
    )
    assert often.interval == pytest.approx(once.interval, abs=0.02)


def test_episodes_that_had_no_time_to_end_are_not_scored():
    rng = np.random.default_rng(0)
    lengths = rng.choice([1, 50], 1000)
    episode = np.arange(1000).repeat(lengths)
    step = np.arange(len(episode)) - (lengths.cumsum() - lengths).repeat(lengths)
    frame = arms(len(episode), rng, episode=episode, reward=1, done=step == lengths[episode] - 1)
    frame = frame.assign(time=episode / 10 + step, probability=0.5).query("time < 100")
    assert estimator_of(frame, [0, 0]).returns.mean() == pytest.approx(25.5, abs=3)
    found = estimator_of(frame.drop(columns="time"), [0, 0]).finding(always(1))
    assert "are unfinished, and may be the long ones" in found.summary()


def test_a_window_of_history_holds_only_its_own_episode():
    frame = pd.DataFrame(
        {"episode": [1, 1, 2, 2], "x": [1.5, 2.5, 3.5, 4.5], "action": [1, 1, 1, 0]}
    )
    table = table_of(frame.assign(reward=range(4)))
    table = replace(table, problem=replace(table.problem, history=1))
    replay = Split.holding_out(table, np.array([False, False])).replay(SETTINGS)
    windows = replay.batch(np.arange(4)).states  # the state, the last one and its action, a count
    assert windows[2:].tolist() == [[3.5, 3.5, 0, 0], [4.5, 3.5, 1, 1]]


def test_evaluate_gives_the_figure_that_train_did(tmp_path, rough_models):
    frame = logs.offers(0, rows=2000).table.assign(shop=lambda rows: rows.index // 4)
    result = train(data=frame, columns={"group": "shop"}, out=tmp_path, seed=3, **SHORT)
    frame.to_csv(tmp_path / "same.csv", index=False)
    frame.sort_values("a").to_csv(tmp_path / "sorted.csv", index=False)
    same, other = (
        json.loads(run("evaluate", tmp_path, "--data", tmp_path / name, "--json").stdout)
        for name in ("same.csv", "sorted.csv")
    )
    assert same["difference_interval"] == pytest.approx(result.difference_interval)
    assert (other["episodes"], other["agreement"]) == (result.episodes, result.agreement)
    assert 300 < result.episodes < 500
    assert "with shop as the group" in evaluate(tmp_path, data=frame.drop(columns="shop")).summary()


def test_half_of_the_held_out_rows_choose_a_seed_and_the_others_report(
    tmp_path, rough_models, monkeypatch
):
    monkeypatch.setattr("poise_training.repeats.repeat.cpu_count", lambda: 1)
    steps, used = Estimator.steps, []

    def noting(self, *arguments, **more):
        used.append(set(self.split.held_out))
        return steps(self, *arguments, **more)

    monkeypatch.setattr(Estimator, "steps", noting)
    frame = logs.offers(0, rows=2000).table
    result = train(data=frame, out=tmp_path, seeds=2, **SHORT | {"steps": 100})
    *_, choosing, reporting = used
    assert choosing.isdisjoint(reporting) and choosing | reporting == used[0]
    assert Policy.load(tmp_path).metadata.data["episodes"] == result.episodes == len(reporting)

    frame.to_csv(tmp_path / "t.csv", index=False)
    found = json.loads(run("evaluate", tmp_path, "--data", tmp_path / "t.csv", "--json").stdout)
    assert found["difference"] == pytest.approx(result.difference)
    ended = run("evaluate", *sorted(tmp_path.glob("seeds/*")), "--data", tmp_path / "t.csv")
    assert ended.stdout.count("%  ") == 2 and "Agreement" in ended.stdout


def test_equal_rows_fall_on_both_sides():
    frame = pd.DataFrame({"x": [0, 1] * 500, "action": [0, 1] * 500, "reward": [0, 1] * 500})
    table = table_of(frame)
    assert 0.4 < table.rewards[Split.of(table).held_out].mean() < 0.6


def test_tables_that_show_nothing(tmp_path, rough_models):
    frame = logs.offers(0, rows=100).table
    with pytest.raises(PoiseError, match="too few steps to learn from"):
        train(data=frame.assign(episode=frame.index, done=False), out=tmp_path / "no", **SHORT)
    train(data=frame, out=tmp_path, **SHORT)
    assert "with other rewards" in evaluate(tmp_path, data=frame.assign(reward=frame.a)).summary()
    assert "too few finished" in evaluate(tmp_path, data=frame[:1]).summary()
    frame.assign(reward=0).to_csv(tmp_path / "none.csv", index=False)
    assert run("evaluate", tmp_path, "--data", tmp_path / "none.csv").exit_code == 4
    with pytest.raises(UsageError, match="n_step does not apply"):
        train(data=frame, out=tmp_path / "other", n_step=3)


def test_names_stay_from_a_simulator_to_a_table(tmp_path, rough_models):
    names = {"feature_names": ["cue", "seven"], "action_names": ["left", "right"]}
    train(toys.Cue, tmp_path / "first", **QUICK | names | {"steps": 100})
    frame = pd.DataFrame(
        {"cue": [0, 1] * 30, "seven": 7, "action": [1, 1, 2] * 20, "reward": range(60)}
    )
    train(data=frame, out=tmp_path / "next", start_from=tmp_path / "first", steps=20)
    about = Policy.load(tmp_path / "next").metadata
    assert [about.features, about.actions] == [*names.values()]


@pytest.mark.parametrize("values", [["no", "=1+1"], [9.99, 12.5], [10, 500]], ids=str)
def test_the_service_answers_with_the_action_as_the_table_wrote_it(tmp_path, rough_models, values):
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


def test_from_goes_both_ways(tmp_path, rough_models):
    table = logs.bakery(0, episodes=60).table
    train(data=table, out=tmp_path / "table", **SHORT)
    brief = {"steps": 200, "progress": False}
    from_table = brief | {"start_from": tmp_path / "table", "final_episodes": 16}
    onward = train("bakery:Bakery-v0", tmp_path / "sim", **from_table)
    assert onward.mean_return > 130_000  # random play earns 92,000

    train("bakery:Bakery-v0", tmp_path / "first", **QUICK)
    train(data=table, out=tmp_path / "back", start_from=tmp_path / "first", **brief)
    spaces = [Policy.load(tmp_path / name).metadata.state_space for name in ("first", "back")]
    assert spaces[0] == spaces[1]
    with pytest.raises(UsageError, match="other state or action spaces"):
        train(toys.Cue, tmp_path / "other", start_from=tmp_path / "table")


def test_a_table_with_memory(tmp_path, rough_models):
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
        (["train", "--column=action=a"], "so need --data"),
        (["train", "--data=t.csv", "--column=action"], "ROLE=NAME"),
        (["train", "t.csv"], "--data t.csv"),
        (["evaluate", "p.onnx", "--data=t.csv", "--against=random"], "give --data"),
    ],
)
def test_wrong_usage(arguments, words):
    ended = run(*arguments)
    assert ended.exit_code == 2 and words in ended.stderr
