"""Unfamiliar states, the decision log, and `poise diff`."""

import json
import math
import time
from datetime import datetime

import gymnasium as gym
import numpy as np
import pytest

from poise import Client, Policy
from poise.policy.policy import BUNDLED
from poise.review.diff import Diff
from poise.service.log import decision_log
from poise.service.log.decision_log import DecisionLog
from poise.service.log.journal import Journal
from poise.service.monitoring import tally
from poise.service.monitoring.familiarity import Familiarity
from poise.service.policies.served import Served
from poise.service.questions import Question
from policies import untrained
from servers import STATE, Server, eventually, poise

POLICY = Policy.load(BUNDLED)
STATES = np.random.default_rng(0).normal(0, 0.05, (300, 4)).astype("f")
ANSWER = Question(Served("p", POLICY), STATES, None, word=None).answer()


def test_an_angle_in_degrees_is_flagged(server):
    state, before = [0, 0, math.degrees(0.03), 0], server.metric("poise_unfamiliar_total")
    assert server.post(state).json["unfamiliar"] == ["pole angle"]
    assert server.post({"states": [state, STATE, state]}).json["unfamiliar"] == ["pole angle"]
    assert server.metric("poise_unfamiliar_total") == before + 3


def test_no_state_of_100_ordinary_episodes_is_flagged():
    envs = gym.make_vec("CartPole-v1", 100)
    seen = [envs.reset(seed=0)[0]]
    for _ in range(499):
        states, _, fell, *_ = envs.step(POLICY.run(seen[-1]).argmax(1))
        seen.append(states)
        assert not fell.any()
    assert Familiarity(POLICY).check(np.concatenate(seen)) == {}


def test_recent_moments_stand_beside_trainings(server):
    server.post({"states": [[0, 0, 0.01, 0], [0, 0, 0.03, 0]] * 500})
    server.post([0, 0, 0.2, 0], poise_made_up="true")
    angle = {"feature": "pole angle"}
    assert server.metric("poise_feature_mean", over="recent", **angle) == pytest.approx(0.02)
    assert server.metric("poise_feature_deviation", over="recent", **angle) == pytest.approx(0.01)
    trained = server.metric("poise_feature_deviation", over="training", **angle)
    assert trained == POLICY.metadata.seen["deviation"][2]


@pytest.mark.parametrize("flask", [False, True])
def test_every_decision_is_logged_and_can_be_replayed(tmp_path, flask):
    with Server(flask=flask, decision_log=tmp_path / "log") as server:
        named = server.post({"state": STATE, "action_mask": [1, 0]}, x_request_id="order-7")
        batch = server.post({"states": STATES.tolist()})
        tensor = {"name": "state", "datatype": "FP32", "shape": [1, 4], "data": [0, 0, 0.5, 0]}
        server.post({"inputs": [tensor]}, "/v2/models/cartpole/infer")
    first, *rest, last = map(
        json.loads, (tmp_path / "log/decisions.jsonl").read_text().splitlines()
    )
    assert first["time"].endswith("Z")
    assert 0 < time.time() - datetime.fromisoformat(first.pop("time")).timestamp() < 60
    sent = {
        "request_id": "order-7",
        "policy": "cartpole",
        "state": STATE,
        "action_mask": [True, False],
    }
    assert first == sent | named.json
    assert {line["request_id"] for line in rest} == {batch.headers["x-request-id"]}
    assert last["state"] == [0, 0, 0.5, 0]
    assert "0 of 302 decisions" in poise("diff", tmp_path / "log", BUNDLED).stdout


def test_a_killed_worker_leaves_a_readable_log(tmp_path):
    with Server(decision_log=tmp_path) as server:
        server.post()
        eventually((file := tmp_path / "decisions.jsonl").read_text)
        (worker,) = server.workers
        worker.kill()
        file.write_text(file.read_text() + '{"time":"20')  # as if it died while writing
        eventually(lambda: worker not in server.workers)
        server.post()
    figures = Diff(POLICY, 1).read(tmp_path).figures()
    assert (figures["decisions"], figures["unreadable_lines"]) == (2, 1)


def logged(folder, most_bytes, times):
    dropped = []
    log = DecisionLog(Journal(folder, "decisions", most_bytes, 10), dropped.append)
    for i in range(times):
        log.add({"request_id": str(i)}, ANSWER)
        log.flush()
    return log, dropped


