"""`/reward`: what is acknowledged is stored, and only callers who may do so can add to the log."""

import json
import os
import threading
import time

import pytest

from poise import Client, PoiseError, create_app
from poise.service.log import decision_log
from poise.service.log.journal import Journal
from servers import STATE, Server, eventually


def lines(folder):
    return [json.loads(line) for line in (folder / "decisions.jsonl").read_text().splitlines()]


@pytest.fixture(scope="module", params=[False, True], ids=["front", "flask"])
def logging(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("log")
    options = {"decision_log": folder, "allow_origin": "http://shop.example", "max_batch": 50}
    with Server(flask=request.param, **options) as server:
        server.folder = folder
        yield server


def test_an_outcome_is_in_the_log_when_it_is_acknowledged(logging):
    before = logging.metric("poise_rewards_total")
    asked = logging.post({"state": STATE, "episode": 7}).json
    assert lines(logging.folder)[-1].items() >= {"episode": "7", **asked}.items()
    assert asked["probability"] == 1
    sent = {"decision": asked["decision"], "reward": -2.5, "done": True, "id": "a\n=1"}
    assert logging.post(sent, "/policies/cartpole/reward").json == {"stored": 1}
    assert lines(logging.folder)[-1].items() >= {"policy": "cartpole", **sent}.items()
    assert logging.metric("poise_rewards_total") == before + 1


def test_each_row_of_a_batch_has_its_own_decision(logging):
    reply = logging.post({"states": [STATE] * 3, "episodes": ["a", None, 7.0]}).json
    logged = lines(logging.folder)[-3:]
    assert [line["decision"] for line in logged] == reply["decisions"]
    assert len(set(reply["decisions"])) == 3 and reply["probabilities"] == [1, 1, 1]
    assert [line.get("episode") for line in logged] == ["a", None, "7"]


def test_decisions_through_v2_are_marked_as_they_can_get_no_reward(logging):
    states = {"name": "state", "datatype": "FP32", "shape": [2, 4], "data": [STATE] * 2}
    logging.post({"inputs": [states]}, "/v2/models/cartpole/infer")
    logging.post({"state": STATE, "episode": "e"})  # whose reply waits for the log
    assert [line.get("protocol") for line in lines(logging.folder)[-3:]] == ["v2", "v2", None]


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ({"reward": 1}, 400, "needs the decision or the episode"),
        ({"episode": "e", "done": True}, 400, "send 0 where nothing came"),
        ({"episode": "e", "reward": "1,5"}, 400, "reward must be a number"),
        ({"episode": "e", "reward": 1e39}, 400, "fits a float32"),
        ({"episode": "", "reward": 1}, 400, "episode must be"),
        ({"episode": "e", "reward": 1, "done": "no"}, 400, "done must be true or false"),
        ({"episode": "e", "rewards": 1}, 400, "did you mean 'reward'"),
        ([{"episode": "e", "reward": 1}, {"episode": [], "reward": 1}], 400, "[1].episode"),
        ([1], 400, "must be an object"),
        ([{"episode": "e", "reward": 1}] * 51, 413, "limit of 50 outcomes"),
    ],
)
def test_a_bad_outcome_is_refused_and_none_of_its_list_is_stored(logging, body, status, words):
    before = lines(logging.folder)
    reply = logging.post(body, "/reward")
    assert reply.status == status and words in reply.json["error"]
    assert lines(logging.folder) == before


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"origin": "http://other.example"}, 403),
        ({"origin": "null"}, 403),
        ({"origin": "http://127.0.0.1:1", "sec_fetch_site": "same-site"}, 403),
        ({"origin": "http://rebound.example", "host": "rebound.example"}, 403),
        ({"origin": "http://shop.example"}, 200),
        ({"origin": "http://localhost:9", "host": "localhost:9"}, 200),
        ({"origin": "https://proxied.example", "sec_fetch_site": "same-origin"}, 200),
    ],
)
def test_only_an_allowed_page_adds_to_the_log(logging, headers, status):
    before = len(lines(logging.folder))
    bodies = {"/act": {"state": STATE, "episode": "e"}, "/reward": {"episode": "e", "reward": 1}}
    assert {logging.post(body, path, **headers).status for path, body in bodies.items()} == {status}
    assert len(lines(logging.folder)) - before == (2 if status == 200 else 0)


