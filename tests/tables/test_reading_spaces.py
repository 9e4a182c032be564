"""The spaces that a table is given, and reading into a policy's own."""

import json

import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from poise.environments.spaces import describe_actions, describe_states
from poise.policy.actions import Actions
from poise.policy.spaces import build_space
from poise_training.problem import Problem
from poise_training.table.reading import read
from sheets import in_a_folder, policy_of, refusal, saved, sheet, table_of  # noqa: F401

NUMBERS = st.floats(-1e6, 1e6) | st.integers(-999, 999)
CELLS = [
    NUMBERS,
    st.booleans(),
    st.sampled_from(["01234", "é", "it's", 'a,"b"', "NA", "x\ny"]),
    st.lists(NUMBERS, min_size=2, max_size=2),
]


def problem(states, actions):
    return Problem(build_space(describe_states(states)), Actions(describe_actions(actions)))


@settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_states_are_what_the_service_would_encode(data):
    names = st.lists(st.text("aB é./~", min_size=1).map("<{}>".format), min_size=4, unique=True)
    cells = dict(zip(data.draw(names), CELLS, strict=False))
    gappy = {name: c if c is CELLS[-1] else c | st.none() for name, c in cells.items()}
    drawn = data.draw(st.lists(st.fixed_dictionaries(gappy), min_size=4, max_size=8))
    states = [state | {"x": i / 2} for i, state in enumerate(drawn)]
    rows = [state | {"action": i % 2, "reward": i} for i, state in enumerate(states)]
    frame = pd.DataFrame(rows)
    lines = saved("\n".join(map(json.dumps, rows)), "t.jsonl")
    table = table_of(data.draw(st.sampled_from([frame, lines, saved(frame.to_csv())])))
    np.testing.assert_array_equal(table.states, table.problem.states.encode_batch(states))


def test_each_kind_of_column():
    rng, rows = np.random.default_rng(0), range(3000)
    left_out = {
        "": rows,
        "ticket": rng.permutation(3000) + 5000,
        "customer_id": rng.integers(0, 10**6, 3000),
        "note": [f"called {i} times" for i in rows],
        "day": [f"2026-01-{1 + i % 9:02}" for i in rows],
        "created": 1_800_000_000 + rng.integers(0, 10**7, 3000),
        "meter": 5e7 + rng.random(3000),
        "same": ["a"] * 3000,
        "secret": rng.random(3000),
    }
    used = {
        "state_id": rng.integers(0, 300, 3000),
        "income": rng.integers(10**4, 10**6, 3000),
        "age": ["", 30, "n/a"] * 1000,
        "area": ["01234", "75001", ""] * 1000,
        "rooms": ["1", "2", "3+"] * 1000,
        "member": ["yes", "No", ""] * 1000,
        "grid": [[[i, 1], [2, 3]] for i in rows],
        "shop": [f"s{i % 120}" if i > 9 else f"rare{i}" for i in rows],
        "terminal": [0, 0, 1] * 1000,
    }
    table, lines = read([sheet(**left_out, **used, x=None)], ignore=["secret"])
    space = table.problem.states
    parts = space.description["spaces"]
    assert space.description["order"] == sorted(parts)
    assert [leaf.label for leaf in space.leaves] == sorted(used)
    assert sum(": left out: " in line for line in lines) == len(left_out)
    assert any("--column done=terminal" in line for line in lines)
    number = {"type": "Box", "shape": [1], "dtype": "float32", "low": None, "high": None}
    assert (parts["state_id"], parts["age"]) == (number, number | {"missing": True})
    assert parts["area"] == {"type": "Text", "categories": [None, "01234", "75001"]}
    assert (parts["grid"]["shape"], len(parts["shop"]["categories"])) == ([2, 2], 120)
    first = {name: cells[0] for name, cells in used.items()} | {"age": None, "member": True}
    np.testing.assert_array_equal(space.encode(first | {"note": "hello"}), table.states[:1])


@pytest.mark.parametrize(
    ("columns", "description", "choices"),
    [
        ({"action": [4, 1, 2]}, {"n": 4, "start": 1}, [3, 0, 1]),
        ({"action": [10, 5, 2.5]}, {"n": 3, "start": 0, "values": [2.5, 5, 10]}, [2, 1, 0]),
        ({"action": ["none", 5]}, {"n": 2, "start": 0, "values": ["5", "none"]}, [1, 0]),
        ({"action": [3, 1], "Action Mask": ["[0 1 0 1 1]"] * 2}, {"n": 5, "start": 0}, [3, 1]),
        (
            {"action": [[0, 3], [1, 0]]},
            {"type": "MultiDiscrete", "shape": [2], "dtype": "int64", "low": 0, "high": [1, 3]},
            [0, 3, 1, 0],
        ),
    ],
)
def test_actions(columns, description, choices):
    table = table_of(sheet(**columns))
    assert json.dumps(table.problem.actions.description) == json.dumps(description)
    assert table.choices.ravel().tolist() == choices


