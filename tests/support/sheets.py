"""Small tables, and ways to read them."""

from pathlib import Path

import numpy as np
import pytest

from poise.errors import PoiseError
from poise.policy.metadata import Metadata
from poise_training.table.reading import read

ARRAYS = "states choices rewards masks probabilities lengths finished keys".split()


def saved(text, name="t.csv", encoding="utf-8"):
    """In the working folder, so that messages have the bare name."""
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(text.encode(encoding))
    return name


def sheet(name="t.csv", **columns):
    """A CSV. Where `action`, `reward` or a state is not given, it is made up; None omits it."""
    rows = range(len(next(iter(columns.values()))))
    made_up = {
        "x": [i / 2 for i in rows],
        "action": [i % 2 for i in rows],
        "reward": list(rows),
    }
    columns = {key: cells for key, cells in (made_up | columns).items() if cells is not None}
    lines = [columns, *zip(*columns.values(), strict=True)]
    return saved("".join(",".join(f'"{cell}"' for cell in line) + "\n" for line in lines), name)


def policy_of(problem, features=None):
    """What the file of a policy for that problem would say."""
    states, actions = problem.states, problem.actions
    features = features or states.feature_names()
    return Metadata(states.description, actions.description, features, actions.names())


def table_of(*data, **options):
    return read(data, **options)[0]


def refusal(*data, **options):
    with pytest.raises(PoiseError) as caught:
        read(data, **options)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def assert_same(table, other):
    assert table.problem.states.description == other.problem.states.description
    assert table.problem.actions.description == other.problem.actions.description
    for name in ARRAYS:
        np.testing.assert_array_equal(getattr(table, name), getattr(other, name), name)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
