"""The order of rows, the ends of episodes, and Poise's own logs. A reward marks each row."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from journals import Writer
from poise_training.table.reading import read
from sheets import assert_same, in_a_folder, policy_of, refusal, saved, sheet, table_of  # noqa: F401

LOG = Path(__file__).parents[1] / "released/1ab8c46/decisions.jsonl"


def test_episodes_are_sorted_and_done_ends_them():
    path = sheet(
        episode=[10, 9, 10, 9, 9, 10], time=[10, 2, 9, 1, 3, 1], done=["", "yes", 0, "", "True", 1]
    )
    table, lines = read([path])
    assert table.rewards.tolist() == [3, 1, 4, 5, 2, 0]
    assert (table.lengths.tolist(), table.finished.tolist()) == ([2, 1, 1, 2], [1, 1, 1, 0])
    assert len(set(table.keys)) == 4
    assert any("6 rows in 4 episodes, of which 1 unfinished" in line for line in lines)
    assert_same(table_of(pd.read_csv(path)[::-1]), table)


def test_single_decisions_of_one_day_have_an_order_too():
    table = table_of(sheet(time=["2026-01-02", "2026-01-01"] * 5))
    assert table.is_one_step and set(table.rewards[:5]) == {1, 3, 5, 7, 9}
    assert (table.states[:, 0] == table.rewards / 2).all()
    assert_same(table_of(pd.read_csv("t.csv").sample(frac=1, random_state=0)), table)


def test_keys_never_change():
    assert table_of(sheet(x=[1, 2])).keys.tolist() == [0x283A35BE7341B102, 0x5C74285083614420]
    keys = table_of(sheet(episode=[7, 8])).keys.tolist()
    assert table_of(sheet(episode=["7.0", "8.0", "1.0"])).keys.tolist()[1:] == keys


@pytest.mark.parametrize(
    "times",
    [
        ["2026-01-01T10:00:00Z", "2026-01-01 10:30:00+02:00"],
        ["1/2/2026", "13/1/2026"],
        ["2/1/2026 9:05", "1/13/2026 1:05 PM"],
        ["01.02.2026", "02.01.2026"],
    ],
)
def test_dates(times):
    assert table_of(sheet(time=times)).rewards.tolist() == [1, 0]


@pytest.mark.parametrize(
    ("columns", "finished"),
    [
        ({"episode": [i // 2 for i in range(21)]}, [1] * 10 + [0]),
        ({"episode": "abbccc"}, [1, 1, 1]),
        ({"episode": "aabbbcccc", "time": [1, 2, 7, 8, 9, 2, 3, 4, 5]}, [1, 0, 1]),
    ],
)
def test_with_no_done_column(columns, finished):
    assert table_of(sheet(**columns)).finished.tolist() == finished


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"time": ["1/2/2026", "2/1/2026"]}, "either part may be the day"),
        ({"time": [1, "soon"]}, "row 3: time is 'soon'"),
        ({"episode": [1, ""]}, "row 3: episode is empty"),
        ({"episode": "aa", "done": [0, 2]}, "row 3: done is '2'"),
        ({"episode": "aa", "time": [1, 1]}, "row 3: time is '1', as in t.csv, row 2"),
    ],
)
def test_an_unclear_order_is_refused(columns, message):
    assert message in refusal(sheet(**columns))


def test_ids_that_repeat_across_files():
    files = [sheet(name, episode="aa") for name in ("1.csv", "2.csv")]
    assert "2.csv, row 2: episode is 'a', as in 1.csv, row 3" in refusal(*files)
    files = [sheet(name, episode="aa", done=[0, 1]) for name in files]
    assert table_of(*files).lengths.tolist() == [2, 2]
    table, lines = read([sheet(f"{t}.csv", episode="aa", time=[t, t + 1]) for t in (3, 1)])
    assert table.lengths.tolist() == [4] and any("another file" in line for line in lines)


def test_a_log_s_folder_is_joined_with_outcomes():
    text = LOG.read_text().splitlines(keepends=True)
    entries = list(map(json.loads, text))
    saved("".join(text[:9]), "log/decisions-20270102T111741.000000.jsonl")
    saved("".join(text[9:]) + text[0][:50], "log/decisions.jsonl")
    saved(text[3], "log/made-up.jsonl")
    assert "send them to /reward" in refusal("log")
    ids = [entry["request_id"] for entry in entries]
    outcomes = pd.DataFrame({"request_id": ids, "reward": range(20), "episode": 1})[:1:-1]
    table, lines = read(["log", outcomes])
    kept = entries[2:]
    assert table.rewards.tolist() == list(range(2, 20)) and table.lengths.tolist() == [18]
    assert (table.states == table.problem.states.encode_batch([e["state"] for e in kept])).all()
    assert table.choices[:, 0].tolist() == [entry["action"] for entry in kept]
    assert table.masks.tolist() == [entry["action_mask"] for entry in kept]
    assert "left out: 2 decisions with no outcome" in lines
    assert "left out: 1 line torn in the log" in lines
    assert "as in an earlier outcome" in refusal(LOG, pd.concat([outcomes] * 2))
    assert "several decisions share" in refusal(saved(text[5] * 2, "batch.jsonl"), outcomes)


@pytest.mark.parametrize(
    "states", [[3, 4], [[1, 2], [3, 4]], [{"time": t, "to": {"x": [t, 0]}} for t in (1, 2)]]
)
def test_a_log_with_rewards_on_its_lines(states):
    entry = json.loads(LOG.read_text().partition("\n")[0]) | {"action_mask": None}
    lines = [entry | {"state": s, "action": i, "reward": i} for i, s in enumerate(states)]
    path = saved("\n".join(map(json.dumps, [*lines, lines[0] | {"made_up": True}])), "a.jsonl")
    table = table_of(path)
    expected = table.problem.states.encode_batch([states[int(r)] for r in table.rewards])
    assert len(table) == 2 and table.masks is None and (table.states == expected).all()
    assert_same(table_of(path, policy=policy_of(table.problem)), table)


def test_a_logged_episode_keeps_the_steps_between_its_rewards(tmp_path):
    log = Writer(tmp_path / "log")
    for step, episode in enumerate(["a", "b", "a", "a", None, "a"]):
        log.decide(episode, state=step, action=step % 2, request_id=f"r{step}")
    (tmp_path / "rewards.csv").write_text("request_id,reward\nr0,1\nr3,5\n")
    table, lines = read([log.save(), tmp_path / "rewards.csv"])
    assert (table.states.ravel().tolist(), table.rewards.tolist()) == ([0, 2, 3], [1, 0, 5])
    assert "left out: 3 decisions with no outcome" in lines


@pytest.mark.parametrize("columns", [{}, {"group": "ababab"}, {"episode_id": "ababab"}])
def test_episodes_with_no_id_end_at_done(columns):
    table = table_of(sheet(done=[0, 0, 0, 1, 1, 0], **columns))
    assert sorted(table.lengths) == ([1, 2, 3] if columns else [1, 1, 4])
    assert table.finished.sum() == 2


def test_a_header_that_numpy_wrote():
    rows = [[7, 0.5, 0, 1], [8, 1.5, 1, 2], [7, 2.5, 1, 3], [8, 3.5, 0, 4]]
    np.savetxt("t.csv", rows, delimiter=",", header="episode,x,action,reward")
    assert table_of("t.csv").rewards.tolist() == [1, 3, 2, 4]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("group", {}),
        ("who", {"columns": {"group": "who"}}),
        ("customer_id", {}),
        ("customer_id", {"ignore": ["customer_id"]}),
        ("episode", {}),
    ],
)
def test_an_id_whose_values_repeat_is_the_group(name, options):
    columns = {name: [f"c{i % 50}" for i in range(150)], "item_id": [i // 6 for i in range(150)]}
    options["ignore"] = ["item_id", *options.get("ignore", [])]
    if name == "episode":
        columns |= {"done": [1] * 150, "item_id": range(150)}
    table = table_of(sheet(**columns), **options)
    assert table.group == name
    assert len({*zip(table.keys, table.rewards % 50, strict=True)}) == len({*table.keys}) == 50


def test_a_logs_keys_are_those_of_its_own_ids(tmp_path):
    log = Writer(tmp_path / "log")
    for name in range(3):
        log.reward(name, decision=log.decide(name, state=name, action=name), done=True)
    assert table_of(log.save()).keys.tolist() == table_of(sheet(group=range(3))).keys.tolist()


def test_rows_keep_their_order_among_many_files():
    """DuckDB makes a join of `IN` with five constants, and a join reorders rows."""
    for part in range(7):
        rewards = np.arange(40_000) + 40_000 * part
        frame = pd.DataFrame({"x": rewards % 7, "action": rewards % 2, "reward": rewards})
        frame = frame.assign(**{"probability": 0.5} if part % 4 else {})
        saved(frame.to_csv(index=False), f"parts/{part}.csv")
    table, lines = read(["parts"])
    assert (table.rewards == np.arange(280_000)).all()
    assert "the probabilities are not used, as 80,000 rows had none" in lines