def test_an_amount_takes_the_nearest_level():
    amounts = np.linspace(-1, 3, 150) ** 3
    table = table_of(sheet(action=amounts))
    assert table.choices[:, 0].tolist() == [table.problem.actions.choices_of(a) for a in amounts]
    assert table.problem.actions.sizes == [33]


def test_masks():
    table, lines = read([sheet(action_mask=[[True, False, True], [0, 1, 0]])])
    assert table.problem.masked and table.masks.tolist() == [[1, 0, 1], [0, 1, 0]]
    assert lines[-1] == "actions tried: 0 (1), 1 (1), 2 (0)"
    assert "row 3: action is '1', which the row's own" in refusal(sheet(action_mask=[[1, 0]] * 2))
    assert "row 3: action_mask is '[1]'" in refusal(sheet(action_mask=[[1, 1], [1]]))


def test_reading_into_a_table_s_spaces():
    known = table_of(sheet(city=["a", "b", "c"], action=["no", "go", "up"])).problem
    table, lines = read(
        [sheet(city=["c", "new"], action=["up", "up"], more="12")], policy=policy_of(known)
    )
    assert (table.states.tolist(), table.choices.tolist()) == ([[2, 0], [3, 0.5]], [[2], [2]])
    assert "more: left out: the policy does not take it" in lines
    assert "city: part of the state; new to the policy in 1 row" in lines
    assert "no column 'city'" in refusal(sheet(action=["up", "go"]), policy=policy_of(known))
    assert "row 3: action is 'ho'" in refusal(
        sheet(city="ab", action=["up", "ho"]), policy=policy_of(known)
    )


def test_reading_into_a_simulator_s_spaces():
    known = problem(spaces.Box(0, 9, (2,)), spaces.Discrete(3))
    for columns, features in [
        ({"a": [3, 4], "b": [1, 2]}, ["b", "a"]),
        ({"state[0]": [1, 2], "state[1]": [3, 4]}, None),
        ({"state": [[1, 3], [2, 4]]}, None),
    ]:
        table = table_of(sheet(**columns), policy=policy_of(known, features))
        assert table.states.tolist() == [[1, 3], [2, 4]]
    assert "row 3: action is '3'" in refusal(sheet(action=[0, 3]), policy=policy_of(known))
    assert "takes no gap" in refusal(sheet(state=[[1, 2], ""]), policy=policy_of(known))
    known = problem(spaces.Discrete(5), spaces.Discrete(3))
    assert "row 3: state is '5', but the policy takes 0 to 4" in refusal(
        sheet(state=[4, 5]), policy=policy_of(known)
    )


def test_actions_that_are_objects():
    actions = spaces.Dict(a=spaces.Discrete(3), b=spaces.Box(-1, 1, (2,)))
    row = {"state": 1, "action": {"b": [1, 0.01], "a": 2}, "reward": 1}
    table = table_of(
        saved(json.dumps(row), "t.jsonl"), policy=policy_of(problem(spaces.Discrete(2), actions))
    )
    assert table.choices.tolist() == [[2, 32, 16]]


def test_a_table_of_more_than_one_of_duckdbs_row_groups_is_read_cell_for_cell(tmp_path):
    """It stores those in another way, for which some expressions have gone wrong."""
    rng, count = np.random.default_rng(0), 140_000
    masks = np.arange(9) <= rng.integers(9, size=(count, 1))
    skies = rng.choice(["a long text for rain", "a long text for sun", ""], count)
    ages = np.where(rng.random(count) < 0.2, np.nan, rng.integers(50, size=count) + 0.5)
    members = rng.random(count) < 0.5
    frame = pd.DataFrame({"age": ages, "member": np.where(members, "yes", "no"), "sky": skies})
    frame["episode"] = np.arange(count) // 4 + 0.0
    frame["action_mask"] = list(map(json.dumps, masks.tolist()))
    frame.assign(action=masks.sum(1) - 1, reward=range(count)).to_csv(
        tmp_path / "t.csv", index=False
    )
    table, _ = read([tmp_path / "t.csv"])
    assert (table.lengths == 4).all() and (table.rewards == np.arange(count)).all()
    assert (table.masks == masks).all()
    expected = np.column_stack([ages, members, np.unique(skies, return_inverse=True)[1]])
    assert np.array_equal(table.states, expected, equal_nan=True)
