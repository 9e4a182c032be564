"""Files as people save them: the same table, or a message with the row and the cause."""

import gzip
import tempfile
from pathlib import Path

import duckdb
import pandas as pd
import pytest

from poise_training.table.reading import read, sampling
from poise_training.table.reading.roles import Roles
from poise_training.table.reading.rows import loaded
from sheets import assert_same, in_a_folder, refusal, saved, sheet, table_of  # noqa: F401

CLEAN = "price,city,action,reward\n1.5,Köln,a,1\n2.25,Oslo,b,0.5\n3,Oslo,a,2\n"


def test_every_form_gives_the_same_table():
    clean = table_of(saved(CLEAN))
    assert clean.states.tolist() == [[0, 1.5], [1, 2.25], [1, 3]]
    assert (clean.choices.tolist(), clean.rewards.tolist()) == ([[0], [1], [0]], [1, 0.5, 2])
    frame = pd.read_csv("t.csv")
    duckdb.from_df(frame).write_parquet("t.parquet")
    Path("t.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    saved(frame[:2].to_csv(index=False), "parts/1.csv")
    saved(frame[2:].to_json(orient="records", lines=True), "parts/2.jsonl")
    european = CLEAN.replace(",", ";").replace(".", ",").replace("\n", "\r\n\r\n")
    for form in [
        frame[frame.columns[::-1]],
        Path("t.parquet").rename("it's [1].parquet"),
        "t.csv.gz",
        "parts",
        saved(
            "Offers;;;\r\n" + european.replace("reward", " Reward") + ";;;", "1.csv", "utf-8-sig"
        ),
        saved("Offers\n\n" + CLEAN.replace(",", "\t"), "2.txt", "utf-16"),
    ]:
        assert_same(table_of(form), clean)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Title\n\n" + CLEAN + "\n4,Oslo,a,lots\n", "t.csv, row 8: reward is 'lots', which is not"),
        (CLEAN + '4,"two\nlines",a,1\n5,Oslo,,1\n', "row 6: action is empty"),
        ("Title\n" + CLEAN + "\n4,Oslo,a\n", "row 7: '4,Oslo,a' has fewer cells"),
        (CLEAN + "4,Oslo,a,\n", "row 5: reward is empty"),
        (CLEAN + '"1,234",Oslo,a,1\n', "row 5: price is '1,234'"),
        (CLEAN + "4 kg,Oslo,a,1\n", "row 5: price is '4 kg'"),
        (CLEAN + "(4),Oslo,a,1\n", "row 5: price is '(4)'"),
        ("n;action;reward\n1.234;a;0,5\n7;b;1\n", "row 2: n is '1.234', but other columns"),
        (CLEAN.replace("city", "price"), "row 1: the header has 'price' twice"),
        (CLEAN.replace("reward", "rewards"), "no column 'reward' (did you mean 'rewards'?)"),
        (CLEAN.replace(",b,", ",a,"), "action is 'a', as in every row"),
        (CLEAN + "4,Oslo,a,1\n5,Oslo,A,1\n", "row 6: action is 'A', and elsewhere 'a'"),
        ("x,action,reward\n1,a,0\n2,b,0\n", "reward is '0', as in every row"),
        ("x,action,reward\n1,a,0\n1,b,1\n", "no column to learn from"),
        ("x,action,reward\n", "t.csv has no rows"),
    ],
)
def test_bad_content_is_named(text, message):
    assert message in refusal(saved(text))


def test_bad_files_and_options_are_named():
    assert "row 2: it is not UTF-8" in refusal(saved(CLEAN, encoding="cp1252"))
    assert "cannot read t.parquet" in refusal(saved(CLEAN, "t.parquet"))
    assert "t.jsonl, line 3: each line" in refusal(saved('{"action": 1}\n\n{"act\n', "t.jsonl"))
    assert "no file or folder none.csv" in refusal("none.csv")
    assert "(did you mean 'reward'?)" in refusal(saved(CLEAN), columns={"rewards": "price"})
    assert "--column time=day: there is no" in refusal("t.csv", columns={"time": "day"})
    assert "(did you mean 'city'?)" in refusal("t.csv", ignore=["cty"])
    assert "row 2: city is empty, as this file lacks" in refusal(
        "t.csv", sheet("u.csv", price="12")
    )


def test_probabilities():
    assert table_of(sheet(probability=[0.5, 1])).probabilities.tolist() == [0.5, 1]
    assert "row 3: probability is '0', but" in refusal(sheet(probability=[0.5, 0]))
    assert "write 20% as 0.2" in refusal(sheet(probability=[0.5, 20]))
    assert "row 3: probability is empty" in refusal(sheet(probability=[0.5, ""]))


def test_names_and_texts_stay_text():
    name, texts = "a'\"); DROP TABLE rows; --\x1b", ["=1+1", "it's", "x\ny"]
    frame = pd.DataFrame({name: texts, "pick": texts, "action": [1, 2, 4], "reward": [1, 2, 3]})
    table, lines = read([frame], {"action": "pick"})
    assert table.problem.states.description["spaces"][name]["categories"] == texts
    assert table.problem.actions.description["values"] == texts
    assert table.problem.states.feature_names() == [name, "action"]
    assert all(line.isprintable() for line in lines)


def test_nothing_is_downloaded_or_left_behind(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with loaded([saved(CLEAN)], Roles({}, ())) as rows:
        automatic = "FROM duckdb_settings() SELECT value WHERE name LIKE 'auto%known_extensions'"
        assert rows.ask(automatic) == [("false",)] * 2
    refusal(saved("x,y\n1,2\n"))
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]


def test_a_large_table_is_sampled_by_whole_episodes(monkeypatch):
    monkeypatch.setattr(sampling, "MOST_NUMBERS", 200)
    monkeypatch.setattr("poise_training.table.reading.rows._CHUNK_NUMBERS", 150)
    table, lines = read([sheet(episode=[i % 100 for i in range(400)])])
    assert set(table.lengths) == {4} and 150 < len(table) < 250
    assert (table.states[:, 0] == table.rewards / 2).all()
    assert any(f"{len(table)} of 400 rows" in line for line in lines)
    assert_same(table_of("t.csv"), table)