def test_the_log_rotates_within_its_bound_and_leaves_other_files(tmp_path):
    (tmp_path / "decisions-mine.jsonl").touch()
    _, dropped = logged(tmp_path, 200_000, 20)
    assert 150_000 < sum(file.stat().st_size for file in tmp_path.iterdir()) <= 200_000
    assert (
        json.loads((tmp_path / "decisions.jsonl").read_text().splitlines()[-1])["request_id"]
        == "19"
    )
    assert (tmp_path / "decisions-mine.jsonl").exists() and not dropped


def test_lines_lost_to_a_full_or_slow_disk_are_counted(tmp_path, monkeypatch):
    (tmp_path / "decisions.jsonl").symlink_to("/dev/full")
    log, dropped = logged(tmp_path, 10**7, 1)
    assert dropped == [300]
    for name in ("_BEHIND_BYTES", "_MOST_WAITING_BYTES", "_PATIENCE_SECONDS"):
        monkeypatch.setattr(decision_log, name, 0)
    log.add({}, ANSWER)
    assert dropped == [300, 299]


def test_diff_finds_the_changes_that_matter_most(tmp_path):
    logged(tmp_path, 10**7, 2)
    other = untrained(tmp_path / "other.onnx")
    old, new = POLICY.decide(STATES), other.decide(STATES)
    gains = new.q_values.max(1) - new.q_values[np.arange(300), old.actions]
    figures = json.loads(poise("diff", tmp_path, tmp_path / "other.onnx", "--json").stdout)
    assert 0 < figures["share"] == np.not_equal(old.actions, new.actions).mean()
    assert [entry["gain"] for entry in figures["largest"]] == sorted(gains, reverse=True)[:10]


def lines_of(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def test_made_up_states_are_marked_and_push_no_real_one_out(tmp_path):
    with Server(decision_log=tmp_path, decision_log_bytes=200_000) as server:
        server.post(x_request_id="poise-page")
        for scheme in ("http", "ws"):
            Client(server.url.replace("http", scheme), made_up=True).act(STATE)
        for _ in range(10):
            server.post({"states": STATES.tolist()}, poise_made_up="true")
        assert server.metric("poise_actions_total") == 1
        assert server.metric("poise_made_up_total") == 3002
    assert [line["request_id"] for line in lines_of(tmp_path / "decisions.jsonl")] == ["poise-page"]
    assert {line["made_up"] for line in lines_of(tmp_path / "made-up.jsonl")} == {True}
    assert sum(file.stat().st_size for file in tmp_path.glob("made-up*")) <= 20_000
    assert Diff(POLICY, 1).read(tmp_path).figures()["decisions"] == 1


def test_a_reply_and_its_line_have_one_id(tmp_path):
    tensor = {"name": "state", "datatype": "FP32", "shape": [1, 4], "data": STATE}
    path = "/v2/models/cartpole/infer"
    with Server(decision_log=tmp_path) as server:
        client = Client(server.url.replace("http", "ws"))
        ids = [client.ask(STATE)["request_id"] for _ in range(2)]
        server.post({"inputs": [tensor], "id": "v2-1"}, path)
        server.post({"inputs": [tensor], "id": "v2-2"}, path, x_request_id="proxy's")
        assert server.post({"inputs": [tensor], "outputs": [{"name": "x"}]}, path).status == 400
    lines = lines_of(tmp_path / "decisions.jsonl")
    assert [line["request_id"] for line in lines] == [*ids, "v2-1", "proxy's"]
    assert ids[0] != ids[1] and lines[-1]["v2_id"] == "v2-2"


def test_a_tally_reuses_its_room_and_outlasts_the_lack_of_it(monkeypatch):
    monkeypatch.setattr(tally, "TALLY_BYTES", 4096)
    counts = tally.Tally()
    counts.open()
    for i in range(1000):
        counts.drop(lambda key: True)
        counts.row(("actions", f"{i:04}"), 4)[3] += 1
    assert [(key, list(row)) for key, row, _ in counts.entries()] == [
        (("actions", "0999"), [0, 0, 0, 1])
    ]
    counts.row(("too large",), 1000)[999] += 1
    assert len([*counts.entries()]) == 1