def test_the_client_names_its_episodes_and_its_outcomes(logging):
    with Client(logging.url) as client:
        episode = client.episode()
        episode.act(STATE)
        episode.reward(1, done=True)
        client.reward(1, episode="e")
        client.rewards([{"episode": "e", "reward": 1}, {"episode": "e", "reward": 1, "id": 0}])
        assert client.episode().id != episode.id
    decision, own, *others = lines(logging.folder)[-5:]
    assert (own["decision"], own["done"]) == (decision["decision"], True)
    assert decision["episode"] == episode.id
    assert len({line["id"] for line in others}) == 3 and others[-1]["id"] == "0"


def test_equal_outcomes_in_one_list_are_told_apart(logging):
    logging.post([{"episode": "e", "reward": 1}] * 3, "/reward")
    assert [line.get("twin") for line in lines(logging.folder)[-3:]] == [None, 1, 2]


def test_a_call_that_the_client_repeats_after_a_failure_counts_once(logging, monkeypatch):
    def lose_the_reply(*arguments):
        send(*arguments)
        raise TimeoutError

    with Client(logging.url) as client:
        send = client._send
        with monkeypatch.context() as patch, pytest.raises(PoiseError, match="did not answer"):
            patch.setattr(client, "_send", lose_the_reply)
            client.reward(1, episode="e")
        client.reward(1, episode="e")
        client.reward(1, episode="e")
    first, retry, another = (line["id"] for line in lines(logging.folder)[-3:])
    assert first == retry != another


def test_with_no_log_the_caller_is_told(front):
    with Client(front.url) as client, pytest.raises(PoiseError, match="--decision-log"):
        client.reward(1, episode="e")


def test_the_key_guards_outcomes_and_a_full_disk_is_told(tmp_path):
    body = {"episode": "e", "reward": 1}
    key = {"authorization": "Bearer k"}
    (tmp_path / "decisions.jsonl").symlink_to("/dev/full")
    with Server(decision_log=tmp_path, api_key="k") as server:
        assert server.post(body, "/reward").status == 401
        refused = server.post(body, "/reward", **key)
        assert (refused.status, refused.json["code"]) == (503, "unstored")
        assert server.post({"state": STATE, "episode": "e"}, **key).status == 200
        (tmp_path / "decisions.jsonl").unlink()
        assert server.post(body, "/reward", **key).status == 200
        assert (
            'poise_rewards_total{policy="cartpole"} 1.0'
            in server.get("/metrics", **key).body.decode()
        )


def test_a_decision_waits_for_a_slow_disk_but_not_for_one_that_hangs(tmp_path, monkeypatch):
    append = Journal.append
    monkeypatch.setattr(Journal, "append", lambda *given: (time.sleep(0.2), append(*given)))
    app = create_app(decision_log=tmp_path).test_client()
    app.post("/act", json={"state": STATE, "episode": "e"})
    assert len(lines(tmp_path)) == 1

    disk = threading.Event()
    monkeypatch.setattr(Journal, "append", lambda *given: disk.wait(20))
    monkeypatch.setattr(decision_log, "_DECISION_SECONDS", 0.01)
    log = decision_log.DecisionLog(Journal(tmp_path, "other", 10**6, 2), print)
    log.store({"policy": "p"}, [{}])
    (writer := threading.Thread(target=log.flush)).start()
    eventually(lambda: log.written() is None)
    disk.set()
    writer.join()
    assert log.written()


def test_no_outcome_is_acknowledged_before_the_disk_has_it(tmp_path, monkeypatch):
    disk = threading.Event()
    synced = []
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append(disk.wait()))
    monkeypatch.setattr(decision_log, "_OUTCOME_SECONDS", 0.15)
    monkeypatch.setattr(decision_log, "_DECISION_SECONDS", 0.1)
    app = create_app(decision_log=tmp_path).test_client()
    body = {"episode": "e", "reward": 1}
    assert app.post("/reward", json=body).json["code"] == "unstored"
    assert app.post("/act", json={"state": STATE, "episode": "e"}).status_code == 200
    assert app.post("/reward", json=body).json["code"] == "unstored"
    disk.set()
    eventually(lambda: app.post("/reward", json=body).status_code == 200)
    assert synced
    waited = ["reward" in line for line in lines(tmp_path)[:3]]
    assert waited == [True, False, True]  # the last belongs to the decision, and stays below it
