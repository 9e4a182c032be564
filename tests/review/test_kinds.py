"""`play`, `evaluate` and `diff`, with actions of several parts and with memory."""

import json

import numpy as np
import pytest

from kinds import ACTIONS, PAIR
from poise.errors import PoiseError
from poise.review.diff import Diff
from policies import untrained
from runs import run
from servers import eventually

STATES = np.random.default_rng(0).uniform(-1, 1, (40, 2)).astype("f")
STRICT = ["--env=kinds:Strict", "--episodes=3", "--json"]


def logged(server, name, folder):
    """The replies of one episode, whose lines are then alone in a log in the folder."""

    def lines():
        whole = b"".join(path.read_bytes() for path in server.decisions.glob("decisions.jsonl"))
        return [line for line in whole.splitlines(True) if f'"{folder.name}"'.encode() in line]

    replies = [{"memory": None}]
    for state in STATES.tolist():
        body = {"state": state, "memory": replies[-1]["memory"]}
        replies.append(server.post(body, f"/policies/{name}/act", x_request_id=folder.name).json)
    eventually(lambda: len(lines()) == len(STATES))
    (folder / "decisions.jsonl").write_bytes(b"".join(lines()))
    return replies[1:]


def test_the_service_a_file_and_a_rule_play_the_same_episodes(kinds_front):
    file = kinds_front.folder / "recall.onnx"
    url = f"{kinds_front.url}/policies/recall"
    played = json.loads(run("play", f"--url={url}", *STRICT).stdout)
    for rival in (url, file):
        figures = json.loads(run("evaluate", file, f"--against={rival}", *STRICT).stdout)
        assert figures["returns"] == figures["rival"]["returns"] == played["returns"]
    figures = json.loads(run("evaluate", file, "--against=kinds:top_gear", *STRICT).stdout)
    assert figures["rival"]["mean_return"] == 6 * (2 + 3 + 4 + 5)
    refused = run("evaluate", file, f"--against={file.with_name('box.onnx')}", *STRICT)
    assert refused.exit_code == 1 and "the rival's actions are" in refused.stderr


@pytest.mark.parametrize("name", [*ACTIONS, "recall"])
def test_a_policy_changes_nothing_in_its_own_log(kinds_front, tmp_path, name):
    logged(kinds_front, name, tmp_path)
    figures = Diff(kinds_front.policies[name], 5).read(tmp_path).figures()
    assert (figures["decisions"], figures["changed"]) == (len(STATES), 0)


def test_changes_are_counted_by_branch_with_the_logged_memory(kinds_front, tmp_path):
    replies = logged(kinds_front, "recall", tmp_path)
    other = untrained(tmp_path / "p.onnx", PAIR, ACTIONS["nested"], seed=1, levels=9, history=1)
    made = other.decide(STATES, None, [None, *(reply["memory"] for reply in replies[:-1])])
    pairs = [*zip((r["action"] for r in replies), other.form.to_json(made.actions), strict=True)]
    found = Diff(other, 3).read(tmp_path)
    figures = found.figures()

    def count(branch):
        return sum(each["count"] for each in figures["changes"] if each["branch"] == branch)

    assert figures["changed"] == sum(old != new for old, new in pairs) > 0
    assert count("gear") == sum(old["gear"] != new["gear"] for old, new in pairs)
    assert count("rest[0]") == sum(old["rest"][0] != new["rest"][0] for old, new in pairs)
    first = figures["largest"][0]
    assert (first["action"], first["new_action"]) in pairs and first["gain"] > 0
    assert '→ {"gear":' in found.summary()


def test_a_log_without_memory_cannot_be_replayed_with_it(kinds_front, tmp_path):
    logged(kinds_front, "nested", tmp_path)
    with pytest.raises(PoiseError, match="wrote the log had none"):
        Diff(kinds_front.policies["recall"], 1).read(tmp_path)
