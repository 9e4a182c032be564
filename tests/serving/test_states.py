"""States with text, gaps, pictures, names and parts that are left out."""

import json

import numpy as np
import pytest

from kinds import PAIR, table
from poise import Client, create_app
from poise.service.policies.succession import obstacle
from policies import untrained

TABLE = "/policies/table/act"


@pytest.mark.parametrize(
    ("state", "unfamiliar"),
    [
        ({"age": 30, "sky": "sun"}, None),  # which is known, though `seen` lacks it
        ({"age": None, "sky": "rain", "note": {"any": ["thing"]}}, None),
        ({"age": None, "sky": "hail"}, ["sky"]),
        ({"age": 95, "sky": None}, ["age", "sky"]),
    ],
)
def test_text_and_gaps_are_answered_and_only_the_new_is_unfamiliar(kinds_front, state, unfamiliar):
    policy = kinds_front.policies["table"]
    expected = policy.decide(policy.space.encode(state)).q_values
    for body in ({"state": state}, {"states": [state, state]}):
        reply = kinds_front.post(body, TABLE).json
        assert np.allclose(reply["q_values"], expected, atol=1e-6)
        assert reply.get("unfamiliar") == unfamiliar
    tensor = {"name": "state", "datatype": "BYTES", "shape": [1], "data": [json.dumps(state)]}
    outputs = kinds_front.post({"inputs": [tensor]}, "/v2/models/table/infer").json["outputs"]
    assert np.allclose(outputs[1]["data"], expected, atol=1e-6)


def test_gaps_are_left_out_of_the_metrics(tmp_path):
    untrained(tmp_path / "p.onnx", table())
    app = create_app(tmp_path).test_client()
    series = 'poise_feature_mean{feature="age",over="recent",policy="p"}'
    app.post("/act", json={"state": {"age": None, "sky": "sun"}})
    assert series not in app.get("/metrics").text
    app.post("/act", json={"states": [{"age": age, "sky": "sun"} for age in (20, None, 40)]})
    assert f"{series} 30.0" in app.get("/metrics").text and "NaN" not in app.get("/metrics").text


def test_v2_takes_a_gap_as_null_and_no_number_for_a_text(kinds_front, tmp_path):
    body = {"inputs": [{"name": "state", "datatype": "FP32", "shape": [1, 2], "data": [None, 0]}]}
    assert "as JSON" in kinds_front.post(body, "/v2/models/table/infer").json["error"]
    assert kinds_front.post(body, "/v2/models/box/infer").json["code"] == "bad_state"
    gappy = kinds_front.policies["box"].space.description | {"missing": True}
    policy = untrained(tmp_path / "p.onnx", gappy)
    reply = create_app(tmp_path).test_client().post("/v2/models/p/infer", json=body).json
    assert reply["outputs"][0]["data"] == [policy.act([None, 0])]


def test_a_picture_has_no_features_and_its_neighbours_keep_theirs(kinds_front):
    eye = np.random.default_rng(0).integers(256, size=(8, 8, 3), dtype="uint8")
    state = {"eye": eye, "speed": [0.5, 7]}
    reply = Client(f"{kinds_front.url}/policies/sight").ask(state)
    assert reply["action"] == kinds_front.policies["sight"].act(state)
    assert reply["unfamiliar"] == ["speed[1]"]
    labels = {"policy": "sight", "feature": "speed[1]"}
    assert kinds_front.metric("poise_unfamiliar_total", **labels) == 1
    assert 0 < kinds_front.metric("poise_feature_mean", over="recent", **labels) <= 7


def test_a_vector_may_be_sent_by_its_names(kinds_front):
    ids = ("decision", "decisions")

    def ask(body):
        return kinds_front.post(body, "/policies/named/act").json | dict.fromkeys(ids)

    assert ask({"state": {"y": 0.5, "x": -1}}) == ask([-1, 0.5])
    assert ask({"states": [{"y": 0.5, "x": -1}, [0, 1]]}) == ask({"states": [[-1, 0.5], [0, 1]]})
    assert "state.y must be a finite number" in ask({"state": {"x": 0, "y": "1"}})["error"]
    assert "'z' is not one of them" in ask({"state": {"x": 0, "z": 1}})["error"]


def test_what_is_left_out_can_neither_break_the_log_nor_pass_for_a_batch(kinds_front):
    deep = '{"state": {"age": 1, "sky": "sun", "note": %s}}' % ("[" * 300 + "]" * 300)
    assert "state.note has lists or objects nested" in kinds_front.post(deep, TABLE).json["error"]
    wordy = {"state": {"age": 1, "sky": "sun", "note": "[sic] " * 50_000}}
    assert kinds_front.post(wordy, TABLE).status == 200
    wordy["state"]["note"] = [[]] * 300_000
    assert "too many lists" in kinds_front.post(wordy, TABLE).json["error"]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ({"states": table()}, {"states": table(["hail", "sun", "rain"])}, None),
        ({"states": table()}, {"states": table(note=False)}, "state space differs"),
        ({"features": ["x", "y"]}, {"features": ["x", "z"]}, "feature_names differ"),
        ({"features": ["x", "y"]}, {}, "feature_names differ"),
    ],
)
def test_a_swap_keeps_what_a_state_means(tmp_path, old, new, words):
    pair = [untrained(tmp_path / "p.onnx", **{"states": PAIR} | each) for each in (old, new)]
    problem = obstacle(*pair)
    assert words in problem if words else problem is None
